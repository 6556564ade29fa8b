"""One file API for disks, buckets and any store that has a plugin.

Besides the errors that each function lists, any that reaches a store can raise `PermissionError`,
`UnavailableError` (the retries ran out), `UnsupportedError` (no plugin serves the scheme) and `PluginError`.
"""

import importlib
from typing import TYPE_CHECKING

from filesystems._api.batches import read_many
from filesystems._api.copying import copy, copytree
from filesystems._api.details import Details, set_details, signed_url
from filesystems._api.files import guarantees, makedirs, read_bytes, remove, rmtree, write_bytes
from filesystems._api.globbing import glob
from filesystems._api.listing import exists, isdir, listdir, stat, walk
from filesystems._api.moving import rename
from filesystems._api.registering import configure, load_plugin, register, schemes, unregister
from filesystems._base.observer import Counters, counters
from filesystems._base.settings import tune
from filesystems._names import alias_moved_modules, show_public_names
from filesystems._streams.local_files import as_file
from filesystems._streams.streams import open
from filesystems.errors import (
    DataLossError,
    PluginError,
    UnavailableError,
    UnsupportedError,
    VersionMismatchError,
)
from filesystems.layers.cache import Cache
from filesystems.ops import ABSENT, ANY, Entry, Guarantee

if TYPE_CHECKING:
    from filesystems import aio as aio
    from filesystems._paths.path import Path

__all__ = [
    "ABSENT",
    "ANY",
    "Cache",
    "Counters",
    "DataLossError",
    "Details",
    "Entry",
    "Guarantee",
    "PluginError",
    "UnavailableError",
    "UnsupportedError",
    "VersionMismatchError",
    "as_file",
    "configure",
    "copy",
    "copytree",
    "counters",
    "exists",
    "glob",
    "guarantees",
    "isdir",
    "listdir",
    "load_plugin",
    "makedirs",
    "open",
    "read_bytes",
    "read_many",
    "register",
    "remove",
    "rename",
    "rmtree",
    "schemes",
    "set_details",
    "signed_url",
    "stat",
    "tune",
    "unregister",
    "walk",
    "write_bytes",
]

show_public_names(__name__, "filesystems.ops", "filesystems.transfer")
alias_moved_modules()

__all__ += ["Path"]  # Only now, or the call above would import it.

if not TYPE_CHECKING:  # A type checker would take every misspelled name for one of these.

    def __getattr__(name: str) -> object:
        if name == "aio":
            return importlib.import_module("filesystems.aio")
        if name == "Path":
            return globals().setdefault(name, importlib.import_module("filesystems._paths.path").Path)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
