"""A module for each page. Its `view` asks the host, and its `change`, if it has one, tells it."""
