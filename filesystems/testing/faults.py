"""A layer that records a backend's calls and makes them fail, for tests."""

import contextlib
import functools
import random
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from filesystems._base.buffers import take
from filesystems._dispatch.registry import registry
from filesystems.errors import TransientError
from filesystems.layers import Layer
from filesystems.ops import Backend
from filesystems.uri import split_scheme

_HANDLE_MAKERS = ("open", "create", "create_parts")
_BACKEND_OPERATIONS = (
    *_HANDLE_MAKERS,
    *("stat", "delete", "list_page", "list_flat_page", "delete_many", "make_folder", "remove_folder"),
    *("copy", "hard_link", "rename", "append", "set_details", "signed_url"),
)
# A reader's `stat` and `close` make no request, so they are not intercepted.
_HANDLE_OPERATIONS = ("read_into", "write", "write_part", "commit", "abort")


@dataclass(frozen=True)
class Call:
    """One call into a backend, or into one of its readers or writers.

    Attributes:
        number: Its position among the intercepted calls, counted from 0.
        operation: The method's name in the ops table.
        path: The path that it concerns.
        arguments: The method's arguments.
    """

    number: int
    operation: str
    path: str
    arguments: tuple[Any, ...]


Hook: TypeAlias = Callable[[Call], object]


@contextlib.contextmanager
def inject_faults(
    scheme: str, *, before: Hook | None = None, after: Hook | None = None, longest_read: int | None = None
) -> Iterator[list[tuple[str, str]]]:
    """Put a layer in front of a scheme's backends and other layers, for the length of a `with` block.

    A hook gets each `Call`, and may raise, sleep, or change the call's buffers.

    Args:
        scheme: The scheme, or any URI that has it.
        before: Runs before each call. Raising here imitates a request that never arrived.
        after: Runs after each successful call. Raising here imitates a lost reply.
        longest_read: Cut every read short at this many bytes.

    Yields:
        A list that receives the `(operation, path)` of each call.

    Example:
        >>> import filesystems as fs
        >>> with inject_faults("memory") as calls:
        ...     _ = fs.write_bytes("memory://faults/a", b"x")
        >>> [operation for operation, _ in calls]
        ['create', 'write', 'commit']
    """
    scheme = split_scheme(scheme)[0] if "/" in scheme else scheme
    interceptor = _Interceptor(before, after, longest_read)
    layer = functools.partial(_FaultLayer, interceptor=interceptor)
    layers = registry.temporary_layers.setdefault(scheme, [])
    layers.append(layer)
    try:
        yield interceptor.log
    finally:
        layers.remove(layer)


def random_faults(seed: int, rate: float) -> Hook:
    """Make a `before` hook that raises `TransientError` at random.

    Args:
        seed: The seed of its random numbers.
        rate: The fraction of calls that fail, from 0 to 1.

    Returns:
        The hook, for `inject_faults`.
    """
    dice = random.Random(seed)

    def hook(call: Call) -> None:
        if dice.random() < rate:
            raise TransientError(f"Injected fault in {call.operation}")

    return hook


class _Interceptor:
    def __init__(self, before: Hook | None, after: Hook | None, longest_read: int | None) -> None:
        self.log: list[tuple[str, str]] = []
        self._before, self._after, self._longest_read = before, after, longest_read
        self._lock = threading.Lock()

    def intercepting(self, operation: str, method: Callable[..., Any], handle_path: str | None = None) -> Any:
        """Wrap `method` in the log and the hooks. `handle_path` is the file of a reader or writer."""

        def intercepted(*arguments: Any) -> Any:
            path = handle_path or (arguments[0][0] if operation == "delete_many" else arguments[0])
            if operation == "read_into" and self._longest_read:
                arguments = arguments[0], take(arguments[1], self._longest_read)
            with self._lock:
                call = Call(len(self.log), operation, path, arguments)
                self.log.append((operation, path))
            if self._before:
                self._before(call)
            result = method(*arguments)
            if self._after:
                self._after(call)
            return _Handle(result, self, path) if operation in _HANDLE_MAKERS else result

        intercepted.__name__ = operation  # For the DEBUG log.
        return intercepted


class _FaultLayer(Layer):
    def __init__(self, inner: Backend, interceptor: _Interceptor) -> None:
        super().__init__(inner)
        for name in _BACKEND_OPERATIONS:
            if method := getattr(self, name):
                setattr(self, name, interceptor.intercepting(name, method))


class _Handle:
    """A reader or writer whose calls are intercepted."""

    def __init__(self, inner: object, interceptor: _Interceptor, path: str) -> None:
        self._inner, self._interceptor, self._path = inner, interceptor, path

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._inner, name)
        return (
            self._interceptor.intercepting(name, method, self._path) if name in _HANDLE_OPERATIONS else method
        )
