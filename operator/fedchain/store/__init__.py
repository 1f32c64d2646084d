"""Content-addressed storage for checkpoints, totals and evaluation sets."""
