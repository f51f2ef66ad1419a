"""Models that take a raw table: `AutoClassifier` and `AutoRegressor`, and what they report and explain."""
