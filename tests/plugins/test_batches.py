"""`read_many` on each cloud, where one thread sends the small requests."""

import random

import pytest

import filesystems as fs
from filesystems.http import Pool
from filesystems.ops import settings


@pytest.mark.parametrize("store", ["gcs", "minio", "azure"])
def test_whole_files_ranges_and_missing_files(request, monkeypatch, store):
    folder, dice = request.getfixturevalue(f"{store}_folder"), random.Random(0)
    contents = {f"{folder}/a b+{size}": dice.randbytes(size) for size in [*range(0, 400, 50), (1 << 20) + 5]}
    for uri, data in contents.items():
        fs.write_bytes(uri, data)
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", 600)
    monkeypatch.setitem(settings.__globals__, "_tuned", {"threads": 1})
    assert fs.read_many(contents) == list(contents.values())
    fs.read_bytes(list(contents)[1])  # Leaves a connection idle.

    waited_for, ask = [], Pool.request
    monkeypatch.setattr(
        Pool, "request", lambda *given, **more: waited_for.append(given) or ask(*given, **more)
    )
    small = list(contents)[1:-1]
    assert fs.read_many(small) == [contents[uri] for uri in small] and not waited_for

    *found, missing = fs.read_many(
        [*((uri, 120, 60) for uri in contents), f"{folder}/x"], return_exceptions=True
    )
    assert found == [data[120:180] for data in contents.values()] and type(missing) is FileNotFoundError
