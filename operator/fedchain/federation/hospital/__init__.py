"""The hospital. It only dials out, and it alone enforces privacy."""
