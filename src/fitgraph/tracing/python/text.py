"""Text that holds a traced value. It has only a mark in the value's place, so it can be shown but not read."""

from __future__ import annotations

from typing import Any

from fitgraph.errors import TraceError
from fitgraph.tracing.array import Array, cannot
from fitgraph.tracing.recording import active


class TracedText(str):
    __slots__ = ()

    def refusal(self) -> TraceError:
        trace = active.get()
        latest = trace.formatted[-1][0] if trace and trace.formatted else None
        needs = latest.node if isinstance(latest, Array) else None
        return cannot("reading text that was made from a traced value", "Use the number itself.", needs)

    def _refuse(self, *_: Any) -> Any:
        raise self.refusal()

    __hash__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __len__ = __getitem__ = __iter__ = __contains__ = __int__ = __float__ = _refuse

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return str.__str__(self)


def marked(text: str) -> str:
    return TracedText(text) if "<traced " in text and active.get() else text
