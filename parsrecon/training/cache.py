"""Keeping what is slow to make, within a limit on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary


class BoundedCache:
    """Drops what was used longest ago. Threads that want the same item wait for one to make it."""

    def __init__(self, most_bytes: int) -> None:
        self._room, self._lock = most_bytes, threading.Lock()
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._makers: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.has_overflowed = False

    def get[Item](
        self, key: Hashable, make: Callable[[], Item], size_of: Callable[[Item], int]
    ) -> Item:
        with self._lock:
            maker = self._makers.setdefault(key, threading.Lock())
        with maker:
            with self._lock:
                if key in self._items:
                    self._items.move_to_end(key)
                    return self._items[key][0]
            item = make()
            with self._lock:
                self._items[key] = item, (size := size_of(item))
                self._room -= size
                while self._room < 0:
                    self._room += self._items.popitem(last=False)[1][1]
                    self.has_overflowed = True
            return item
