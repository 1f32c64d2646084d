"""The contract: deterministic rules over a key-value interface."""
