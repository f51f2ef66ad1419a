"""The scikit-learn classes. Each validates, searches, and calls `voting`."""
