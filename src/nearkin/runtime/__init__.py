"""Compiles and caches kernels, and runs them in chunks on threads."""
