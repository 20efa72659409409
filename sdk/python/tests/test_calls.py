import json
import shutil
import signal
import sys
from collections import Counter

import pytest
from conftest import traces_calls

pytestmark = traces_calls

WORK = {
    "ast": "ast.unparse(ast.parse(SOURCE))",
    "difflib": "list(difflib.ndiff(SOURCE[:3000].split('\\n'), SOURCE[:3000].replace('e', 'a').split('\\n')))",
    "fractions": "sum(fractions.Fraction(1, n) for n in range(1, 300))",
    "pprint": "pprint.pformat({n: [list(range(n)), {'a': (n,) * n}] for n in range(60)})",
    "tokenize": "tokenize.untokenize(tokenize.generate_tokens(iter(SOURCE.splitlines(True)).__next__))",
}


@pytest.mark.parametrize("module", WORK)
def test_counts_and_nesting_equal_cprofiles(lab, module):
    # Both watch the same run.
    done = lab.record(
        f"""
        import cProfile, json, textwrap, {module}
        SOURCE = open(textwrap.__file__).read()
        def work(): {WORK[module]}
        def root(): work()
        profile = cProfile.Profile()
        profile.enable(builtins=False), root(), profile.disable()
        edges = [(it.code, call) for it in profile.getstats() for call in it.calls or []]
        print(json.dumps([(caller.co_qualname, call.code.co_qualname, call.callcount) for caller, call in edges]))
        """,
        "--python",
    )
    theirs, ours = Counter(), Counter()
    for caller, callee, count in json.loads(done.stdout):
        theirs[caller, callee] += count
    for path, count in lab.paths_below("root").items():
        ours[tuple(("root/" + path).split("/")[-2:])] += count
    assert ours == theirs and ours.total() > 1000


@pytest.mark.parametrize("options", ["--python", "--python --c-calls"])
def test_the_standard_librarys_tests_pass(lab, options):
    modules = ["test_bisect", "test_colorsys", "test_heapq", "test_queue", "test_sched"]
    for module in modules:
        shutil.copy(f"/usr/lib/python3.11/test/{module}.py", lab.folder)
    done = lab.record("", options, python=["-m", "unittest", *modules])
    assert int(done.stderr.split("Ran ")[1].split()[0]) > 150
    assert lab.ask("info")["dropped_zones"] == 0


def test_exceptions_generators_and_code_that_is_freed(lab):
    lab.record(
        """
        def fails(): raise KeyError
        def turns():
            try:
                yield
            except KeyError:
                leaf()
                yield
        def leaf(): pass
        def root():
            try:
                fails()
            except KeyError:
                leaf()
            steps = turns()
            next(steps), steps.throw(KeyError), next(steps, None)
            for number in range(50):
                exec(f"def made{number}(): pass\\nmade{number}()", {})
        root()
        """,
        "--python",
    )
    made = {f"<module>/made{number}": 1 for number in range(50)}
    assert lab.paths_below("root") == {"fails": 1, "leaf": 1, "turns": 3, "turns/leaf": 1, "<module>": 50, **made}
    assert lab.place("fails") == ("job.py", 1)


def test_calls_into_c(lab):
    lab.record(
        """
        import time, numpy, tickscope
        class Stack(list): pass
        def key(value): return value
        def root():
            time.sleep(0), sorted([2, 1], key=key), Stack().append(1), [].append(1), numpy.tanh(1.0)
            with tickscope.zone("marked"):
                try:
                    len(1)
                except TypeError:
                    pass
        root()
        """,
        "--python --c-calls",
    )
    found = {path.replace("numpy.", ""): count for path, count in lab.paths_below("root").items()}
    expected = {"time.sleep": 1, "sorted": 1, "sorted/key": 2, "list.append": 2, "tanh": 1}
    assert found == {**expected, "marked": 1, "marked/len": 1}


