"""Zones, plots and messages for the tickscope profiler. Record a program with `collector run -- python job.py`."""

from tickscope._core import (
    Zone,
    flush,
    frame,
    instrument_zone,
    message,
    plot,
    set_enabled,
    set_process_name,
    trace_calls,
    trigger,
    zone,
)

__all__ = [
    "Zone",
    "flush",
    "frame",
    "instrument_zone",
    "message",
    "plot",
    "set_enabled",
    "set_process_name",
    "trace_calls",
    "trigger",
    "zone",
]
