"""Log lines as messages, for a program that does not trace its calls."""

import logging

from tickscope._core import log


class Handler(logging.Handler):
    """Records each line with its level, its logger's name and its place."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            log(record, record.getMessage())
        except Exception:  # noqa: BLE001 - as every handler does
            self.handleError(record)
