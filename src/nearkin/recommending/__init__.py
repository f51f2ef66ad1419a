"""Collaborative filtering, as two sparse searches: for similar items or users, and for the most votes."""
