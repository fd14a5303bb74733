"""General-purpose code that the other folders share: errors, configuration, text, time, threads, files, SQLite."""
