"""`calls.py TOOL LOAD [ROUNDS]` prints the nanoseconds that a tool adds to a call on its thread, as JSON.

With ROUNDS it only runs so many under the tool, and saves them, so that the process's whole CPU can be compared.
"""

import argparse
import ast
import contextlib
import cProfile
import importlib
import inspect
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator

TREE = ast.parse(inspect.getsource(argparse))


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def marked() -> Callable[[], None]:
    """Calls a function that is instrumented while the package is in use."""

    def empty() -> None:
        pass

    def run() -> None:
        function = sys.modules["tickscope"].instrument_zone(empty) if IS_MARKING else empty
        for _ in range(100_000):
            function()

    return run


IS_MARKING = False
LOADS = {"fib": lambda: fib(25), "unparse": lambda: ast.unparse(TREE), "marked": marked()}


@contextlib.contextmanager
def using(tool: str, saves: bool) -> Iterator[None]:
    global IS_MARKING
    if tool == "tickscope":
        tickscope = importlib.import_module("tickscope")
        tickscope.trace_calls(True)
        yield
        tickscope.trace_calls(False)
    elif tool in ("markup", "markup-off"):
        importlib.import_module("tickscope").set_enabled(tool == "markup")
        IS_MARKING = True
        yield
        IS_MARKING = False
    elif tool == "floor":
        monitoring, names = sys.monitoring, ["PY_START", "PY_RESUME", "PY_THROW", "PY_RETURN", "PY_YIELD", "PY_UNWIND"]
        events = [getattr(monitoring.events, name) for name in names]
        monitoring.use_tool_id(4, "floor")
        for event in events:
            monitoring.register_callback(4, event, importlib.import_module("floor").note)
        monitoring.set_events(4, sum(events))
        yield
        monitoring.set_events(4, 0)
        monitoring.free_tool_id(4)
    elif tool == "trace0":
        with importlib.import_module("trace0").Tracer("trace0.pb"):
            yield
    elif tool == "viztracer":
        # To save the same events as we do, it leaves out C and keeps them all.
        options = {"ignore_c_function": True, "tracer_entries": 4_000_000} if saves else {}
        tracer = importlib.import_module("viztracer").VizTracer(verbose=0, **options)
        tracer.start()
        yield
        tracer.stop()
        if saves:
            tracer.save("viztracer.json")
    else:
        yield


def nanoseconds(load: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        began = time.thread_time_ns()
        load()
        times.append(time.thread_time_ns() - began)
    return statistics.median(times)


def main(tool: str, name: str, rounds: str = "") -> None:
    load = LOADS[name]
    if rounds:
        with using(tool, saves=True):
            for _ in range(int(rounds)):
                load()
        return
    bare = nanoseconds(load)
    with using(tool, saves=False):
        traced = nanoseconds(load)
    profile = cProfile.Profile(builtins=False)
    profile.runcall(load)
    calls = sum(entry.callcount for entry in profile.getstats())
    print(json.dumps({"bare": bare / calls, "added": (traced - bare) / calls, "calls": calls}))


main(*sys.argv[1:])
