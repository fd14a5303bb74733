"""Processes that begin a race at the same moment."""

import multiprocessing


def race_processes(target, arguments_of_each, meanwhile, *, kill_first=False):
    """Each process calls `target(*arguments, start)`, which waits at the barrier `start` once it is ready.

    `meanwhile` is called when they have begun. With `kill_first`, the first process is killed when it returns.
    """
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context = multiprocessing.get_context(method)
    if method == "forkserver":
        context.set_forkserver_preload(["agentcode_usage.host", "agentcode_usage.access.service"])
    start = context.Barrier(len(arguments_of_each) + 1)
    children = [context.Process(target=target, args=(*arguments, start)) for arguments in arguments_of_each]
    for child in children:
        child.start()
    start.wait(60)
    meanwhile()
    if kill_first:
        children[0].kill()
    for child in children:
        child.join()
    assert not any(child.exitcode for child in children[kill_first:]), "a process failed"
