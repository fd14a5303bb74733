"""A module for each page. A view reads from the host, and a `change` writes to it."""
