"""Keeps other people's text harmless where we show it."""

import re

# Control characters, lone surrogates, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` as one line that cannot steer a terminal."""
    return text if text.isprintable() else _UNSAFE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)
