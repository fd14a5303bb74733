"""Lets several machines share their stores on one PostgreSQL server."""
