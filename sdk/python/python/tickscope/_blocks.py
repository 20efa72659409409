"""Tells whether a `with` block can be suspended. Its zone could not nest on a thread then, so it is a span."""

import dis
import sys
from types import CodeType

# By the code's id, since its hash is slow. Each value keeps its code alive, so no id is used again.
_known: dict[tuple[int, int], tuple[CodeType, bool]] = {}


def can_suspend(code: CodeType, entered_at: int) -> bool:
    """Whether the block that the instruction at this offset enters has an `await` or a `yield`."""
    key = id(code), entered_at
    if key not in _known:
        _known[key] = code, _has_suspension(dis.Bytecode(code), entered_at)
    return _known[key][1]


def _has_suspension(bytecode: dis.Bytecode, entered_at: int) -> bool:
    suspensions = [it.offset for it in bytecode if it.opname in ("YIELD_VALUE", "YIELD_FROM")]
    if sys.version_info < (3, 11):
        enter = next(it for it in bytecode if it.offset == entered_at)
        return enter.opname != "SETUP_WITH" or any(entered_at < offset < enter.argval for offset in suspensions)

    def handlers(offset: int) -> list[int]:
        """Where an exception at this offset goes, if each handler raises it again."""
        found: list[int] = []
        entries = bytecode.exception_entries  # type: ignore[attr-defined, unused-ignore]
        while (
            entry := next((it for it in entries if it.start <= offset < it.end), None)
        ) and entry.target not in found:
            offset = entry.target
            found.append(offset)
        return found

    own = handlers(next(it.offset for it in bytecode if it.offset > entered_at))
    return not own or any(own[0] in handlers(offset) for offset in suspensions)
