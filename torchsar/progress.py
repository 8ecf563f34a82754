"""An optional progress bar over the work of formers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], object] | None] = ContextVar("listener", default=None)


def advance(fraction: float) -> None:
    """Report that this share of one call is done."""
    if (listener := _listener.get()) is not None:
        listener(fraction)


@contextmanager
def progress_bar(description: str = "forming", *, calls: int = 1) -> Iterator[None]:
    """Show a bar for the next `calls` calls of any former, once they have taken half a second."""
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=calls, desc=description, bar_format=layout, delay=0.5, smoothing=0) as bar:
        token = _listener.set(lambda fraction: bar.update(min(fraction, calls - bar.n)))
        try:
            yield
        finally:
            _listener.reset(token)
