"""`fedchain run`: a whole consortium on one machine."""
