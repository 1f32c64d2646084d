"""The coordinator: one for each consortium. It keeps nothing that the ledger and the store do not hold."""
