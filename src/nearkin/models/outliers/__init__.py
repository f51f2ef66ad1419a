"""Rows that are far from the others, and rows whose neighbours contradict their label."""
