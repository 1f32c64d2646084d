"""A hospital on its own premises."""
