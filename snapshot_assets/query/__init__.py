"""What reads a published release: `Corpus`, the views, `sql` and `extract`."""
