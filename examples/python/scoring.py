"""A service that scores batches with a small network. It has no markup, and two faults."""

import os
import threading
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.floating]
random = np.random.default_rng(1)


def embed(batch: Matrix, table: Matrix) -> Matrix:
    return np.maximum(batch @ table, 0)


def attend(hidden: Matrix, weights: Matrix) -> Matrix:
    return np.maximum(hidden @ weights, 0)


def project(hidden: Matrix, weights: Matrix) -> Matrix:
    return np.maximum(hidden @ weights, 0)


def step(batch: Matrix, layers: list[Matrix]) -> float:
    return float(project(attend(embed(batch, layers[0]), layers[1]), layers[2]).sum())


def summarise(latencies: list[float]) -> float:
    return sorted(latencies)[len(latencies) // 2]


def report(latencies: list[float]) -> None:
    time.sleep(0.25)
    summarise(latencies)


def main() -> None:
    layers: list[Matrix] = [random.standard_normal((512, 512), np.float32) for _ in range(3)]
    layers[1] = layers[1] / np.sqrt(512)
    batch = random.standard_normal((256, 512), np.float32)
    reporter = threading.Thread(target=report, args=[random.random(400_000).tolist()], name="metrics")
    reporter.start()
    for _ in range(100):
        step(batch, layers)
    reporter.join()


main()
