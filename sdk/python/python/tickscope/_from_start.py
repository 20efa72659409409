"""Imported by `tickscope.pth` as Python starts, under `collector run --python`."""

import os
import sys

from tickscope._core import trace_calls

try:
    trace_calls(True, c_calls=os.environ["TICKSCOPE_PYTHON"] == "c-calls")
except RuntimeError as error:
    print(f"tickscope: {error}", file=sys.stderr)
