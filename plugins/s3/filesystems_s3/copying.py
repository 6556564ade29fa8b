"""Copies that never leave the store."""

import functools

from filesystems import UnsupportedError
from filesystems.ops import ANY, Expect, TransientError, WriteOptions, clean_up, parallel_map, retry
from filesystems_s3.client import Client
from filesystems_s3.objects import Reply, address, etag_of, version_of
from filesystems_s3.writer import Multipart

# Far below the 5 GB that one request may copy: parts run in parallel, and must answer before the time-out.
PART_SIZE = 256 << 20
_MOST_PARTS = 10_000
_KEPT_HEADERS = (
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Metadata",
)


def copy(client: Client, source: str, version: str | None, target: str, options: WriteOptions) -> str:
    if source == target or options.size == 0:
        raise UnsupportedError("S3 copies no object onto itself, and no part of an empty one")
    etag = None if version is None else etag_of(version)
    # Some stores ignore a condition on a plain copy. All that have conditions honour them on a completion.
    if options.expect is ANY and options.size is not None and options.size <= PART_SIZE:
        return _copy_whole(client, source, etag, target)
    original = client.head(source, **{"IfMatch": etag} if etag else {})
    if not original["ContentLength"]:
        raise UnsupportedError("S3 copies no part of an empty object")
    return _copy_in_parts(client, source, original, target, options.expect)


def _copy_whole(client: Client, source: str, etag: str | None, target: str) -> str:
    pinned = {"CopySourceIfMatch": etag} if etag else {}
    reply = client.call("copy_object", **address(target), CopySource=address(source), **pinned)
    if "ETag" not in reply.get("CopyObjectResult", {}):
        raise TransientError("The store's reply was cut short")
    return version_of(reply["CopyObjectResult"])


def _copy_in_parts(client: Client, source: str, original: Reply, target: str, expect: Expect) -> str:
    size = original["ContentLength"]
    step = max(PART_SIZE, -(-size // _MOST_PARTS))
    starts = range(0, size, step)
    headers = {name: original[name] for name in _KEPT_HEADERS if name in original}
    upload = Multipart(client, target, expect, headers)  # Not CHECKED: MinIO cannot checksum a copied part.

    def copy_part(index: int) -> None:
        origin = {"CopySource": address(source), "CopySourceIfMatch": original["ETag"]}
        if len(starts) > 1:  # S3 refuses a range of an object under 5 MB.
            origin["CopySourceRange"] = f"bytes={starts[index]}-{min(starts[index] + step, size) - 1}"
        retry(functools.partial(upload.copy_part, index, **origin))

    try:
        parallel_map(copy_part, range(len(starts)))
        return retry(upload.commit)
    except BaseException:
        clean_up(upload.abort, f"the aborted copy to {'s3://' + target!r}")
        raise
