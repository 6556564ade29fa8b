"""Files on any store, through plugins that each implement one small ops table (`filesystems.ops`)."""

from filesystems.copying import copy, copytree, rename
from filesystems.errors import (
    DataLossError,
    PluginError,
    UnavailableError,
    UnsupportedError,
    VersionMismatchError,
)
from filesystems.files import guarantees, makedirs, read_bytes, remove, rmtree, write_bytes
from filesystems.globbing import glob
from filesystems.listing import exists, isdir, listdir, stat, walk
from filesystems.ops import ABSENT, ANY, Entry, Guarantee
from filesystems.registry import configure, load_plugin, register, schemes, unregister
from filesystems.settings import tune
from filesystems.streams import open

__all__ = [
    "ABSENT",
    "ANY",
    "DataLossError",
    "Entry",
    "Guarantee",
    "PluginError",
    "UnavailableError",
    "UnsupportedError",
    "VersionMismatchError",
    "configure",
    "copy",
    "copytree",
    "exists",
    "glob",
    "guarantees",
    "isdir",
    "listdir",
    "load_plugin",
    "makedirs",
    "open",
    "read_bytes",
    "register",
    "remove",
    "rename",
    "rmtree",
    "schemes",
    "stat",
    "tune",
    "unregister",
    "walk",
    "write_bytes",
]
