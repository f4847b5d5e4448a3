"""Hosts reviews for the web page: keeps them and their decisions on disk, and runs their searches in turn."""
