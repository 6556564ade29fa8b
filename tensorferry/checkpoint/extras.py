"""The one field of a checkpoint that is ours: a versioned JSON object. Readers work without it."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

EXTRAS_VERSION = 1


def encode_extras(extras: Mapping[str, Any]) -> str:
    """`extras` with a fresh `write_id`, so that no two saves are the same bytes."""
    stamped = {**extras, "version": EXTRAS_VERSION, "write_id": secrets.token_hex(16)}
    return json.dumps(stamped, separators=(",", ":"))


def decode_extras(stored: bytes | str) -> dict[str, Any]:
    """Empty if the field is absent, of another version, or not ours."""
    try:
        extras = json.loads(stored)
    except (ValueError, RecursionError):
        return {}
    return extras if isinstance(extras, dict) and extras.get("version") == EXTRAS_VERSION else {}
