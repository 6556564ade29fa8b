"""A small, strict Cloud Storage server on loopback, for tests, demos and benchmarks."""

from filesystems_gcs.emulator.server import Emulator
from filesystems_gcs.emulator.store import Bucket

__all__ = ["Bucket", "Emulator"]
