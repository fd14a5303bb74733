"""Brings the ledger up to date with what the plugins can see."""
