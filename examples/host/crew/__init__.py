"""Crew: a small agent application."""
