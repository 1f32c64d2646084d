"""From updates to the next checkpoint, in NumPy alone."""
