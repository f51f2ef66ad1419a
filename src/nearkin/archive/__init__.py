"""Model files: JSON and arrays in a ZIP, written atomically and read without running anything in them."""
