"""Which steps a run keeps. No I/O: the same folder gives the same answer in any process."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tensorferry.checkpoint.manager.metadata import Metadata
from tensorferry.checkpoint.manager.steps import Step
from tensorferry.checkpoint.manager.summaries import Summary


@dataclass(frozen=True)
class Retention:
    keep: int | None
    keep_every: int | None
    keep_best: int
    minimize: str | None
    maximize: str | None

    def __post_init__(self) -> None:
        for name in ("keep", "keep_every", "keep_best"):
            count = getattr(self, name)
            if count is not None and (type(count) is not int or count < 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")
        if self.minimize is not None and self.maximize is not None:
            raise ValueError("Pass only one of minimize= and maximize=")
        if self.keep_every is not None and self.keep is None:
            raise ValueError("keep_every= needs keep=, without which every step is kept")
        if self.keep_best != 1 and self.metric is None:
            raise ValueError("keep_best= needs a metric: pass minimize= or maximize=")

    @property
    def metric(self) -> str | None:
        return self.maximize if self.minimize is None else self.minimize

    def check(self, metadata: Metadata) -> None:
        value = None if self.metric is None else metadata.get(self.metric)
        if not isinstance(value, int | float | None):
            raise TypeError(f"The metric {self.metric!r} must be a number, not {value!r}")

    def recent(self, steps: Sequence[Step], summaries: Mapping[str, Summary]) -> list[Step]:
        """The last `keep` steps that a run could resume from."""
        return _usable(steps, summaries)[-(self.keep or 0) :]

    def ranked(self, steps: Sequence[Step], summaries: Mapping[str, Summary]) -> list[Step]:
        """The steps that have a finite metric, best first, and the earlier of two equals."""
        usable = _usable(steps, summaries)
        losses = {step.name: self._loss(summaries[step.name].metadata or {}) for step in usable}
        scored = [step for step in usable if -math.inf < losses[step.name] < math.inf]
        return sorted(scored, key=lambda step: losses[step.name])

    def expired(self, steps: Sequence[Step], summaries: Mapping[str, Summary]) -> list[Step]:
        """The steps that no rule keeps. There are none until `keep` usable ones exist."""
        recent = self.recent(steps, summaries)
        if len(recent) != self.keep:
            return []
        kept = {step.name for step in recent + self.ranked(steps, summaries)[: self.keep_best]}
        return [
            step
            for step in steps
            if step.is_abandoned
            or not (step.name in kept or step.number > recent[0].number or self._is_milestone(step))
        ]

    def _is_milestone(self, step: Step) -> bool:
        return self.keep_every is not None and step.number % self.keep_every == 0

    def _loss(self, metadata: Metadata) -> float:
        value = None if self.metric is None else metadata.get(self.metric)
        if not isinstance(value, int | float):
            return math.nan
        return -value if self.minimize is None else value


def _usable(steps: Sequence[Step], summaries: Mapping[str, Summary]) -> list[Step]:
    return [step for step in steps if not step.is_abandoned and summaries[step.name].is_whole(step)]
