"""The processes of a job, exchanging small JSON values.

In each round every process posts a value. Process 0 waits for them all, then posts whether all arrived, and
the others wait for that. Processes send heartbeats while they work or wait, so only a silent one times out.
"""

import contextlib
import hashlib
import json
import math
import os
import secrets
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tensorferry.checkpoint.distributed.stores import Store, current_store

TIMEOUT_VARIABLE = "TENSORFERRY_GROUP_TIMEOUT"
_DEFAULT_TIMEOUT = 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_LONGEST_BEAT = 1.0
_ALL_PRESENT = b"ok"


class PeerError(RuntimeError):
    """Another process failed, and every process knows it."""


def current_group(topic: str = "", *, timeout: float | None = None) -> "Group":
    """A new conversation among the job's processes, which costs nothing until it is used.

    Every process must make one with the same `topic`, and make the same calls on it, from one thread at a
    time. Conversations that may overlap in time need different topics.
    """
    return Group(current_store(), topic, timeout)


class Group:
    def __init__(self, store: Store | None, topic: str, timeout: float | None = None) -> None:
        self.rank, self.size = (store.rank, store.size) if store else (0, 1)
        self._rounds = _Rounds(store, topic, timeout or configured_timeout()) if store else None

    def all_gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank.

        `TimeoutError` if a process stays silent, and `ConnectionError` if the store is gone. Either ends the
        conversation.
        """
        return self.share(lambda: value)

    def share(self, work: Callable[[], Any]) -> list[Any]:
        """`all_gather(work())`, however long `work` takes. If it raises, the others raise `PeerError`."""
        if self._rounds is None:
            return [json.loads(json.dumps(work()))]
        self._rounds.join()
        try:
            with self._rounds.beating():
                message = _encode({"value": work()})
        except Exception as error:
            with contextlib.suppress(TimeoutError, ConnectionError):
                self._rounds.exchange(_encode({"error": f"{type(error).__name__}: {error}"}))
            raise
        replies = [json.loads(zlib.decompress(each)) for each in self._rounds.exchange(message)]
        for rank, reply in enumerate(replies):
            if "error" in reply:
                raise PeerError(f"Process {rank} failed with {reply['error']}")
        return [reply["value"] for reply in replies]


class _Rounds:
    def __init__(self, store: Store, topic: str, timeout: float) -> None:
        self._store = store
        self._topic = topic
        self._timeout = timeout
        self._beat_seconds = min(timeout / 5, _LONGEST_BEAT)
        self._lobby = "tensorferry/1/" + hashlib.sha256(topic.encode(errors="replace")).hexdigest()[:32]
        self._others = range(1, store.size)
        self._session = ""
        self._round = 0
        self._broken = False
        self._silent: list[int] = []

    def join(self) -> None:
        """Agree on a new key prefix, since the store may still hold keys from before the job restarted."""
        if self._broken:
            raise ConnectionError(f"The processes fell out of step earlier{self._about()}; restart them all")
        if not self._session:
            with self._breaking():
                if self._store.rank == 0:
                    self._host()
                else:
                    self._attend()

    def exchange(self, message: bytes) -> list[bytes]:
        with self._breaking():
            self._store.put(self._key("value", self._store.rank), message)
            messages = self._lead() if self._store.rank == 0 else self._follow()
        self._round += 1
        return messages

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            with contextlib.suppress(ConnectionError):  # The next exchange reports it.
                while not stop.wait(self._beat_seconds):
                    self._beat()

        thread = threading.Thread(target=beat, name="tensorferry-heartbeat", daemon=True)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(RuntimeError):  # An interpreter that is exiting may start no thread.
                thread.start()
                stack.callback(thread.join)
                stack.callback(stop.set)
            yield

    def _host(self) -> None:
        self._session = f"tensorferry/1/{secrets.token_hex(16)}"

        def admit(rank: int) -> bytes | None:
            joined = self._store.peek(self._pulse(rank))
            if not joined and (ticket := self._store.peek(f"{self._lobby}/hello/{rank}")):
                self._store.put(f"{self._lobby}/welcome/{rank}", ticket + self._session.encode())
            return joined

        with self._announcing():
            self._wait(self._others, admit)

    def _attend(self) -> None:
        ticket = secrets.token_bytes(16)
        self._store.put(f"{self._lobby}/hello/{self._store.rank}", ticket)

        def invitation(_: int) -> bytes | None:
            reply = self._store.peek(f"{self._lobby}/welcome/{self._store.rank}")
            return reply.removeprefix(ticket) if reply and reply.startswith(ticket) else None

        self._session = self._wait([0], invitation)[0].decode()
        self._beat()

    def _lead(self) -> list[bytes]:
        with self._announcing():
            messages = self._wait_for("value", range(self._store.size))
        self._store.put(self._key("verdict", 0), _ALL_PRESENT)
        # The store may live in this process, which must not exit while the others still read.
        with contextlib.suppress(TimeoutError):
            self._wait_for("read", self._others)
            for kind, ranks in {
                "value": range(self._store.size),
                "read": self._others,
                "verdict": [0],
            }.items():
                for rank in ranks:
                    self._store.delete(self._key(kind, rank))
        return messages

    def _follow(self) -> list[bytes]:
        (verdict,) = self._wait_for("verdict", [0])
        if verdict != _ALL_PRESENT:
            self._acknowledge()
            raise TimeoutError(verdict.decode())
        messages = self._wait_for("value", range(self._store.size))
        self._acknowledge()
        return messages

    def _acknowledge(self) -> None:
        self._store.put(self._key("read", self._store.rank), b"1")

    def _wait_for(self, kind: str, ranks: Iterable[int]) -> list[bytes]:
        return self._wait(ranks, lambda rank: self._store.peek(self._key(kind, rank)))

    def _wait(self, ranks: Iterable[int], look: Callable[[int], bytes | None]) -> list[bytes]:
        """Poll `look` until it finds a value for each rank. Time out if a rank's heartbeat stops."""
        found: dict[int, bytes] = {}
        checked = time.monotonic()
        heard: dict[int, tuple[bytes | None, float]] = dict.fromkeys(ranks, (None, checked))
        pause = _FIRST_PAUSE
        while True:
            found |= {rank: value for rank in heard if rank not in found and (value := look(rank))}
            if not (awaited := [rank for rank in heard if rank not in found]):
                return [found[rank] for rank in heard]
            if (now := time.monotonic()) - checked >= self._beat_seconds:
                checked = now
                if self._session:
                    self._beat()
                    for rank in awaited:
                        if (pulse := self._store.peek(self._pulse(rank))) != heard[rank][0]:
                            heard[rank] = pulse, now
                if silent := [rank for rank in awaited if now - heard[rank][1] > self._timeout]:
                    self._silent = silent
                    raise TimeoutError(
                        f"Process {', '.join(map(str, silent))} of {self._store.size} gave no sign for "
                        f"{self._timeout:g} s{self._about()}: it has died, or did not make the same call"
                    )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextlib.contextmanager
    def _announcing(self) -> Iterator[None]:
        """On a timeout, tell the others which process is missing, so that they need not time out too."""
        try:
            yield
        except TimeoutError as error:
            self._store.put(self._key("verdict", 0), str(error).encode())
            with contextlib.suppress(TimeoutError):
                self._wait_for("read", [rank for rank in self._others if rank not in self._silent])
            raise

    @contextlib.contextmanager
    def _breaking(self) -> Iterator[None]:
        self._broken = True
        yield
        self._broken = False

    def _beat(self) -> None:
        self._store.put(self._pulse(self._store.rank), secrets.token_bytes(8))

    def _pulse(self, rank: int) -> str:
        return f"{self._session}/pulse/{rank}"

    def _key(self, kind: str, rank: int) -> str:
        return f"{self._session}/{self._round}/{kind}/{rank}"

    def _about(self) -> str:
        return f" (in {self._topic!r})" if self._topic else ""


def _encode(message: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(message, separators=(",", ":")).encode(), 1)


def configured_timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE)
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or _DEFAULT_TIMEOUT)) < math.inf:
            return seconds
    raise ValueError(f"{TIMEOUT_VARIABLE} must be a positive number of seconds, not {text!r}")
