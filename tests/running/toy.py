"""A third party's plugin for `toy`, a harness whose argument is a shell script and whose requests cost $1 each."""

import json

from agentcode_usage import Launcher, Request, Session, Start, from_ms, hookimpl

PROGRAM = """#!/bin/sh
session=${SESSION:-s$$}
log() { echo "$session $(date +%s%3N) $$-$((number += 1))" >> "$HOME/toy.log"; }
ask() { "$TOY_ASK" --session "$session" "$@" || exit 0; }
request() { ask; log; }
ready() { echo "${1:-$$}" > "$HOME/ready.new"; mv "$HOME/ready.new" "$HOME/ready"; }
idle() { while sleep 0.02 || :; do :; done; }
eval "$1"
"""


@hookimpl
def usage(environment):
    log = environment.home / "toy.log"
    for line in log.read_text().splitlines() if log.exists() else ():
        session, at, key = line.split()
        yield Session(session, [Request(key, from_ms(int(at)), "toy-1", 10, 1, cost_usd=1)])


@hookimpl
def launch(environment):
    def prepare(worker):
        chosen = worker.value("--chosen")
        variables = {"TOY_ASK": worker.ask, "TOY_SERVER": worker.server} | ({"SESSION": chosen} if chosen else {})
        logs = [environment.home / "toy.log"] if chosen else []
        return Start(arguments=worker.arguments, variables=variables, sessions=[chosen] if chosen else [], logs=logs)

    return Launcher(
        programs=["toy"],
        prepare=prepare,
        refused={"--no-log": "it would log no request"},
        is_free=lambda arguments: "--free" in arguments,
        mcp_config=lambda server: json.dumps(server.variables),
    )
