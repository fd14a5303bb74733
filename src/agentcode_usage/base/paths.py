"""Compares folders by their text alone, so that a path from another machine or system can be compared too."""

import posixpath
import re
import unicodedata

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_LONG_PATH_PREFIX = re.compile(r"^//\?/(unc(?=/))?")


def ignores_case(platform: str) -> bool:
    """Whether the usual file system of this platform takes `Shop` and `shop` for one name."""
    return platform in ("darwin", "win32")


def folder_key(path: str, platform: str) -> str:
    """A text that is equal for all spellings of one folder. It is for comparing, not for showing or opening."""
    is_windows = platform == "win32" or _WINDOWS_PATH.match(path)
    if is_windows or ignores_case(platform):
        path = unicodedata.normalize("NFC", path).casefold()
    if is_windows:
        path = _LONG_PATH_PREFIX.sub(lambda match: "/" if match[1] else "", path.replace("\\", "/"))
    return posixpath.normpath(path)
