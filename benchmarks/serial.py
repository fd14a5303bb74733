"""Runs a first report on one core, then prints its CPU seconds, and those of the part that workers can share."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from agentcode_usage.cli import main
from agentcode_usage.history.scan import dispatch, reading

shared_seconds = 0.0


def timed_read(*arguments: object) -> Iterator[reading.Chunk]:
    global shared_seconds
    began = time.process_time()
    for chunk in reading.read_task(*arguments):
        shared_seconds += time.process_time() - began
        yield chunk
        began = time.process_time()


os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
dispatch.read_task = timed_read
with suppress(SystemExit):
    main()
print(json.dumps([time.process_time(), shared_seconds]))
