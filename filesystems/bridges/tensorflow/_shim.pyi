from types import ModuleType

def attach(set_status: int, main_thread: int | None, operations: ModuleType, calls: ModuleType, /) -> None:
    """Say, once, where `TF_SetStatus` is and what answers TensorFlow's calls."""

def offer(schemes: list[bytes], /) -> None:
    """Set the schemes that `TF_InitPlugin` registers next."""

def refuse_calls() -> None:
    """Answer every later call with `CANCELLED`, without touching Python."""

def is_idle() -> bool:
    """Whether no call is in Python, or on its way there."""
