"""What was spent: harness files, sources, requests, the ledger, one query."""
