"""The names of agents and harnesses, `NAME#ID`, and the hash by which a token is known."""

import re

from agentcode_usage.base.errors import InputError


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(r"\w[\w.@/:-]{0,99}", name):
        raise InputError(f"{name[:120]!r} cannot name {what}: use up to 100 letters, digits and _ . @ / : -")
    return name


def split_reference(reference: str) -> tuple[str, str]:
    """The name in `NAME` or `NAME#ID`, and the beginning of the id."""
    name, mark, id_prefix = reference.partition("#")
    if mark and not re.fullmatch(r"[\w-]{1,100}", id_prefix):
        raise InputError(f"{reference[:160]!r} names no agent; give NAME or NAME#ID, as `agent list` shows it")
    return check_name(name, "an agent"), id_prefix


def hash_token(token: str) -> str:
    import hashlib  # it loads OpenSSL

    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
