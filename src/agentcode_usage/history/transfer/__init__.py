"""The export: a whole ledger as JSON Lines, and back. `docs/ledger.md` describes the format."""
