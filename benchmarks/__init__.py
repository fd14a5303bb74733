"""Our speed and memory beside the peers'. See `python -m benchmarks --help`."""

from pathlib import Path

WORK = Path(__file__).parent.parent / ".bench"
"""Holds the peers and the generated homes."""
