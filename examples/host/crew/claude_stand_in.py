"""A program that logs one request of $0.30 as Claude Code would, and calls no model."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

if __name__ == "__main__":
    session = sys.argv[sys.argv.index("--session-id") + 1]
    message = {"id": f"msg_{session}", "role": "assistant", "model": "claude-sonnet-4-6", "stop_reason": "end_turn"}
    message["usage"] = {"input_tokens": 50_000, "output_tokens": 10_000}
    line = {"type": "assistant", "message": message, "timestamp": datetime.now(UTC).isoformat()}
    log = Path.home() / f".claude/projects/crew/{session}.jsonl"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(json.dumps(line | {"sessionId": session, "cwd": str(Path.cwd())}, separators=(",", ":")) + "\n")
    print("Fixed.")
