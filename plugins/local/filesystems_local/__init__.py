"""Bare paths and `file://`, on POSIX filesystems."""

from filesystems_local.backend import LocalBackend

__all__ = ["LocalBackend"]