def test_tracing_starts_and_stops_from_within(lab):
    lab.record("""
        import threading, time, tickscope
        def leaf(): pass
        def waits(): began.set(), stopped.wait(), leaf()
        def stops(depth):
            if depth:
                tickscope.trace_calls(False), stops(0), time.sleep(0.05)
        began, stopped = threading.Event(), threading.Event()
        leaf()
        tickscope.trace_calls(True)
        leaf()
        threading.Thread(target=waits).start(), began.wait()
        stops(1), stopped.set(), leaf(), time.sleep(0.3)
    """)
    counts = lab.counts()
    assert [counts[name] for name in ["leaf", "waits", "stops"]] == [1, 1, 1]
    assert 50e6 < lab.events("stops")[0]["duration_ns"] < 300e6
    assert lab.ask("info")["unfinished_zones"] == 0


def test_nothing_piles_up_after_tracing_has_stopped(lab):
    lab.record("""
        import contextlib, resource, tickscope
        @contextlib.contextmanager
        def ignoring():
            try:
                yield
            except KeyError:
                pass
        def peak_after(rounds):
            for _ in range(rounds):
                with ignoring(): raise KeyError
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        tickscope.trace_calls(True), tickscope.trace_calls(False)
        before = peak_after(1000)
        assert peak_after(1_000_000) - before < 8000
    """)


def test_threads_have_their_names_and_log_lines_are_messages(lab):
    done = lab.record(
        """
        import logging, threading
        class Once:
            def __str__(self): return print("shown") or "it"
        def work(rename):
            if rename:
                threading.current_thread().name = "renamed"
            logging.getLogger("db").error("lost %s", Once())
        logging.basicConfig(handlers=[logging.StreamHandler(), logging.StreamHandler()])
        for rename in False, True:
            thread = threading.Thread(target=work, args=[rename], name="a loader with a long name")
            thread.start(), thread.join()
        logging.debug("below the level")
        """,
        "--python",
    )
    assert done.stdout == "shown\n" * 4
    messages = [(it["name"], it["thread"], it["args"]["level"]) for it in lab.events() if it["kind"] == "message"]
    assert messages == [("lost it", "a loader with a long name", "error"), ("lost it", "renamed", "error")]


CHILDREN = """
    import multiprocessing, os, subprocess, sys
    def leaf(): pass
    def work():
        for _ in range(1000): leaf()
    if sys.argv[1:]:
        work()
    elif __name__ == "__main__":
        for method in "fork", "spawn", "forkserver":
            child = multiprocessing.get_context(method).Process(target=work, name=method)
            child.start(), child.join()
        subprocess.run([sys.executable, __file__, "child"], check=True)
        if os.fork() == 0:
            work(), os._exit(0)
        os.wait()
"""


def test_children_are_recorded_however_they_start_and_end(lab):
    lab.record(CHILDREN, "--python")
    assert lab.paths_below("work").keys() == {"leaf"} and lab.counts()["leaf"] == 5000
    assert {"fork", "spawn", "forkserver"} < {it["name"] for it in lab.ask("info")["process_list"]}


@pytest.mark.parametrize("ending", ["os._exit(3)", "raise KeyboardInterrupt"])
def test_a_file_gets_its_tail_without_a_black_box(lab, ending):
    lab.write(f"import os\ndef leaf(): pass\nfor _ in range(1000): leaf()\n{ending}")
    lab.run(sys.executable, "job.py", TICKSCOPE_FILE="trace.tick", TICKSCOPE_PYTHON="calls")
    assert lab.counts()["leaf"] == 1000


def test_a_kill_keeps_the_open_stack(lab):
    source = "import os\ndef inner(): os.kill(os.getpid(), 9)\ndef outer(): inner()\nouter()"
    lab.record(source, "--python", status=128 + signal.SIGKILL)
    assert [it["name"] for it in lab.events() if it.get("unfinished")] == ["<module>", "outer", "inner"]


def test_short_calls_fold_and_keep_their_counts(lab):
    source = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(30)"
    lab.record(source, "--python", TICKSCOPE_MIN_DURATION="100us")
    assert lab.counts()["fib"] == 2_692_537
    assert lab.ask("info")["folded_zones"] > 2_000_000
