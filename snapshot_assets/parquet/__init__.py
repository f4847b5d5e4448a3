"""The page layout of a converted file: its writer, and the reader of single rows."""
