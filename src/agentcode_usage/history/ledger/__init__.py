"""The user's own copy of every request: one row each, migrated and never rebuilt."""
