"""The kinds of file that a plugin can ask the host to read: JSON Lines logs, SQLite databases and whole files."""
