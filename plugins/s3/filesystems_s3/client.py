"""One request to S3 built and signed by boto3, and tried once: repeating is the framework's job."""

import re
import threading
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config

from filesystems import UnsupportedError
from filesystems.http import Response
from filesystems.ops import delaying_forks
from filesystems_s3.errors import FAILURES, translate
from filesystems_s3.objects import Reply, address
from filesystems_s3.quirks import Quirks
from filesystems_s3.shortcut import SignedGet
from filesystems_s3.signin import report_outages
from filesystems_s3.signing import UrlSigner
from filesystems_s3.transport import Transport

_STARTS_AN_OBJECT = ("put_object", "copy_object", "create_multipart_upload")
_ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")
_WITH_KMS = ("aws:kms", "aws:kms:dsse")


def storing_parameters(
    encryption: str | None, kms_key: str | None, storage_class: str | None
) -> dict[str, str]:
    """What every request that starts an object must carry."""
    for name, value in [("encryption", encryption), ("kms_key", kms_key), ("storage_class", storage_class)]:
        # An empty value, as from an unset variable, must not quietly mean the bucket's default.
        if value is not None and not (isinstance(value, str) and re.fullmatch("[!-~]+", value)):
            raise ValueError(f"`{name}` must be ASCII text with no spaces; got {value!r}")
    if encryption not in (None, "AES256", *_WITH_KMS):
        raise ValueError(f"`encryption` must be 'AES256', 'aws:kms' or 'aws:kms:dsse'; got {encryption!r}")
    if kms_key and encryption == "AES256":
        raise ValueError("`encryption` 'AES256' uses S3's own keys: leave out either it or `kms_key`")
    parameters = {
        "ServerSideEncryption": encryption or (kms_key and "aws:kms"),
        "SSEKMSKeyId": kms_key,
        "StorageClass": storage_class and storage_class.upper(),
    }
    return {name: value for name, value in parameters.items() if value}


class Client:
    def __init__(
        self,
        session: dict[str, str | None],
        endpoint: str | None,
        storing: dict[str, str],
        *,
        anonymous: bool,
        requester_pays: bool,
    ) -> None:
        self.quirks = Quirks()
        self._storing = storing
        self._session = session
        self._endpoint = endpoint
        self._anonymous = anonymous
        self._payer = {"RequestPayer": "requester"} if requester_pays else {}
        self._boto: Any = None
        self._transport: Transport | None = None
        self._unsigned = False
        self._lock = threading.Lock()

    def call(self, operation: str, **parameters: Any) -> Reply:
        if "Bucket" in parameters:
            parameters |= self._payer
        if operation in _STARTS_AN_OBJECT:
            # A request that says how its object is encrypted must not get the key of another way.
            own = _ENCRYPTION if "ServerSideEncryption" in parameters else ()
            parameters = {
                name: value for name, value in self._storing.items() if name not in own
            } | parameters
        try:
            reply: Reply = getattr(self._connected(), operation)(**parameters)
        except FAILURES as failure:
            raise self._translated(failure) from None
        return reply

    def head(self, path: str, **parameters: Any) -> Reply:
        return self.call("head_object", **address(path), **parameters)

    def download(self, **parameters: str) -> Response:
        """The reply to `get_object`, with its body unread."""
        try:
            return self._connected_transport().download(parameters | self._payer)
        except FAILURES as failure:
            raise self._translated(failure) from None

    def signed_get(self, **parameters: str) -> SignedGet | None:
        """The request of `get_object`, unless botocore must make it."""
        try:
            return self._connected_transport().signed_get(parameters | self._payer)
        except FAILURES as failure:
            raise self._translated(failure) from None

    def signed_url(self, path: str, method: str, seconds: int) -> str:
        if method == "PUT" and self._storing:
            raise UnsupportedError(
                "An upload by signed URL would ignore the options `encryption`, `kms_key` and `storage_class`"
            )
        try:
            self._connected()
            if self._unsigned:
                raise UnsupportedError("Signing a URL needs credentials, and access to S3 is anonymous")
            return self._url_signer.url(path, method, seconds)
        except FAILURES as failure:
            raise translate(failure, anonymous=False) from None

    def close(self) -> None:
        if self._transport is not None:
            self._transport.pool.close()

    def _translated(self, failure: Exception) -> OSError:
        error = translate(failure, anonymous=self._unsigned)
        if isinstance(error, PermissionError) and self._unsigned and not self._anonymous:
            self._boto = None  # The next call searches again: the user may have signed in by then.
        return error

    def _connected_transport(self) -> Transport:
        self._connected()
        assert self._transport is not None
        return self._transport

    def _connected(self) -> Any:
        with self._lock:
            boto = self._boto = self._boto or self._connect()
            return boto

    @delaying_forks()
    def _connect(self) -> Any:
        core = botocore.session.get_session()
        session = boto3.Session(**self._session, botocore_session=core)
        report_outages(core)
        credentials = None if self._anonymous else session.get_credentials()
        self._unsigned = credentials is None
        config = Config(
            signature_version=UNSIGNED if self._unsigned else None,
            retries={"total_max_attempts": 1},
            # Each body goes with our CRC32C in a signed header, so botocore need not hash it again.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"payload_signing_enabled": False},
        )
        client = session.client("s3", endpoint_url=self._endpoint, config=config)
        self.close()
        self._transport = Transport(client, credentials, core.get_config_variable("ca_bundle"))
        self._url_signer = UrlSigner(session, client, self._endpoint, requester_pays=bool(self._payer))
        return client
