"""Choosing a checkpoint's tensors by name or wildcard, and giving them new names."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from filesystems.transfer import Progress
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.extras import without_names
from tensorferry.checkpoint.core.reader import Reader, Request, Wrapper
from tensorferry.dtypes import Array

Rename: TypeAlias = Mapping[str, str] | Callable[[str], str]


def matching(reader: Reader, patterns: Iterable[str]) -> list[str]:
    """The tensors that these names or shell patterns select, each once, in the order asked for.

    A tensor's exact name is never read as a pattern. `KeyError` if a pattern selects nothing.
    """
    return matching_among(reader.specs, patterns, repr(reader.uri))


def matching_among(stored: Collection[str], patterns: Iterable[str], holder: str) -> list[str]:
    """`matching`, among any names. `holder` begins the error."""
    if isinstance(patterns, str):
        raise TypeError(f"Pass a list of names, such as [{patterns!r}]")
    found = {each: [each] if each in stored else _expand(each, stored) for each in patterns}
    if idle := [pattern for pattern, names in found.items() if not names]:
        relation = "that matches" if any(map(_is_pattern, idle)) else "named"
        raise KeyError(f"{holder} has no tensor {relation} {quoted(idle)}")
    return list(dict.fromkeys(name for names in found.values() for name in names))


def _is_pattern(text: object) -> bool:
    return isinstance(text, str) and not set(text).isdisjoint("*?[")


def _expand(pattern: str, names: Iterable[str]) -> list[str]:
    return list(filter(re.compile(fnmatch.translate(pattern)).match, names)) if _is_pattern(pattern) else []


def new_names(names: Sequence[str], rename: Rename | None) -> dict[str, str]:
    """The old names, by the new ones."""
    if rename is None:
        renamed = list(names)
    elif callable(rename):
        renamed = [rename(name) for name in names]
    elif not isinstance(rename, Mapping):
        raise TypeError(
            f"rename= takes a mapping from stored names to new ones, or a function; got {rename!r}"
        )
    elif unknown := rename.keys() - names:
        raise KeyError(f"There is no selected tensor to rename from {quoted(sorted(unknown))}")
    else:
        renamed = [rename.get(name, name) for name in names]
    for name, new_name in zip(names, renamed, strict=True):
        if not isinstance(new_name, str):
            raise TypeError(f"The new name of {name!r} must be a string, not {new_name!r}")
    for new_name, uses in Counter(renamed).items():
        if uses > 1:
            rivals = [old for old, new in zip(names, renamed, strict=True) if new == new_name]
            raise ValueError(f"{quoted(rivals)} would all be named {new_name!r}; give each a name of its own")
    return dict(zip(renamed, names, strict=True))


class Renamed(Wrapper):
    """Some tensors of another reader, under new names."""

    def __init__(self, reader: Reader, stored_names: Mapping[str, str]) -> None:
        super().__init__(reader)
        self._stored_names = stored_names
        self.specs = {name: reader.specs[stored] for name, stored in stored_names.items()}
        self.extras = without_names(reader.extras)

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        return self.inner.read(
            [each._replace(name=self._stored_names[each.name]) for each in requests], progress
        )

    def inner_name(self, name: str) -> str:
        return self._stored_names[name]
