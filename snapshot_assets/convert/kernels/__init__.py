"""The two loops that Numba compiles. Importing one takes half a second, so small jobs never do."""
