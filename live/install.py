"""Install the pinned programs into `.live/`, from npm and PyPI. No npm install script is run."""

import platform
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent.parent / ".live"
MODULES = FOLDER / "node_modules"
PYTHON = FOLDER / "venv/bin/python"
SYSTEM = "linux-arm64" if platform.machine() == "aarch64" else "linux-x64"

NPM = [
    f"@anthropic-ai/claude-code-{SYSTEM}@2.1.358",
    "@openai/codex@0.177.4",
    f"@aaif/goose-binary-{SYSTEM}@1.52.0",
    "@earendil-works/pi-coding-agent@1.11.0",
    f"opencode-{SYSTEM}@1.19.5",
    f"@opencode/cli-{SYSTEM}@2.2.5",
    "@google/gemini-cli@0.72.0",
    f"@github/copilot-{SYSTEM}@1.0.102",
    "@qwen-code/qwen-code@0.24.4",
    f"@factory/cli-{SYSTEM}@0.225.2",
    f"@cline/cli-{SYSTEM}@3.0.76",
    f"node-{SYSTEM}@22.24.0",
]
PYPI = ["pydantic-ai-slim[anthropic,mcp]==2.85.0", "claude-agent-sdk==0.2.205"]


def main():
    if sys.platform != "linux":
        sys.exit("The live tests run on Linux only.")
    options = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--save-exact", "--loglevel=error"]
    subprocess.run(["npm", "install", "--prefix", FOLDER, *options, *NPM], check=True)
    subprocess.run([sys.executable, "-m", "venv", FOLDER / "venv"], check=True)
    packages = [*PYPI, "--editable", FOLDER.parent]  # the recipe for the Claude Agent SDK holds a host
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages], check=True)


if __name__ == "__main__":
    main()
