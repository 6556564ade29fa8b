"""What a benchmark reports."""

import importlib
from dataclasses import dataclass, field

OURS = "tensorferry"
FASTEST_PEER = "the fastest peer"
BARE = "bare I/O"
"""Not a peer: the system calls alone, as a floor."""


@dataclass
class Comparison:
    """One job, measured for us and for peers in one run. Less is better."""

    job: str
    values: dict[str, float]
    targets: dict[str, float] = field(default_factory=dict)
    """For a peer or for `FASTEST_PEER`, the least that its value over ours should be."""
    unit: str = "s"
    if_missed: str = ""
    """What the profile shows, for the page to say if a target is missed."""

    def ratio(self, peer: str) -> float:
        peers = [value for name, value in self.values.items() if name not in (OURS, BARE)]
        return (min(peers) if peer == FASTEST_PEER else self.values[peer]) / self.values[OURS]


@dataclass
class Bound:
    """A figure of our own, and the most that it should be."""

    job: str
    value: float
    most: float
    unit: str
    if_missed: str = ""


Result = Comparison | Bound


@dataclass
class Section:
    title: str
    method: str
    results: list[Result]

    @classmethod
    def measured_by(cls, module: str) -> "Section":
        suite = importlib.import_module(module)
        return cls(suite.TITLE, suite.__doc__ or "", list(suite.results()))
