"""Trains a small transformer on the GPU, and prints the seconds of a typical step as JSON.

With an argument it runs under `torch.profiler`, and also prints how many kernels that has seen.
"""

import contextlib
import json
import statistics
import sys
import time

import torch


def train() -> float:
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.ones(8, 64, 256).cuda()
    times = []
    for _ in range(120):
        began = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[20:])


with torch.profiler.profile() if sys.argv[1:] else contextlib.nullcontext() as profile:
    result = {"step": train()}
if profile:
    profile.export_chrome_trace("torch.json")
    with open("torch.json") as file:
        result["kernels"] = sum(event.get("cat") == "kernel" for event in json.load(file)["traceEvents"])
print(json.dumps(result))
