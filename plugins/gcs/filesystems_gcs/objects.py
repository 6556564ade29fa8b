"""How the service names and describes objects."""

import base64
import errno
import re
from datetime import datetime
from typing import Any, NamedTuple, Self, TypeAlias
from urllib.parse import quote

from filesystems.errors import VersionMismatchError, os_error
from filesystems.http import WRITE_ID
from filesystems.ops import Details, Entry

Json: TypeAlias = dict[str, Any]

# At the bucket's root, so that one lifecycle rule can clear what killed processes leave.
PARTS_FOLDER = ".tensorferry-parts/"
# What a copy keeps, each with its name in `Details` and in the official client.
COPIED_PROPERTIES = {
    "cacheControl": "cache_control",
    "contentDisposition": "content_disposition",
    "contentEncoding": "content_encoding",
    "contentLanguage": "content_language",
    "contentType": "content_type",
    "metadata": "metadata",
}
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_BREAK = re.compile("[\r\n]")
_PLAIN_TYPE = "application/octet-stream"
_MOST_METADATA_BYTES = 8000  # Of 8 KiB, the rest is for the write id.


class Place(NamedTuple):
    bucket: str
    name: str

    @classmethod
    def of(cls, path: str) -> Self:
        """A bucket, and any name or prefix in it."""
        bucket, _, name = path.partition("/")
        if not _BUCKET.fullmatch(bucket):
            raise OSError(
                errno.EINVAL, "gs:// must be followed by a bucket name: letters, digits, -, _ and ."
            )
        if _SURROGATE.search(name):
            raise OSError(errno.EINVAL, "An object's name must be valid Unicode")
        return cls(bucket, name)

    @classmethod
    def of_object(cls, path: str, *, new: bool = False) -> Self:
        """An object. A name that none can have is missing, or for a `new` one, invalid."""
        place = cls.of(path)
        if not place.name:
            raise os_error(errno.EISDIR)
        if not place.is_legal:
            rule = "An object's name has at most 1,024 bytes, holds no line break, and is not . or .."
            raise OSError(errno.EINVAL if new else errno.ENOENT, rule)
        return place

    @property
    def is_legal(self) -> bool:
        return self.name not in ("", ".", "..") and self.is_legal_prefix

    @property
    def is_legal_prefix(self) -> bool:
        return len(self.name.encode()) <= 1024 and not _LINE_BREAK.search(self.name)

    @property
    def url(self) -> str:
        return f"/storage/v1/b/{self.bucket}/o/{quote(self.name, safe='')}"

    @property
    def upload_url(self) -> str:
        return f"/upload/storage/v1/b/{self.bucket}/o"


def encode_crc(crc: int) -> str:
    return base64.b64encode(crc.to_bytes(4)).decode()


def decode_crc(text: str | None) -> int | None:
    return int.from_bytes(base64.b64decode(text)) if text else None


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


def generation_of(version: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,18}", version):
        raise VersionMismatchError(f"{version!r} is not the version of any object")
    return int(version)


def entry_of(resource: Json) -> Entry:
    return Entry(
        size=int(resource.get("size") or 0),  # Some servers leave a zero out.
        mtime_ns=nanoseconds(datetime.fromisoformat(resource["updated"])),
        version=str(resource["generation"]),
        is_dir=resource["name"].endswith("/"),
        crc32c=decode_crc(resource.get("crc32c")),
        details=details_of(resource),
    )


def details_of(resource: Json) -> Details:
    fields = {name: resource[key] for key, name in COPIED_PROPERTIES.items() if resource.get(key)}
    fields["metadata"] = {
        name: value for name, value in fields.get("metadata", {}).items() if name != WRITE_ID
    }
    return Details(**fields)


def check_fit(details: Details) -> None:
    size = sum(len((name + value).encode()) for name, value in details.metadata.items())
    if size > _MOST_METADATA_BYTES:
        raise ValueError(f"Cloud Storage has room for {_MOST_METADATA_BYTES} bytes of metadata; got {size}")


def properties_of(details: Details) -> Json:
    """Each of `COPIED_PROPERTIES`, with `None` where it is unset."""
    properties = {key: getattr(details, name) for key, name in COPIED_PROPERTIES.items()}
    return properties | {"contentType": details.content_type or _PLAIN_TYPE}
