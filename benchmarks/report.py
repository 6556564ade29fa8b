"""The results as a Markdown page."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.results import OURS, Bound, Comparison, Section

_PEERS = "tensorflow safetensors orbax-checkpoint tensorstore gcsfs google-cloud-storage s3fs boto3 obstore"
_INTRODUCTION = """\
# Performance

`make bench` writes this page. It needs Linux, the test corpus, a `minio` on PATH and 16 GB of memory.

**The buckets are simulated.** They are servers on loopback that add 40 ms to each request and cap each
connection at 85 MB/s, and they share the machine's cores with the client. Nothing here was measured against
Google or Amazon.

Contenders take turns in one run, after a round to warm up, and each figure is a median. Every result is
checked for equality, and our checksums are always on. "498 MB" is 146 float32 tensors with the shapes of
GPT-2's. A ratio is the peer's figure over ours, so above 1 we are ahead. Expect figures to move by a tenth or
more between runs. Between two saves or loads, 2 GiB of free memory is touched, so that no contender pays for
pages that a hypervisor took back.

{machine}

![Seconds for each contender, in the main comparisons](performance.svg)
"""


def page(sections: Sequence[Section]) -> str:
    return "\n".join([_INTRODUCTION.format(machine=_machine()), *map(section_text, sections)])


def section_text(section: Section) -> str:
    comparisons = [each for each in section.results if isinstance(each, Comparison)]
    bounds = [each for each in section.results if isinstance(each, Bound)]
    blocks = [f"## {section.title}", section.method.strip()]
    if comparisons:
        blocks.append(
            _table(["Job", OURS, "Peers (ratio)", "Target"], [_compared(each) for each in comparisons])
        )
    if bounds:
        blocks.append(_table(["Figure", "Measured", "Target"], [_bounded(each) for each in bounds]))
    blocks += dict.fromkeys(each.if_missed for each in section.results if each.if_missed and _is_missed(each))
    return "\n\n".join(blocks) + "\n"


def _compared(result: Comparison) -> list[str]:
    peers = [
        f"{name} {_figure(value, result.unit)} ({result.ratio(name):.2f}x)"
        for name, value in result.values.items()
        if name != OURS
    ]
    targets = [
        f"{least:.2f}x {peer}: {_verdict(1 - result.ratio(peer) / least)}"
        for peer, least in result.targets.items()
    ]
    return [result.job, _figure(result.values[OURS], result.unit), "<br>".join(peers), "<br>".join(targets)]


def _bounded(result: Bound) -> list[str]:
    target = f"at most {_figure(result.most, result.unit)}: {_verdict(result.value / result.most - 1)}"
    return [result.job, _figure(result.value, result.unit), target]


def _is_missed(result: Comparison | Bound) -> bool:
    if isinstance(result, Bound):
        return result.value > result.most
    return any(result.ratio(peer) < least for peer, least in result.targets.items())


def _verdict(shortfall: float) -> str:
    return f"**missed by {max(shortfall, 0.01):.0%}**" if shortfall > 0 else "met"


def _figure(value: float, unit: str) -> str:
    number = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return number + unit if unit in ("", "x") else f"{number} {unit}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = ", ".join(f"{name} {version(name)}" for name in _PEERS.split())
    processor = model[1] if model else platform.machine()
    return (
        f"Machine: {os.cpu_count()} cores ({processor}), Python {platform.python_version()}.\nPeers: {peers}."
    )
