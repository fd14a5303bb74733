"""The built-in plugins. They are loaded through entry points, like anyone else's."""
