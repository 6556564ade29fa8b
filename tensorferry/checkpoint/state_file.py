"""The `checkpoint` file, in which TensorFlow notes the latest checkpoint of a folder."""

from pathlib import PureWindowsPath

from google.protobuf import text_format

from filesystems.errors import DataLossError
from tensorferry.checkpoint.damage import refuse_lfs_pointer
from tensorferry.checkpoint.limits import MAX_STATE_FILE_BYTES
from tensorferry.checkpoint.snapshot import Snapshot
from tensorferry.proto.checkpoint_pb2 import CheckpointState

STATE_FILE = "checkpoint"


def read_state(uri: str) -> CheckpointState | None:
    snapshot = Snapshot.take(uri, MAX_STATE_FILE_BYTES)
    if snapshot is None:
        return None
    refuse_lfs_pointer(snapshot.data, uri)
    try:
        return text_format.Parse(
            snapshot.data.decode("utf-8-sig"), CheckpointState(), allow_unknown_field=True
        )
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise DataLossError("This is not a readable checkpoint state file", uri) from error


def local_names(recorded: str) -> list[str]:
    """What a recorded path may mean within the state file's own folder, likeliest first.

    Folders get moved and copied, so a path never leads out of the folder, whichever machine it is from.
    """
    path = PureWindowsPath(recorded)  # It takes both kinds of slash.
    if recorded.endswith(("/", "\\")):
        return [""]
    inside = not path.anchor and ".." not in path.parts and "://" not in recorded
    return list(dict.fromkeys([path.as_posix(), path.name] if inside else [path.name]))
