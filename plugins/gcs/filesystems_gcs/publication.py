"""Making a write happen once, though its reply may be lost."""

import contextlib
import errno
import secrets
from collections.abc import Callable, Iterator

from filesystems.errors import VersionMismatchError, os_error
from filesystems.ops import ABSENT, Expect, TransientError, retry
from filesystems_gcs.api import Api
from filesystems_gcs.objects import Json, Place, generation_of

_WRITE_ID = "tensorferry-write-id"


class Publication:
    """One object's appearance. A random id in its metadata tells our own write from a rival's."""

    def __init__(self, api: Api, place: Place, expect: Expect) -> None:
        self.place = place
        self.match = generation_of(expect) if isinstance(expect, str) else 0 if expect is ABSENT else None
        """The value of `ifGenerationMatch`."""
        self.metadata = {_WRITE_ID: secrets.token_hex(16)}
        self._api = api
        self.in_doubt = False
        """An attempt went unanswered, and may have landed."""

    def resource(self, **more: str) -> Json:
        basics = {"name": self.place.name, "contentType": "application/octet-stream"}
        return {**basics, "metadata": self.metadata, **more}

    def publish(self, send: Callable[[], object]) -> str:
        """Repeat `send`, which returns the new generation, until it is known to have landed or failed."""
        with self.expectation():
            return retry(lambda: self._attempt(send))

    @contextlib.contextmanager
    def expectation(self) -> Iterator[None]:
        """Word a failed precondition as the caller put it."""
        try:
            yield
        except VersionMismatchError:
            if self.match == 0:
                raise os_error(errno.EEXIST) from None
            raise

    def _attempt(self, send: Callable[[], object]) -> str:
        if generation := self._landed():
            return generation
        try:
            return str(send())
        except TransientError:
            self.in_doubt = True
            raise
        except OSError:
            # An earlier attempt may have landed only just now, and be what stands in this one's way.
            if generation := self._landed():
                return generation
            raise

    def _landed(self) -> str | None:
        if self.in_doubt:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                found = self._api.metadata.describe(self.place)
                if (found["metadata"] or {}).get(_WRITE_ID) == self.metadata[_WRITE_ID]:
                    return str(found["generation"])
        return None
