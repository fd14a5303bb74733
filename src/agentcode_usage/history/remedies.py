"""What to do about a gap."""

import shlex

_REPAIRS = {
    "damage": "Repair the file or restore it from a backup",
    "gone": "The file is gone. Put an undamaged copy back",
    "import": "It came with an import. Import a later export in which it could be read",
    "format": "Upgrade agentcode-usage or the plugin to a version that reads this format",
    "other_file": "If it is a copy of a log, name it under [locations] in config.toml, or else upgrade agentcode-usage",
    "unreadable": "Make the file readable or restore it from a backup",
    "missing_path": "Create or mount the path, or correct or remove the setting that names it",
    "search": "Make it readable, or move it out of the folders that are searched",
    "plugin": "Repair or upgrade the plugin, or switch it off with `agentcode-usage plugins --disable {harness}`",
}


def remedy_for(situation: str, id: str, harness: str, path: str | None, other_machine: str | None) -> str:
    """`situation` is the gap's cause, or "gone", "import", "other_file" or "server"."""
    if situation == "server":
        return "Start the fleet's server or correct `store` in config.toml. `agentcode-usage doctor` shows the cause."
    repair = _REPAIRS[situation].format(harness=shlex.quote(harness))
    if not path and situation in ("damage", "search"):
        repair = "Remove the cause that the plugin names"
    is_ongoing = situation in ("missing_path", "search", "plugin")
    remedy = (
        f"{repair}. To {'do without it' if is_ongoing else 'accept the loss'}, run `agentcode-usage gaps accept {id}`."
    )
    if not other_machine:
        return remedy
    retire = f"If that machine has left the fleet, run `agentcode-usage retire {shlex.quote(other_machine)}`."
    return f"On {other_machine}: {remedy} {retire}"
