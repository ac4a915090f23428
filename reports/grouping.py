"""Groups items by a key, and keeps their order."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return dict(found)
