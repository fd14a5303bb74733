"""A search in bytes that is many times quicker than Python's own."""

import sys

if sys.version_info < (3, 15):
    from stringzilla import contains
else:  # stringzilla has no wheel for it, and would need a C compiler and minutes to install

    def contains(data: bytes, part: bytes, start: int = 0) -> bool:
        return data.find(part, start) >= 0


__all__ = ["contains"]
