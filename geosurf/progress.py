"""Progress bars: on standard error, and only where someone is watching."""

from collections.abc import Generator, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, *, total: int | None = None, show: bool = True) -> Generator[Item]:
    """Yield ``items`` under a bar that disappears at the end."""
    if not show:
        yield from items
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track as bar

    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        items = bar(items, escape(description), total=total, console=console, transient=True)
    yield from items
