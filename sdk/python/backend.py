"""Builds the wheel with maturin, and adds the collector and the library for CUDA, since maturin builds only one thing."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import maturin

HERE = Path(__file__).resolve().parent
DATA = HERE / "target/wheel-data"
COLLECTOR: str = "collector" + sysconfig.get_config_var("EXE")


def build(file: str, *options: str) -> Path:
    checkout = HERE.parents[1]
    target = checkout / os.environ.get("CARGO_TARGET_DIR", "target")
    subprocess.run(
        ["cargo", "build", "--release", "--locked", f"--target-dir={target}", *options], cwd=checkout, check=True
    )
    return target / os.environ.get("CARGO_BUILD_TARGET", "") / "release" / file


def add(file: str | Path, folder: str) -> None:
    (DATA / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(file, DATA / folder)


def build_wheel(folder: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    # `COLLECTOR` names one that is built already.
    add(os.environ.get("COLLECTOR") or build(COLLECTOR, "--package=tickscope-collector"), "scripts")
    if sys.platform == "linux":
        add(build("libtickscope_cuda.so", "--package=tickscope-cuda", "--features=tracing-enabled"), "data/lib")
    return str(maturin.build_wheel(folder, config_settings, metadata_directory))
