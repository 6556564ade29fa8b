"""One request to S3 through boto3, tried once: repeating is the framework's job."""

import threading
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config

from filesystems.ops import settings
from filesystems_s3.errors import FAILURES, translate
from filesystems_s3.objects import Reply, address

_SMALLEST_WORTH_ASKING = 1 << 20


class Client:
    def __init__(
        self, session: dict[str, str | None], endpoint: str | None, *, anonymous: bool, requester_pays: bool
    ) -> None:
        self._session = session
        self._endpoint = endpoint
        self._anonymous = anonymous
        self._payer = {"RequestPayer": "requester"} if requester_pays else {}
        self._boto: Any = None
        self._limits: tuple[float, int] | None = None
        self._unsigned = False
        self._lock = threading.Lock()

    def call(self, operation: str, **parameters: Any) -> Reply:
        if "Bucket" in parameters:
            parameters |= self._payer
        try:
            reply: Reply = getattr(self._connected(), operation)(**parameters)
        except FAILURES as failure:
            error = translate(failure, anonymous=self._unsigned)
            if isinstance(error, PermissionError) and self._unsigned and not self._anonymous:
                self._limits = None  # The next call searches again: the user may have signed in by then.
            raise error from None
        return reply

    def head(self, path: str, **parameters: Any) -> Reply:
        return self.call("head_object", **address(path), ChecksumMode="ENABLED", **parameters)

    def close(self) -> None:
        if self._boto is not None:
            self._boto.close()

    def _connected(self) -> Any:
        current = settings()
        with self._lock:
            if self._limits != (current.timeout, current.threads):
                self._boto = self._connect(current.timeout, current.threads)
                self._limits = current.timeout, current.threads
            return self._boto

    def _connect(self, timeout: float, threads: int) -> Any:
        session = boto3.Session(**self._session)
        self._unsigned = self._anonymous or session.get_credentials() is None
        config = Config(
            signature_version=UNSIGNED if self._unsigned else None,
            retries={"total_max_attempts": 1},
            connect_timeout=timeout,
            read_timeout=timeout,
            max_pool_connections=2 * threads,  # The caller's own threads make requests too.
            # Each body goes with our CRC32C in a signed header, so botocore need not hash it again.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"payload_signing_enabled": False},
        )
        client = session.client("s3", endpoint_url=self._endpoint, config=config)
        client.meta.events.register("before-sign.s3", _send_small_bodies_unasked)
        return client


def _send_small_bodies_unasked(request: Any, **_: object) -> None:
    """`Expect: 100-continue` costs a round trip, which is more than a refused small body does."""
    if "Expect" in request.headers and int(request.headers["Content-Length"]) < _SMALLEST_WORTH_ASKING:
        del request.headers["Expect"]
