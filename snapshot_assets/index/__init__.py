"""Indexes by ID, DOI, PMID, title and citation.

Each Parquet file gives narrow *shards*, in the order of its rows. Their keys are sorted on disk into
*tables* that map a key to *positions*: row numbers counted through all of a dataset's files.
A *catalog* names them all.
"""
