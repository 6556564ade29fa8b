"""Keeping the last acknowledged step the newest, when a run goes back.

The steps that it leaves behind get a marker file each. So the listing alone says which step is the latest,
and a rollback by itself destroys nothing.
"""

import contextlib
from dataclasses import dataclass, field
from typing import Self

import filesystems as fs
from filesystems.uri import join
from tensorferry.checkpoint.manager.steps import ABANDONED_SUFFIX, Folder, name_of


@dataclass
class Passed:
    """The names of the steps that restores have gone past since the last save."""

    newer: set[str] = field(default_factory=set)
    damaged: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Rollback:
    """What is left to do once a step is committed, before it is acknowledged. Usually nothing."""

    folder: str
    abandoned: list[str]
    revived: list[str]

    @classmethod
    def plan(cls, folder: Folder, number: int, passed: Passed) -> Self:
        name = name_of(number)
        others = [step for step in folder.live_steps if step.name != name]
        if unseen := [step for step in others if step.number > number and step.name not in passed.newer]:
            raise ValueError(
                f"Cannot save step {number}: {folder.uri!r} already has step {unseen[-1].number}. Resume "
                "with restore(), go back with restore(step), or start in a new folder"
            )
        abandoned = [step.name for step in others if step.number > number or step.name in passed.damaged]
        is_marked = name + ABANDONED_SUFFIX in folder.files.get(name, {})
        return cls(folder.uri, abandoned, [name] if is_marked else [])

    def apply(self) -> None:
        """In an order that leaves the old latest step in place until the very last call."""
        for name in self.revived:
            with contextlib.suppress(FileNotFoundError):
                fs.remove(self._marker(name))
        for name in self.abandoned:
            fs.write_bytes(self._marker(name), b"")

    def _marker(self, name: str) -> str:
        return join(self.folder, name + ABANDONED_SUFFIX)
