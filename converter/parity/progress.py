"""Telling whoever watches how far long work has come. By default nobody does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")

Watcher: TypeAlias = Callable[
    [str, int | None], AbstractContextManager[Callable[[], None]]
]
"""Shows a task with a title and a number of steps, and yields what advances it."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def working(
    title: str, steps: int | None = None
) -> AbstractContextManager[Callable[[], None]]:
    watcher = _watcher.get()
    return watcher(title, steps) if watcher else nullcontext(lambda: None)


def tracked(items: Iterable[_T], title: str) -> Iterator[_T]:
    with working(title, len(items) if isinstance(items, Sized) else None) as advance:
        for item in items:
            yield item
            advance()
