"""Puts genai-prices' data and licence into the package as it is built. docs/prices.md says why."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "src/agentcode_usage/history/prices"


class PriceDataHook(BuildHookInterface):
    def initialize(self, version, build_data):
        folder, library = Path(self.root, FOLDER), distribution("genai-prices")
        contents = {
            f"genai-prices-{library.version}.json": subprocess.check_output(
                [sys.executable, "-P", folder / "export.py"]
            ),
            "genai-prices-LICENSE": library.read_text("licenses/LICENSE").encode(),
        }
        for name, content in contents.items():
            (folder / name).write_bytes(content)
            build_data["artifacts"].append(f"/{FOLDER}/{name}")
