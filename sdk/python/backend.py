"""Builds the wheel with maturin, and puts the collector into it. maturin alone builds only one of the two."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

import maturin

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE / "target/wheel-data/scripts"
COLLECTOR: str = "collector" + sysconfig.get_config_var("EXE")


def build_collector() -> Path:
    checkout = HERE.parents[1]
    target = checkout / "target"
    command = ["cargo", "build", "--release", "--locked", "--package=tickscope-collector", f"--target-dir={target}"]
    subprocess.run(command, cwd=checkout, check=True)
    return target / "release" / COLLECTOR


def build_wheel(folder: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    # `COLLECTOR` names one that is built already.
    shutil.copy(os.environ.get("COLLECTOR") or build_collector(), SCRIPTS / COLLECTOR)
    return str(maturin.build_wheel(folder, config_settings, metadata_directory))
