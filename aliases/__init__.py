"""Keeps released names working after a rename. It imports a module only when a program asks for it.

A package lists them in its `_released.py`. Each line starts with a released module (`.` is the package).
Then come `> new.module` if it has moved, and any of `Old=New`, `Class.old=new` and `function(old)=new`.
A name that has moved to another module is `Old=full.module:New`.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from inspect import iscoroutinefunction
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

__all__: list[str] = []

_MOVED: dict[str, str] = {}
"""Each moved module's present path, by its released path."""
_RENAMED: dict[str, list[list[str]]] = {}
"""Pairs of an old and a new name, by their module's present path."""


def install(package: str) -> None:
    """Call it at the end of the package's `__init__`."""
    for line in import_module(f"{package}._released").RENAMED.strip().splitlines():
        path, *words = line.split()
        path = f"{package}.{path}".rstrip(".")
        if words[0] == ">":
            _MOVED[path], words = f"{package}.{words[1]}", words[2:]
        _RENAMED.setdefault(_MOVED.get(path, path), []).extend(word.split("=") for word in words)
    if _Importer not in sys.meta_path:
        sys.meta_path.insert(0, _Importer)
    for path in _RENAMED.keys() & sys.modules.keys():
        if path.partition(".")[0] == package:
            _add_old_names(sys.modules[path])


class _Importer:
    """Imports a moved module by its old path, and adds the old names to a module once it has run."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _MOVED:
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        spec: Any = PathFinder.find_spec(name, path) if name in _RENAMED else None
        if spec:
            spec.loader.exec_module = partial(_run_and_add_old_names, spec.loader.exec_module)
        return spec  # type: ignore[no-any-return]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        present = vars(import_module(_MOVED[module.__name__]))
        vars(module).update({name: value for name, value in present.items() if not name.startswith("__")})


def _run_and_add_old_names(run: Callable[[ModuleType], None], module: ModuleType) -> None:
    run(module)
    _add_old_names(module)


def _add_old_names(module: ModuleType) -> None:
    for old, new in _RENAMED.pop(module.__name__, ()):
        dotted, _, argument = old.rstrip(")").partition("(")
        *owners, name = dotted.split(".")
        owner = reduce(getattr, owners, module)
        if argument:
            setattr(owner, name, _accepting(getattr(owner, name), argument, new))
        elif owners:
            setattr(owner, name, vars(owner).get(new) or _forwarding(new))
        else:
            setattr(module, name, resolve_name(new) if ":" in new else getattr(module, new))
            if new in getattr(module, "__all__", ()):
                module.__all__.append(name)
    # Importing an old path such as `prereg.outcomes` must not replace the function of that name.
    for old, new in _MOVED.items():
        parent, _, name = old.rpartition(".")
        if parent == module.__name__ and name in vars(module):
            sys.modules[old] = sys.modules[new]


def _forwarding(new: str) -> property:
    return property(lambda self: getattr(self, new), lambda self, value: setattr(self, new, value))


def _accepting(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{new if key == old else key: value for key, value in keywords.items()})

    async def call_and_await(*arguments: Any, **keywords: Any) -> Any:
        return await call(*arguments, **keywords)

    return wraps(function)(call_and_await if iscoroutinefunction(function) else call)
