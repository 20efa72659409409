import sys

import pytest
from conftest import traces_calls

MODES = ["", pytest.param("--python", marks=traces_calls)]


def test_zones_fields_plots_and_messages(lab):
    lab.record("""
        import logging, threading, numpy, tickscope, tickscope.logging

        class Broken:
            def __str__(self): raise ValueError

        class Model:
            @tickscope.instrument_zone
            def forward(self, layer):
                with tickscope.zone("load", rows=3, rate=0.5, hot=True, path="a b", big=2**64 - 1) as zone:
                    zone.set(size=numpy.int64(7), loss=numpy.float32(0.25), shape=(1, 2), broken=Broken())
                with tickscope.zone(f"layer {layer}"):
                    pass
                tickscope.plot("loss", numpy.float32(layer))
                tickscope.frame()

        @tickscope.instrument_zone(name="renamed")
        def work():
            tickscope.message("hello")

        for layer in range(2):
            Model().forward(layer)
        thread = threading.Thread(target=work, name="worker")
        thread.start(), thread.join()
        tickscope.set_enabled(False)
        work()
        tickscope.set_enabled(True)
        logging.getLogger().addHandler(tickscope.logging.Handler())
        logging.getLogger("db").warning("slow: %d", 5)
        assert tickscope.flush()
    """)
    forward = "Model.forward"
    expected = {forward: 2, f"{forward}/load": 2, f"{forward}/layer 0": 1, f"{forward}/layer 1": 1, "renamed": 1}
    assert lab.paths() == expected
    load = lab.events("load")[0]
    assert lab.place("load") == ("job.py", 9)
    assert load["args"] == {
        "rows": 3,
        "rate": 0.5,
        "hot": True,
        "path": "a b",
        "big": str(2**64 - 1),
        "size": 7,
        "loss": 0.25,
        "shape": "(1, 2)",
        "broken": "<Broken>",
    }
    assert [it["value"] for it in lab.events("loss")] == [0, 1]
    assert len(lab.events("frame")) == 2
    assert lab.events("hello")[0]["thread"] == "worker"
    assert [(it["args"]["level"], it["category"]) for it in lab.events("slow: 5")] == [("warn", "db")]
    assert lab.ask("info")["process_list"][0]["name"] == "job.py"


@pytest.mark.parametrize("mode", MODES)
def test_generators_and_coroutines(lab, mode):
    lab.record(
        """
        import asyncio, tickscope

        @tickscope.instrument_zone
        def numbers():
            yield from range(3)

        @tickscope.instrument_zone
        async def fetch():
            with tickscope.zone("decode rows"):
                pass
            with tickscope.zone("query", table="users"):
                try:
                    await asyncio.sleep(0.02)
                finally:
                    pass

        @tickscope.instrument_zone
        async def handle():
            await fetch()
            await asyncio.create_task(fetch())

        @tickscope.instrument_zone
        async def main():
            await asyncio.gather(handle(), handle())

        assert list(numbers()) == [0, 1, 2]
        asyncio.run(main())
        """,
        mode,
    )
    counts = lab.counts()
    assert [counts.get(name) for name in ["numbers", "fetch", "decode rows", "query"]] == [4, 8, 4, None]
    spans = {path: count for path, count in lab.paths("--async").items() if path.startswith("main")}
    assert {path: count for path, count in spans.items() if "sleep" not in path} == {
        "main": 1,
        "main/handle": 2,
        "main/handle/fetch": 4,
        "main/handle/fetch/query": 4,
    }
    assert all(it["duration_ns"] > 19e6 and it["args"] == {"table": "users"} for it in lab.events("query"))
    assert lab.ask("info")["unfinished_zones"] == 0


def test_an_instrumented_function_passes_for_itself(lab):
    lab.record("""
        import asyncio, contextlib, gc, inspect, pickle, weakref
        from tickscope import instrument_zone

        @instrument_zone
        def plain(a, b: int = 2):
            "Adds."
            return a + b

        @instrument_zone
        async def coroutine():
            return 1, 2

        @instrument_zone
        def generator():
            try:
                return (yield (yield 1))
            except KeyError:
                yield "caught"

        @instrument_zone
        async def stream():
            yield 1
            await asyncio.sleep(0)
            yield 2

        @contextlib.asynccontextmanager
        @instrument_zone
        async def opened():
            yield 5

        class Kinds:
            @instrument_zone
            @classmethod
            def make(cls): return cls
            @instrument_zone
            @staticmethod
            def alone(): return 3
            @property
            @instrument_zone
            def value(self): return 4

        assert (plain.__name__, plain.__doc__, plain.__module__) == ("plain", "Adds.", "__main__")
        assert str(inspect.signature(plain)) == "(a, b: int = 2)" and plain(1, b=5) == 6
        assert pickle.loads(pickle.dumps(plain)) is plain
        assert inspect.iscoroutinefunction(coroutine) and inspect.isgeneratorfunction(generator)
        assert inspect.isasyncgenfunction(stream)
        assert (Kinds().make(), Kinds().alone(), Kinds().value) == (Kinds, 3, 4)

        def outer():
            yield (yield from generator())
        steps = outer()
        assert [next(steps), steps.send("a"), steps.send("b")] == [1, "a", "b"]
        steps = generator()
        assert [next(steps), steps.throw(KeyError())] == [1, "caught"] and inspect.isgenerator(steps)

        async def main():
            made = coroutine()
            assert inspect.iscoroutine(made) and await made == (1, 2) == await asyncio.create_task(coroutine())
            assert [item async for item in stream()] == [1, 2]
            async with opened() as five:
                assert five == 5
        asyncio.run(main())

        def cycle():
            @instrument_zone
            def recursive(): return recursive
            return weakref.ref(recursive)
        left = cycle()
        gc.collect()
        assert left() is None
    """)
    assert lab.counts()["Kinds.value"] == 1


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="is about older releases")
def test_an_old_python_says_that_it_cannot_trace_calls(lab):
    done = lab.record("print('ran')", "--python")
    assert done.stdout == "ran\n" and "needs Python 3.12" in done.stderr


def test_the_stubs_match_the_module(lab):
    lab.write("tickscope._core.__all__", "allowed")
    done = lab.run(sys.executable, "-m", "mypy.stubtest", "tickscope._core", "--allowlist", "allowed")
    assert done.returncode == 0, done.stdout


def test_tasks_may_share_a_zone(lab):
    lab.record("""
        import asyncio, tickscope
        shared = tickscope.zone("shared")
        async def wait(before, within):
            await asyncio.sleep(before)
            with shared:
                shared.set(within=within)
                await asyncio.sleep(within)
        async def main(): await asyncio.gather(wait(0, 0.1), wait(0.05, 0.5))
        asyncio.run(main())
    """)
    first, second = lab.events("shared")
    assert first["duration_ns"] < 500e6 <= second["duration_ns"]
    assert [first["args"], second["args"]] == [{"within": 0.1}, {"within": 0.5}]
