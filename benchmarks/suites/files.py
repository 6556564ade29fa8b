"""Everyday reads over TLS from nginx, at 40 ms and 85 MB/s a connection.

Each library reads the small files with its own batch call: `read_many`, `cat`, or for obstore
`asyncio.gather`. Each may have 256 requests in flight, which is our default, and keeps its connections from
the round that warms up. obstore makes S3's requests in every row. The sequential read takes 1 MiB
at a time from `open`. PyArrow and zarr get either our fsspec bridge or gcsfs, and nothing else differs. Both
wait for one round trip after another, so little is left for a filesystem to gain. A chunk of over 1 MiB would
cost us a second round trip.
"""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import obstore
import pyarrow as pa
import pyarrow.parquet
import zarr

import filesystems as fs
from benchmarks.harness import BANDWIDTH, LATENCY, gs_pointed_at, medians
from benchmarks.peers.buckets import gcsfs_client
from benchmarks.results import OURS, Comparison, Result
from benchmarks.servers.nginx import FOLDER_BUCKET, running_nginx
from filesystems.bridges import fsspec as bridge
from tests.support.s3 import ACCESS_KEY, REGION, SECRET_KEY, pointed_at

TITLE = "Files"
_SMALL = [f"small/{number}" for number in range(5000)]
_LARGE_BYTES = 256 << 20
_IN_FLIGHT = 256


def _fill(folder: Path) -> dict[str, Any]:
    """Write the files, and return what each job must find."""
    dice = np.random.default_rng(0)
    small, large = [dice.bytes(4096) for _ in _SMALL], dice.bytes(_LARGE_BYTES)
    for name, data in [*zip(_SMALL, small, strict=True), ("large", large)]:
        fs.write_bytes(folder / name, data, durable=False)
    table = pa.table({f"c{number}": dice.random(2_000_000) for number in range(8)})
    pyarrow.parquet.write_table(table, folder / "table", row_group_size=125_000, use_dictionary=False)
    array = dice.random((4096, 8192), np.float32)
    zarr.create_array(folder / "array", data=array, chunks=(512, 512), compressors=None)
    return {"small": small, "large": _digest_of(large), "column": table["c3"], "array": array}


def _digest_of(data: bytes) -> list[bytes]:
    return [data[start : start + 16] for start in range(0, len(data), 1 << 20)]


def _compare(
    job: str, contenders: dict[str, Callable[[], Any]], wanted: Any, targets: dict[str, float]
) -> Result:
    def check(name: str, found: Any) -> None:
        if not (np.array_equal(found, wanted) if isinstance(wanted, np.ndarray) else found == wanted):
            raise AssertionError(f"{name} read something else")

    return Comparison(job, medians(contenders, rounds=5, after=check), targets)


def _small_reads(url: str, wanted: list[bytes]) -> Iterator[Result]:
    import s3fs  # Only now: aiohttp chooses the certificates to trust when it is imported.

    keys: Any = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY, "region": REGION}
    store = obstore.store.S3Store(FOLDER_BUCKET, endpoint=url, **keys)
    paths = [f"{FOLDER_BUCKET}/{name}" for name in _SMALL]

    async def gather() -> list[Any]:
        room = asyncio.Semaphore(_IN_FLIGHT)

        async def get(name: str) -> Any:
            async with room:
                return await (await obstore.get_async(store, name)).bytes_async()

        return await asyncio.gather(*map(get, _SMALL))

    s3 = s3fs.S3FileSystem(endpoint_url=url, config_kwargs={"max_pool_connections": _IN_FLIGHT})
    peers = {"gs": ("gcsfs", gcsfs_client(url, _IN_FLIGHT)), "s3": ("s3fs", s3)}
    for scheme, (peer, filesystem) in peers.items():
        contenders: dict[str, Callable[[], Any]] = {
            OURS: lambda scheme=scheme: fs.read_many(f"{scheme}://{path}" for path in paths),
            peer: lambda filesystem=filesystem: list(
                map(filesystem.cat(paths, batch_size=_IN_FLIGHT).get, paths)
            ),
            "obstore": lambda: asyncio.run(gather()),
        }
        job = f"5,000 reads of 4 KB from {scheme}://"
        yield _compare(job, contenders, wanted, {peer: 2, "obstore": 1 / 1.2})


def _in_sequence(file: Any) -> list[bytes]:
    with file:
        return [block[:16] for block in iter(lambda: file.read(1 << 20), b"")]


def _column(filesystem: Any) -> Any:
    with pyarrow.parquet.ParquetFile(
        f"{FOLDER_BUCKET}/table", filesystem=filesystem, pre_buffer=True
    ) as file:
        return file.read(["c3"])["c3"]


def _array(filesystem: Any) -> Any:
    return zarr.open_array(filesystem.get_mapper(f"{FOLDER_BUCKET}/array"), mode="r", zarr_format=3)[:]


def _large_reads(url: str, wanted: dict[str, Any]) -> Iterator[Result]:
    ours, gcsfs, path = bridge.filesystem("gs"), gcsfs_client(url), f"{FOLDER_BUCKET}/large"
    readers = {
        OURS: lambda: _in_sequence(fs.open(f"gs://{path}", "rb")),
        "gcsfs": lambda: _in_sequence(gcsfs.open(path, "rb")),
    }
    yield _compare("Read 268 MB in sequence", readers, wanted["large"], {"gcsfs": 3})
    for job, read, found in [
        ("One column of a 128 MB Parquet file", _column, wanted["column"]),
        ("A zarr array of 128 chunks of 1 MiB", _array, wanted["array"]),
    ]:
        readers = {OURS: partial(read, ours), "gcsfs": partial(read, gcsfs)}
        yield _compare(job, readers, found, {"gcsfs": 1})


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        wanted = _fill(Path(folder))
        with (
            running_nginx(folder, latency=LATENCY, bandwidth=BANDWIDTH) as url,
            gs_pointed_at(url),
            pointed_at(url),
        ):
            yield from _small_reads(url, wanted["small"])
            yield from _large_reads(url, wanted)
