"""What the commands do: a file in, and a model or batches of rows out. Nothing here prints."""
