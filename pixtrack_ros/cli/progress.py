"""A progress bar, shown only on a terminal."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

ItemT = TypeVar("ItemT")


@contextlib.contextmanager
def show_progress(items: Iterable[ItemT], total: int, label: str) -> Iterator[Iterable[ItemT]]:
    """Yield an iterable over `items`. The bar is erased on exit, also after an exception."""
    if not sys.stderr.isatty():
        yield items
        return
    from rich.console import Console
    from rich.progress import Progress

    # Rich would otherwise send a redirected standard output to the terminal.
    console, redirect_stdout = Console(stderr=True), sys.stdout.isatty()
    with Progress(console=console, transient=True, redirect_stdout=redirect_stdout) as progress_bar:
        yield progress_bar.track(items, total or None, description=label)
