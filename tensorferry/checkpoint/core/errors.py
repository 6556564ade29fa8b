"""Saying what is wrong with a file, which file, and what to do."""

import contextlib
import re
from collections.abc import Iterable, Iterator

from google.protobuf.message import DecodeError

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.transfer import Download

_MOST_LISTED = 20
_SIGNATURE_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_OTHER_FORMATS = {
    b"\x89HDF\r\n\x1a\n": "an HDF5 file, such as Keras's .h5 weights",
    **dict.fromkeys(
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "a Python pickle that PyTorch did not write",
    ),
    b"\x93NUMPY": "a NumPy .npy file",
    b"GGUF": "a GGUF file",
}
_ZIP = b"PK\x03\x04"
_ZIP_FIRST_MEMBERS = {
    b"data.pkl": "a PyTorch pickle archive, from torch.save",
    b"metadata.json": "a .keras archive",
    b".npy": "a NumPy .npz archive",
}
_ADVICE = {
    "This is no|or something else": "check the path, and that the file is complete",
    "(the|its) limit of": "check where the file came from, and if you trust it, use its own library",
    "": "fetch it again, or use a backup",
}
"""What to do about a file that cannot be read, by the first pattern that is found in the message."""
_QUOTED_NAME = r"""(?<!\w)(?:"[^"]*"|'[^'\\]*(?:\\.[^'\\]*)*')"""


@contextlib.contextmanager
def advising() -> Iterator[None]:
    """Add what to do to a `DataLossError`, unless its message already has a second part that says so."""
    try:
        yield
    except DataLossError as error:
        problem = re.sub(_QUOTED_NAME, "", str(error.strerror))  # A name can be any text.
        if not re.search("[;.] ", problem):
            advice = next(advice for pattern, advice in _ADVICE.items() if re.search(pattern, problem))
            error.strerror = f"{error.strerror}; {advice}"
        raise


@contextlib.contextmanager
def blaming(uri: str) -> Iterator[None]:
    """Add the file's URI and advice to the errors raised in the block, since parsers are given only bytes."""
    with advising():
        try:
            yield
        except DecodeError as error:
            raise DataLossError("A record cannot be parsed", uri) from error
        except (DataLossError, UnsupportedError) as error:
            error.filename = error.filename or uri
            raise


def refuse_lfs_pointer(head: bytes, uri: str) -> None:
    if _LFS_POINTER in head[:_SIGNATURE_BYTES]:
        raise DataLossError("This is a Git LFS pointer, not the file itself; run `git lfs pull`", uri)


def refuse_other_format(
    source: Download, uri: str, wanted: str = "a checkpoint that tensorferry reads"
) -> None:
    """Raise if the file is of a well-known kind. The caller has found that it is not `wanted`."""
    head = source.read(0, 512)
    refuse_lfs_pointer(head, uri)
    kinds = [kind for signature, kind in _OTHER_FORMATS.items() if head.startswith(signature)]
    if head.startswith(_ZIP):
        kinds = [kind for member, kind in _ZIP_FIRST_MEMBERS.items() if member in head] or ["a zip archive"]
    if kinds:
        raise UnsupportedError(f"This is {kinds[0]}, not {wanted}; check the file's name, or convert it", uri)


def quoted(names: Iterable[str]) -> str:
    """Names for a message: escaped, and not too many."""
    every = list(names)
    more = f" and {len(every) - _MOST_LISTED} more" if len(every) > _MOST_LISTED else ""
    return ", ".join(map(repr, every[:_MOST_LISTED])) + more
