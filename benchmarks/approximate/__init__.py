"""Approximate search: recall against speed, beside the peers."""
