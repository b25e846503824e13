"""Contexts that reduce the cyclic garbage collector's work. With torch imported, a full collection takes 0.2 s."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disable the garbage collector in a block that allocates many objects and no cycles, such as reading data."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            with freeze_gc():  # unfreezing moves the new objects to the oldest generation, which is rarely scanned
                gc.enable()


@contextmanager
def freeze_gc() -> Iterator[None]:
    """Exclude all objects that exist on entry from garbage collection, until the block exits."""
    if gc.get_freeze_count():  # the caller has frozen objects, and `gc.unfreeze` would undo that
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
