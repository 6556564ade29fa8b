"""What each of the service's refusals means to a caller."""

import errno
import json
import re

from filesystems.errors import DataLossError, UnsupportedError, VersionMismatchError
from filesystems.ops import TransientError

SIGN_IN = (
    "No credentials were sent. Sign in with `gcloud auth application-default login`, "
    "set GOOGLE_APPLICATION_CREDENTIALS, or give the option `credentials`"
)
_CODES = {400: errno.EINVAL, 401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


def refusal(status: int, body: bytes, *, anonymous: bool = False) -> OSError:
    message = f"{_explanation(body)} (HTTP {status})".lstrip()
    if status in (405, 501):
        return UnsupportedError(message)
    if status in (408, 429) or status >= 500:
        return TransientError(message)
    if status == 412:
        return VersionMismatchError("The object is not the expected version")
    if status == 400 and re.search(r"(?i)provided crc32c.*match", message):
        return DataLossError(f"The upload was damaged on its way: {message}")
    if status == 400 and "requester pays" in message.lower():
        return OSError(errno.EACCES, f"{message}. Set the options `requester_pays` and `project`")
    if status in (401, 403) and anonymous:
        message = f"{message}. {SIGN_IN}"
    return OSError(_CODES.get(status, errno.EIO), message)


def _explanation(body: bytes) -> str:
    """The server's own words, on one printable line, without the secret of an upload session."""
    text = body.decode(errors="replace")
    try:
        text = str(json.loads(text)["error"]["message"])
    except (ValueError, KeyError, TypeError):
        text = re.sub(r"<[^>]*>", " ", text)
    line = " ".join(re.sub(r"upload_id=[^\s&]+", "upload_id=...", text).split())
    return "".join(filter(str.isprintable, line))[:500].rstrip(".")
