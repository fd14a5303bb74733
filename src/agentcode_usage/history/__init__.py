"""What was spent: reads the harnesses' logs into the ledger, and reports on it."""
