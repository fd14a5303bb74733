"""What a server may write to standard error, which an agent's harness can read."""

import logging
import sys
import threading

from agentcode_usage.base.errors import log_kind_only


class _WithoutForeignText(logging.Formatter):
    """Our own messages are fixed text. Other messages are cut down to their place and exception type."""

    def format(self, record: logging.LogRecord) -> str:
        if record.name == "agentcode_usage":
            return record.getMessage()
        kind = record.exc_info and record.exc_info[0]
        line = f"{record.name}: {record.levelname.lower()} in {record.module}, line {record.lineno}"
        return f"{line}: {kind.__name__}" if kind else line


def keep_text_out_of_logs() -> None:
    """Cover the process's logs, warnings and uncaught exceptions, any of which can hold a token or a path."""
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutForeignText())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _traceback: log_kind_only("the server failed", error)
    sys.unraisablehook = lambda event: log_kind_only("a clean-up failed", event.exc_value or Exception())
    threading.excepthook = lambda event: log_kind_only("a thread failed", event.exc_value or Exception())
