import os
import sys

import pytest
from conftest import CHECKOUT, has_gil, traces_calls


def all_causes(causes):
    return [each for cause in causes for each in [cause, *all_causes(cause.get("behind") or [])]]


SERVER = """
    import asyncio, time
    async def query(number): await asyncio.sleep(0.2 if number == SLOW_QUERY else 0.01)
    async def handle(number): await asyncio.create_task(query(number))
    def compress(): time.sleep(0.2)
    async def upload(): compress()
    async def main():
        for number in range(20):
            request = asyncio.create_task(handle(number))
            if number == BLOCKED:
                await asyncio.sleep(DELAY), asyncio.create_task(upload())
            await request
    asyncio.run(main())
"""


@traces_calls
def test_a_slow_request_names_what_it_awaited(lab):
    lab.record(SERVER.replace("SLOW_QUERY", "7").replace("BLOCKED", "-1"), "--python")
    assert lab.paths_below("main", "--async") == {"handle": 20, "handle/query": 20, "handle/query/sleep": 20}
    cause = lab.ask("why", "handle")["causes"][0]
    assert cause["name"] == "sleep" and cause["excess_ns"] > 150e6


@traces_calls
@pytest.mark.parametrize("delay", ["0", "0.001"], ids=["a task is ready", "a timer is due"])
def test_a_slow_request_names_who_held_up_the_loop(lab, delay):
    source = SERVER.replace("SLOW_QUERY", "-1").replace("BLOCKED", "7").replace("DELAY", delay)
    lab.record(source, "--python")
    causes = all_causes(lab.ask("why", "handle")["causes"][:1])
    assert causes[0]["kind"] == "scheduler" and "compress" in [it["name"] for it in causes]


@has_gil
def test_a_wait_for_the_gil_names_its_holder(lab):
    lab.record("""
        import threading, time, tickscope

        @tickscope.instrument_zone
        def hog():
            time.sleep(0.0005)
            sum(range(20_000_000))

        @tickscope.instrument_zone
        def step(number):
            if number == 7:
                threading.Thread(target=hog, name="metrics").start()
            time.sleep(0.01)

        for number in range(20):
            step(number)
    """)
    cause = lab.ask("why", "step")["causes"][0]
    assert (cause["kind"], cause["name"]) == ("lock", "GIL")
    assert (cause["behind"][0]["thread"], cause["behind"][0]["name"]) == ("metrics", "hog")


@traces_calls
def test_the_guide_finds_both_faults(lab):
    done = lab.record("", "--python --sample", python=[CHECKOUT / "examples/python/scoring.py"])
    cause = lab.ask("why", "step")["causes"][0]
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        assert cause["name"] == "GIL" and cause["behind"][0]["path"][-1] == "summarise"
    if "samples" not in done.stderr:
        pytest.skip("the kernel does not allow sampling")
    hottest = [lab.ask("report", f"--samples --zone {zone}")[0]["name"][:5] for zone in ["embed", "attend"]]
    assert hottest == ["sgemm", "dgemm"]
    rows = [row["name"] for row in lab.ask("report", "--samples --tree --zone attend")]
    assert rows[:4] == ["<module>", "main", "step", "attend"] and "Py_RunMain" not in rows


EXTENSION = """
    #include <tickscope.h>
    #include <thread>
    extern "C" void multiply(int rows) {
      TICKSCOPE_ZONE_AS(zone, "multiply");
      TICKSCOPE_FIELD_INT(zone, "rows", rows);
      TICKSCOPE_ALLOC(&rows, 100);
      TICKSCOPE_FREE(&rows);
      for (int row = 0; row < rows; row++) { TICKSCOPE_ZONE("row"); }
      std::thread([] { TICKSCOPE_THREAD_NAME("pool"); TICKSCOPE_ZONE("helper"); }).join();
    }
"""


def test_an_extensions_zones_nest_within_pythons(lab):
    lab.write(EXTENSION, "extension.cpp")
    options = ["-O1", "-shared", "-fPIC", "-DTICKSCOPE_ENABLE", f"-I{CHECKOUT}/sdk/c/include"]
    assert lab.run("c++", *options, "extension.cpp", os.environ["TICKSCOPE_C"], "-o", "extension.so").returncode == 0
    lab.record("""
        import ctypes, os, tickscope
        extension = ctypes.CDLL("./extension.so")

        @tickscope.instrument_zone
        def forward(): extension.multiply(30_000)

        forward()
        tickscope.set_enabled(False)
        extension.multiply(1)
        tickscope.set_enabled(True)
        if os.fork() == 0:
            forward(), os._exit(0)
        os.wait(), forward()
    """)
    assert lab.paths() == {"forward": 3, "forward/multiply": 3, "forward/multiply/row": 90_000, "helper": 3}
    assert [it["args"] for it in lab.events("multiply")] == [{"rows": 30_000}] * 3
    assert {it["thread"] for it in lab.events("helper")} == {"pool"}
    assert [(row["name"], row["allocations"]) for row in lab.ask("report", "--memory")] == [("multiply", 3)]
    assert len(lab.ask("info")["process_list"]) == 2


@traces_calls
def test_a_kernel_lies_below_the_python_call_that_launched_it(lab):
    stand_in = CHECKOUT / "server/tests/cupti/stand_in.cpp"
    assert lab.run("c++", "-shared", "-fPIC", stand_in, "-o", "libcupti.so.13").returncode == 0
    lab.record(
        """
        import ctypes, os, tickscope
        cuda = ctypes.CDLL("./libcupti.so.13")
        tickscope.set_enabled(False), cuda.start_cuda(), cuda.launch(b"warm up", 1), tickscope.set_enabled(True)
        def forward(number): cuda.launch(b"gemm", 200_000_000 if number == 7 else 2_000_000)
        def step(number): forward(number), cuda.synchronize()
        for number in range(12): step(number)
        tickscope.set_enabled(False), tickscope.set_enabled(True)
        cuda.launch(b"last", 1), os._exit(0)
        """,
        "--python --cuda",
    )
    assert lab.counts("--category kernel") == {"gemm": 12, "last": 1}
    cause = lab.ask("why", "step")["causes"][0]
    assert (cause["kind"], cause["behind"][0]["path"]) == ("gpu", ["<module>", "step", "forward", "gemm"])
    assert lab.ask("info")["processes"] == 1
