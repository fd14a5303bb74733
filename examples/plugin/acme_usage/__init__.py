"""Plugins for Acme, a made-up harness and provider."""
