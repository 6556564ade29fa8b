"""Signed requests to one endpoint, whose refusals become errors."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from email.message import Message
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from filesystems.http import Pool, Response
from filesystems.ops import TransientError, delaying_forks
from filesystems_gcs.objects import Json, Place
from filesystems_gcs.refusals import refusal
from filesystems_gcs.signin import Identity
from filesystems_gcs.storing import Storing

if TYPE_CHECKING:
    from filesystems_gcs.metadata import Metadata

JSON_TYPE = {"Content-Type": "application/json; charset=UTF-8"}
_LONGEST_REFUSAL = 64 << 10


def parse_endpoint(endpoint: str) -> SplitResult:
    """A URL, or a bare `host:port` for plain HTTP as `STORAGE_EMULATOR_HOST` often holds."""
    url = urlsplit(endpoint.strip() if "://" in endpoint else f"http://{endpoint.strip()}")
    well_formed = re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d{1,5})?", url.netloc) and not url.query
    if url.scheme not in ("http", "https") or not well_formed:
        raise ValueError("A GCS endpoint is a URL such as https://host or http://127.0.0.1:9023")
    return url._replace(path=url.path.rstrip("/").removesuffix("/storage/v1"))


class Api:
    def __init__(
        self, endpoint: SplitResult, pool: Pool, identity: Identity, payer: str | None, storing: Storing
    ) -> None:
        self.endpoint = endpoint
        self._origin = f"{endpoint.scheme}://{endpoint.netloc}"
        self.pool = pool
        self.payer = payer
        self.storing = storing
        self.deletes_parts: dict[str, bool] = {}
        """Whether parts can be deleted, for each bucket where that was tried."""
        self.compose_consumes = False
        """Whether `deleteSourceObjects` has been seen to work."""
        self.identity = identity
        self._metadata: Metadata | None = None

    @property
    def metadata(self) -> "Metadata":
        """Made on first use: the official client is slow to import, and moving bytes does not need it."""
        if self._metadata is None:
            with delaying_forks():
                from filesystems_gcs.metadata import Metadata

                self._metadata = Metadata(self.endpoint.geturl(), self.payer, self._fetch)
        return self._metadata

    def target(self, path: str, **query: object) -> str:
        given = {
            key: value for key, value in {**query, "userProject": self.payer}.items() if value is not None
        }
        return f"{self.endpoint.path}{path}?{urlencode(given, quote_via=quote)}"

    def upload_target(self, place: Place, kind: str, match: int | None) -> str:
        query = {"name": place.name, "ifGenerationMatch": match, "kmsKeyName": self.storing.kms_key}
        return self.target(place.upload_url, uploadType=kind, **query)

    def signed(self, target: str, headers: Mapping[str, str]) -> tuple[Pool, str, dict[str, str]]:
        return self.pool, self._origin + target, {**headers, **self.identity.headers()}

    def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str] | None = None,
        body: Sequence[bytes | memoryview] = (),
        *,
        tolerate: int | None = None,
        see_through: bool = False,
        undo: Callable[[], object] | None = None,
    ) -> Response:
        """The response, if its status is a success or the one to `tolerate`."""
        signature = self.identity.headers()
        url, sent = self._origin + target, {**(headers or {}), **signature}
        response = self.pool.request(method, url, sent, body, see_through=see_through, undo=undo)
        status = response.status
        if status != 401:
            self.identity.accepted()
        if status < 300 or status == tolerate:
            return response
        with response:
            explanation = response.read(_LONGEST_REFUSAL)
        error = refusal(status, explanation, anonymous=not signature)
        if isinstance(error, PermissionError) and self.identity.can_do_better(signature, status):
            raise TransientError(f"The credentials need renewing: {error.strerror}")
        raise error

    def _fetch(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, Message, bytes]:
        with self.request(method, target, headers, [body]) as response:
            return response.status, response.headers, response.read()

    def read_json(self, response: Response) -> Json:
        try:
            return dict(json.loads(response.read() or b"{}"))
        except (ValueError, TypeError):
            raise TransientError(f"{self.endpoint.netloc} did not answer as Cloud Storage does") from None

    def call(self, *arguments: Any, **options: Any) -> Json:
        """`request`, for a reply in JSON."""
        with self.request(*arguments, **options) as response:
            return self.read_json(response)
