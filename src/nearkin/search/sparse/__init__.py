"""Search over sparse rows, which stay sparse throughout."""
