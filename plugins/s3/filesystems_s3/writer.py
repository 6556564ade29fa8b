"""Publishing an object, whole or in parts, exactly once however many replies are lost."""

import contextlib
import uuid
from collections.abc import Sequence
from typing import Any

from filesystems import DataLossError, UnavailableError, VersionMismatchError
from filesystems.ops import ABSENT, Expect, TransientError, crc32c_concat
from filesystems_s3.body import Body
from filesystems_s3.client import Client
from filesystems_s3.errors import ChecksumError, ConflictError, UploadGoneError
from filesystems_s3.objects import Reply, address, encode_crc, etag_of, version_of

WRITE_ID = "tensorferry-write-id"
CHECKED = {"ChecksumAlgorithm": "CRC32C", "ChecksumType": "FULL_OBJECT"}


class Publication:
    """The request that makes an object visible, and the id that tells our object from a rival's."""

    def __init__(self, client: Client, path: str, expect: Expect) -> None:
        self.metadata = {WRITE_ID: uuid.uuid4().hex}
        self._client = client
        self._path = path
        self._expect = expect
        self._in_doubt = False

    def send(self, operation: str, **parameters: Any) -> str:
        """Make the request under the write's condition, and return the new version."""
        try:
            reply = self._client.call(operation, **parameters, **self._condition())
            if "ETag" not in reply:
                raise TransientError("The store's reply was cut short")
        except TransientError:
            self._in_doubt = True
            raise
        except (VersionMismatchError, FileNotFoundError, UploadGoneError) as error:
            # An earlier attempt may have landed, and be the very thing that this one ran into.
            if self._in_doubt and (version := self._own_version()):
                return version
            raise self._reworded(error) from None
        return version_of(reply)

    def settle_conflict(self) -> str:
        """After a conflict that cannot be retried: our version if it is ours after all, or else the cause."""
        current = self._current()
        if version := self._own_version(current):
            return version
        found = version_of(current) if current else ABSENT
        if self._condition() and found != self._expect:
            raise self._reworded(VersionMismatchError("The file is not the version that was expected"))
        raise UnavailableError("Another request changed the key during the upload: write the file again")

    def _condition(self) -> dict[str, str]:
        if isinstance(self._expect, str):
            return {"IfMatch": etag_of(self._expect)}
        return {"IfNoneMatch": "*"} if self._expect is ABSENT else {}

    def _current(self) -> Reply:
        try:
            return self._client.head(self._path)
        except FileNotFoundError:
            return {}

    def _own_version(self, current: Reply | None = None) -> str | None:
        current = self._current() if current is None else current
        metadata = {name.lower(): value for name, value in current.get("Metadata", {}).items()}
        return version_of(current) if metadata.get(WRITE_ID) == self.metadata[WRITE_ID] else None

    def _reworded(self, error: OSError) -> OSError:
        if self._expect is ABSENT and isinstance(error, VersionMismatchError):
            return FileExistsError("The object exists")
        if isinstance(self._expect, str) and isinstance(error, FileNotFoundError):
            return VersionMismatchError("The version that was expected is gone")
        return error


class ObjectWriter:
    """A small object, sent by its commit."""

    def __init__(self, client: Client, path: str, expect: Expect) -> None:
        self._address = address(path)
        self._publication = Publication(client, path, expect)
        self._buffers: list[memoryview] = []

    def write(self, buffers: Sequence[memoryview]) -> None:
        self._buffers += buffers

    def commit(self) -> str:
        body = Body(self._buffers)
        version = self._publication.send(
            "put_object",
            **self._address,
            Body=body,
            ContentLength=len(body),
            ChecksumAlgorithm="CRC32C",
            ChecksumCRC32C=encode_crc(body.crc32c()),
            Metadata=self._publication.metadata,
        )
        self._buffers = []
        return version

    def abort(self) -> None:
        self._buffers = []


class Multipart:
    """An object made of parts. With the `CHECKED` headers the store checks each, and again the whole."""

    def __init__(self, client: Client, path: str, expect: Expect, headers: Reply) -> None:
        self._client = client
        self._publication = Publication(client, path, expect)
        self._parts: dict[int, Reply] = {}
        self._crcs: dict[int, tuple[int, int]] = {}
        started = client.call(
            "create_multipart_upload",
            **address(path),
            **headers | {"Metadata": headers.get("Metadata", {}) | self._publication.metadata},
        )
        self._upload = {**address(path), "UploadId": started["UploadId"]}

    def write_part(self, index: int, offset: int, buffers: Sequence[memoryview]) -> None:
        body = Body(buffers)
        crc = body.crc32c()
        checksum = {"ChecksumCRC32C": encode_crc(crc)}
        reply = self._client.call(
            "upload_part",
            **self._upload,
            PartNumber=index + 1,
            Body=body,
            ContentLength=len(body),
            **checksum,
        )
        self._keep(index, reply | checksum)
        self._crcs[index] = crc, len(body)

    def copy_part(self, index: int, **source: Any) -> None:
        reply = self._client.call("upload_part_copy", **self._upload, PartNumber=index + 1, **source)
        self._keep(index, reply.get("CopyPartResult", {}))

    def commit(self) -> str:
        if not self._parts:
            self.write_part(0, 0, [])
        parts = [part for _, part in sorted(self._parts.items())]
        try:
            return self._publication.send(
                "complete_multipart_upload", **self._upload, MultipartUpload={"Parts": parts}, **self._whole()
            )
        except ChecksumError:
            raise DataLossError("The parts that the store joined do not match the CRC32C sent") from None
        except ConflictError:  # S3 would need every part again, and their buffers are gone.
            return self._publication.settle_conflict()

    def abort(self) -> None:
        with contextlib.suppress(UploadGoneError, FileNotFoundError):
            self._client.call("abort_multipart_upload", **self._upload)

    def _keep(self, index: int, reply: Reply) -> None:
        if "ETag" not in reply:
            raise TransientError("The store's reply was cut short")
        kept = {name: reply[name] for name in ("ETag", "ChecksumCRC32C") if reply.get(name)}
        self._parts[index] = {"PartNumber": index + 1, **kept}

    def _whole(self) -> Reply:
        """What the joined object must be, if its bytes passed through here."""
        if not self._crcs:
            return {}
        pieces = [piece for _, piece in sorted(self._crcs.items())]
        return {
            "ChecksumType": "FULL_OBJECT",
            "ChecksumCRC32C": encode_crc(crc32c_concat(pieces)),
            "MpuObjectSize": sum(length for _, length in pieces),
        }
