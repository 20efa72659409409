"""Each program must print the same, and end in the same way, with and without recording."""

import sys

import pytest
from conftest import COLLECTOR, traces_calls

HOSTS = {
    "recursion": """
        def down(depth):
            try:
                return down(depth + 1)
            except RecursionError:
                return depth
        print(down(0), sys.getrecursionlimit())
        if sys.version_info >= (3, 11):
            sys.setrecursionlimit(300_000)
            print(down(0))
    """,
    "traceback": """
        @mark
        def inner(): yield 1 / 0
        @mark
        def outer(): list(inner())
        outer()
    """,
    "paths": "import sitecustomize; print(sys.path, sitecustomize.OWN, sys.argv, sys.gettrace(), sys.getprofile())",
    "status": "import atexit; atexit.register(print, 'at exit'); mark(sys.exit)(7)",
    "ctrl_c": """
        import signal
        print(signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), flush=True)
        @mark
        def wait(): signal.raise_signal(signal.SIGINT)
        wait()
    """,
    "terminated": "import os; mark(os.kill)(os.getpid(), 15)",
    "daemons": """
        import threading, time
        @mark
        def spin():
            while True: time.sleep(0)
        for _ in range(4):
            threading.Thread(target=spin, daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.1)
        last = Slow()
        time.sleep(0.05)
    """,
    "errno": """
        import errno, os, threading
        def fail():
            for _ in range(20_000):
                try:
                    os.stat("/no such file")
                except OSError as error:
                    assert error.errno == errno.ENOENT
        threads = [threading.Thread(target=mark(fail)) for _ in range(3)]
        [it.start() for it in threads], [it.join() for it in threads]
    """,
    "lifetimes": """
        import asyncio
        class Noisy:
            def __del__(self): print("freed")
        @mark
        async def work(noisy): await asyncio.sleep(0)
        async def main():
            await work(Noisy())
            print("after")
            task = asyncio.create_task(work(Noisy()))
            await task
            print("after")
        asyncio.run(main())
    """,
    "methods": """
        class Noisy(list):
            def __del__(self): print("freed")
        Noisy().append(1)
        print("after")
        class Base:
            @mark
            def __init_subclass__(cls): print(cls.__name__)
        class Derived(Base): pass
    """,
    "debugger": """
        import io, pdb
        def add(a):
            b = a + 1
            return b
        pdb.Pdb(stdin=io.StringIO("next\\np b\\ncontinue\\n"), stdout=sys.stdout).runcall(add, 1)
    """,
    "coverage": """
        import coverage
        def half(taken):
            if taken:
                return 1
            return 2
        measure = coverage.Coverage(data_file=None)
        half = mark(half)
        measure.start(), half(True), measure.stop()
        print(sorted(measure.get_data().lines(__file__)))
    """,
}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "options", ["", *(pytest.param(it, marks=traces_calls) for it in ["--python", "--python --c-calls"])]
)
def test_the_host_is_not_changed(lab, host, options):
    (lab.folder / "site").mkdir()
    lab.write("OWN = True", "site/sitecustomize.py")
    lab.write(HOSTS[host], "body.py")
    body = (lab.folder / "body.py").read_text()
    variables = {"PYTHONPATH": "site", "PYTHON_COLORS": "0"}

    lab.write(f"import sys; mark = lambda function: function\n{body}")
    plain = lab.run(sys.executable, "job.py", **variables)
    lab.write(f"import sys; from tickscope import instrument_zone as mark; mark(len)('')\n{body}")
    # The shell keeps the program's own stderr apart from the collector's.
    command = ["sh", "-c", 'exec "$0" job.py 2>stderr', sys.executable]
    recorded = lab.run(COLLECTOR, "run", "-o", "trace.tick", *options.split(), "--", *command, **variables)
    # The collector reports a signal as a shell does.
    status = plain.returncode if plain.returncode >= 0 else 128 - plain.returncode
    assert (recorded.returncode, recorded.stdout) == (status, plain.stdout)
    assert (lab.folder / "stderr").read_text() == plain.stderr
    assert lab.ask("info")["zones"] > 0
