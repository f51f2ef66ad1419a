"""From any frame or array, to columns, to a frozen schema, to matrices."""
