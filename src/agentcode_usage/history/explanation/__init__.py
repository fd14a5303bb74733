"""Explains where the cost of one session came from."""
