"""Follows requests as they are logged."""
