"""One signed request, tried once, and what Azure's refusals mean."""

import contextlib
import email.utils
import errno
import re
from collections.abc import Mapping, Sequence
from email.message import Message
from xml.etree import ElementTree

from filesystems import VersionMismatchError, http
from filesystems.ops import Entry, TransientError
from filesystems_azure.blobs import API_VERSION, Blob, entry_of, if_match, not_azure
from filesystems_azure.details import details_in
from filesystems_azure.signin import Request, Signer

_LONGEST_ERROR = 64 << 10


class RefusalError(OSError):
    """A refusal that its status does not explain. `code` is Azure's name for it."""

    code = ""


class Client:
    def __init__(self, signer: Signer, ca_file: str | None) -> None:
        self.signer = signer
        self.pool = http.Pool(ca_file)

    def request(
        self,
        method: str,
        blob: Blob,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Sequence[bytes | memoryview] = (),
    ) -> http.Response:
        """A successful reply, with its body unread."""
        request = _unsigned(method, blob, query or {}, headers or {}, sum(map(len, body)))
        response = self.pool.request(method, self.signer.sign(request), request.headers, body)
        if response.status < 300:
            return response
        with response:
            raise self._refusal(request, response)

    def signed_get(self, blob: Blob, headers: Mapping[str, str]) -> tuple[http.Pool, str, dict[str, str]]:
        request = _unsigned("GET", blob, {}, headers, 0)
        return self.pool, self.signer.sign(request), request.headers

    def call(
        self,
        method: str,
        blob: Blob,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Sequence[bytes | memoryview] = (),
    ) -> Message:
        """The headers of a successful reply."""
        with self.request(method, blob, query, headers, body) as response:
            response.read(_LONGEST_ERROR)
            return response.headers

    def document(
        self, blob: Blob, query: Mapping[str, str], root: str, body: bytes = b""
    ) -> ElementTree.Element:
        method, headers = ("POST", {"content-type": "application/xml"}) if body else ("GET", {})
        with self.request(method, blob, query, headers, [body]) as response:
            content = response.read()
        with contextlib.suppress(ElementTree.ParseError):
            if (found := ElementTree.fromstring(content)).tag == root:
                return found
        raise not_azure()

    def stat(self, blob: Blob, version: str | None = None) -> Entry:
        return describe(200, self.call("HEAD", blob, {}, if_match(version)))

    def _refusal(self, request: Request, response: http.Response) -> OSError:
        status, code, reason = response.status, response.headers["x-ms-error-code"] or "", ""
        with contextlib.suppress(ElementTree.ParseError, TransientError):
            # Not the details that follow, which repeat what was signed.
            error = ElementTree.fromstring(response.read(_LONGEST_ERROR))
            code, reason = code or error.findtext("Code", ""), error.findtext("Message", "")
        code = "InvalidRange" if status == 416 else code
        reason = re.sub(r"(?i)(sig=|Bearer )\S+", r"\1***", reason.partition("\nRequestId")[0]).rstrip(". \n")
        message = f"Azure answered {status} {code}".rstrip() + (f": {reason}" if reason else "")
        message = "".join(filter(str.isprintable, message))
        if code == "BlobNotFound":
            return FileNotFoundError(errno.ENOENT, "No such file or directory")
        if code in ("BlobAlreadyExists", "PathAlreadyExists") and "if-none-match" in request.headers:
            return VersionMismatchError("The file exists")
        if code == "Crc64Mismatch" or (status == 401 and self.signer.renew(request)):
            return TransientError(message)
        if status in (401, 403) or code == "PublicAccessNotPermitted":
            return http.status_error(403, f"{message}. {self.signer.advice}")
        # The status of these two misleads: a lease is no failed condition, and a copy has another way to go.
        if status in (400, 409, 416) or code.startswith(("Lease", "CannotVerifyCopySource")):
            refusal = RefusalError(errno.EINVAL if status == 400 else errno.EIO, message)
            refusal.code = code
            return refusal
        return http.status_error(status, message)


def _unsigned(
    method: str, blob: Blob, query: Mapping[str, str], headers: Mapping[str, str], size: int
) -> Request:
    sent = {"x-ms-version": API_VERSION, "x-ms-date": email.utils.formatdate(usegmt=True)}
    if size:  # A length of zero is signed as no length.
        sent["content-length"] = str(size)
    return Request(method, blob, {**query}, {**sent, **headers})


def describe(status: int, headers: Message) -> Entry:
    sent = http.content_range(status, headers)
    if sent is None:
        raise not_azure()
    details = details_in(headers.items())
    return entry_of(sent.size, headers, details.metadata, details)
