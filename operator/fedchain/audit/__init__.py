"""What the ledger proves: results, the audit bundle and its check, and the read-only API."""
