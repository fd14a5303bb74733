"""Each page of a running `serve`, with its scan for what is new."""

import subprocess
import time
from functools import partial

import httpx2

from benchmarks.agents import AGENTS, add_agents
from benchmarks.bench import Bench
from benchmarks.measure import environment
from benchmarks.programs import COMMAND

_GOAL_SECONDS = 0.2


def pages(bench: Bench, recipe: str) -> None:
    home = bench.home(recipe)
    add_agents(home)
    with (
        subprocess.Popen([COMMAND, "serve"], env=environment(home.path), stdout=subprocess.PIPE, text=True) as server,
        httpx2.Client(trust_env=False, timeout=600) as client,
    ):
        try:
            link = server.stdout.readline().strip()
            client.base_url = link.partition("?")[0]
            client.get(link)  # for the cookie
            first = _load(client, "?days=all")
            client.headers["Prefer"] = "wait"  # so that no page is timed without its figures
            urls = _urls(client.get("usage.json?days=all").json())
            times = bench.time({name: partial(_load, client, url) for name, url in urls.items()})
        finally:
            server.terminate()

    bench.table(f"Pages: {home}", ["Page", "Time"], [("Progress of the first scan", first), *times.items()])
    slowest = max(times, key=times.__getitem__)
    bench.goal(f"Slowest page: {slowest}", f"{_GOAL_SECONDS * 1000:.0f} ms", times[slowest] / _GOAL_SECONDS, 1)


def _urls(usage: dict) -> dict[str, str]:
    session = usage["costliest_sessions"][0]
    return {
        "Usage, the history's last 30 days": "?since=2026-11-01&until=2026-11-30",
        "Usage, all history": "?days=all",
        "Usage, all history of the costliest harness": f"?days=all&harness={usage['by']['harness'][0]['harness']}",
        "The table of all sessions": "report?by=session",
        "The same as CSV": "report.csv?by=session",
        "The table of all days": "report?by=day",
        "The list of all sessions": "sessions",
        "The costliest session": f"session?harness={session['harness']}&id={session['session']}",
        "Quota": "quota",
        f"Agents, {AGENTS} of them": "agents",
        "Settings": "settings",
        "An open page asks whether anything has changed": "version",
    }


def _load(client: httpx2.Client, url: str) -> float:
    started = time.perf_counter()
    client.get(url).raise_for_status()
    return time.perf_counter() - started


CASES = {"pages": partial(pages, recipe="mixed"), "pages-small-files": partial(pages, recipe="small-files")}
