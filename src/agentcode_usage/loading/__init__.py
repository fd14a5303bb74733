"""Finds the plugins, calls their hooks, and remembers what is switched on or off."""
