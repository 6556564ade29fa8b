"""Other ways to keep tensors in a bucket."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import safetensors.numpy

from benchmarks.checkpoints import Library, Tensors

STREAMS = 32
CHUNK_BYTES = 16 << 20


def bucket_and_key(folder: str) -> tuple[str, str]:
    bucket, _, path = folder.partition("://")[2].partition("/")
    return bucket, f"{path}/model.safetensors"


def through_bytes(
    tensors: Tensors, put: Callable[[str, str, bytes], object], get: Callable[[str, str], Any]
) -> Library:
    """A client that moves whole objects, with safetensors as the format."""
    return Library(
        lambda folder: put(*bucket_and_key(folder), safetensors.numpy.save(tensors)),
        lambda folder: _tensors_in(memoryview(get(*bucket_and_key(folder)))),
    )


def _tensors_in(file: memoryview) -> Tensors:
    """Views of a file's float32 tensors. `safetensors.numpy.load` would charge the client for a copy."""
    start = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(bytes(file[8:start]))
    header.pop("__metadata__", None)
    return {
        name: np.ndarray(entry["shape"], np.float32, file, start + entry["data_offsets"][0])
        for name, entry in header.items()
    }


def spans(size: int) -> tuple[list[int], list[int]]:
    starts = list(range(0, size, CHUNK_BYTES))
    return starts, [min(start + CHUNK_BYTES, size) for start in starts]


def in_ranges(size: int, get_range: Callable[[int, int], Any]) -> Any:
    """A whole object, from a client that returns each range in memory of its own."""
    whole = np.empty(size, np.uint8)

    def fetch(start: int, end: int) -> None:
        whole[start:end] = np.frombuffer(get_range(start, end), np.uint8)

    with ThreadPoolExecutor(STREAMS) as pool:
        list(pool.map(fetch, *spans(size)))
    return whole


def fsspec_parallel(tensors: Tensors, filesystem: Any, **upload_options: Any) -> Library:
    def get(bucket: str, key: str) -> Any:
        path = f"{bucket}/{key}"
        return in_ranges(
            filesystem.size(path), lambda start, end: filesystem.cat_file(path, start=start, end=end)
        )

    return through_bytes(
        tensors,
        lambda bucket, key, data: filesystem.pipe_file(f"{bucket}/{key}", data, **upload_options),
        get,
    )


def obstore_library(tensors: Tensors, store: Any) -> Library:
    def get(_: str, key: str) -> Any:
        return in_ranges(
            store.head(key)["size"], lambda start, end: store.get_range(key, start=start, end=end)
        )

    return through_bytes(
        tensors,
        lambda _, key, data: store.put(key, data, chunk_size=CHUNK_BYTES, max_concurrency=STREAMS),
        get,
    )


def fsspec_open(tensors: Tensors, filesystem: Any) -> Library:
    def put(bucket: str, key: str, data: bytes) -> None:
        with filesystem.open(f"{bucket}/{key}", "wb") as file:
            file.write(data)

    def get(bucket: str, key: str) -> Any:
        with filesystem.open(f"{bucket}/{key}", "rb") as file:
            return file.read()

    return through_bytes(tensors, put, get)


def gcsfs_client(url: str, connections: int | None = None) -> Any:
    """Without `connections`, aiohttp allows 100."""
    import aiohttp
    import fsspec.asyn
    import gcsfs

    async def connector() -> Any:
        return aiohttp.TCPConnector(limit=connections)

    session = {"connector": fsspec.asyn.sync(fsspec.asyn.get_loop(), connector)} if connections else {}
    return gcsfs.GCSFileSystem(
        token="anon", endpoint_url=url, use_listings_cache=False, session_kwargs=session
    )


def tensorstore(tensors: Tensors) -> Library:
    import tensorstore as ts

    context = ts.Context({"gcs_request_concurrency": {"limit": 2 * STREAMS}})

    def stores(folder: str) -> dict[str, Any]:
        opening = {
            name: ts.open(
                _zarr_spec(f"{folder}/{name}/", tensor), open=True, assume_metadata=True, context=context
            )
            for name, tensor in tensors.items()
        }
        return {name: future.result() for name, future in opening.items()}

    def save(folder: str) -> None:
        writes = [
            store.write(tensors[name], can_reference_source_data_indefinitely=True)
            for name, store in stores(folder).items()
        ]
        for write in writes:
            write.result()

    def load(folder: str) -> Tensors:
        reads = {name: store.read() for name, store in stores(folder).items()}
        return {name: read.result() for name, read in reads.items()}

    return Library(save, load)


def _zarr_spec(uri: str, tensor: Any) -> dict[str, Any]:
    rows = int(np.ceil(len(tensor) / np.ceil(tensor.nbytes / CHUNK_BYTES)))
    layout = {"shape": tensor.shape, "chunks": [rows, *tensor.shape[1:]], "dtype": "<f4", "compressor": None}
    return {"driver": "zarr", "kvstore": uri, "metadata": layout}
