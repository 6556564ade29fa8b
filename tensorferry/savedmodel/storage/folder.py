"""A SavedModel's folder: which files it has, and whether they are all there."""

import contextlib
import errno
from collections.abc import Iterable

import filesystems as fs
from filesystems.folders import entries
from filesystems.ops import parallel_map
from filesystems.transfer import Download
from filesystems.uri import Uri, absolute, basename, join, parent
from tensorferry.checkpoint.core.errors import quoted, refuse_other_format
from tensorferry.checkpoint.formats.tensorflow.format import GRAPH_FILES, VARIABLES
from tensorferry.checkpoint.lazy import Checkpoint, open_checkpoint
from tensorferry.checkpoint.load import verify_checkpoint
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE
from tensorferry.proto.saved_model_pb2 import MetaGraphDef, SavedModel
from tensorferry.savedmodel.graph.default_saver import add_saver, lacks_saver
from tensorferry.savedmodel.graph.startup import Startup, plan_startup
from tensorferry.savedmodel.storage import assets
from tensorferry.savedmodel.storage.messages import read_message


def is_saved_model(uri: Uri) -> bool:
    """Whether `uri` is a folder with a `saved_model.pb` or `saved_model.pbtxt`, or is such a file."""
    folder = folder_of(uri)
    return any(parallel_map(_is_file, [join(folder, name) for name in GRAPH_FILES]))


def folder_of(uri: Uri) -> str:
    path = absolute(uri)  # Files are read later, when the current folder may have changed.
    return parent(path) if basename(path) in GRAPH_FILES else path


class Folder:
    """A SavedModel's folder. Constructing one reads only the graph file."""

    def __init__(self, uri: Uri) -> None:
        self.uri = folder_of(uri)
        self.graph_file, model, self.graph_entry = _read_graph_file(self.uri)
        self.meta_graphs = list(model.meta_graphs)
        if not self.meta_graphs:
            raise fs.DataLossError("The file holds no meta graph", join(self.uri, self.graph_file))

    @property
    def tag_sets(self) -> list[frozenset[str]]:
        return [frozenset(each.meta_info_def.tags) for each in self.meta_graphs]

    def meta_graph(self, tags: str | Iterable[str] | None) -> MetaGraphDef:
        """The one with exactly these tags. By default it is the only one, `serve`, or one with no tags."""
        if tags is None and len(self.meta_graphs) == 1:
            return self.meta_graphs[0]
        if tags is None and frozenset(["serve"]) not in self.tag_sets and frozenset() in self.tag_sets:
            tags = ()  # A module from TensorFlow Hub tags only its graph for training.
        wanted = frozenset(["serve"] if tags is None else [tags] if isinstance(tags, str) else tags)
        if wanted not in self.tag_sets:
            known = " and ".join(str(sorted(each)) for each in self.tag_sets)
            raise ValueError(f"{self.uri!r} has no meta graph tagged {sorted(wanted)}; its tags are {known}")
        return self.meta_graphs[self.tag_sets.index(wanted)]

    def prepare(self, meta_graph: MetaGraphDef) -> tuple[Startup, assets.Assets, Checkpoint | None]:
        """Plan a meta graph's startup, editing it in place, and find its files without reading them."""
        names = assets.declared(meta_graph, join(self.uri, self.graph_file))
        files = assets.Assets(self.uri, self.graph_file, names.values())
        if lacks_saver(meta_graph) and self.has_checkpoint():
            add_saver(meta_graph)
        startup = plan_startup(meta_graph, {tensor: files._uri_of(name) for tensor, name in names.items()})
        return startup, files, self._checkpoint(startup.keys) if startup.keys else None

    def check_complete(self) -> list[assets.Assets]:
        """Raise unless every meta graph has all its files. Returns the assets of each."""
        found = []
        for meta_graph in self.meta_graphs:
            _, files, checkpoint = self.prepare(meta_graph)
            found.append(files)
            if checkpoint is not None:
                checkpoint.close()
        return found

    def verify_all_but_tensors(self) -> None:
        for files in self.check_complete():
            files._read_all()

    def has_checkpoint(self) -> bool:
        return _is_file(join(self.uri, VARIABLES + ".index"))

    def _checkpoint(self, keys: Iterable[str]) -> Checkpoint:
        prefix = join(self.uri, VARIABLES)
        try:
            checkpoint = open_checkpoint(prefix)
        except NO_SUCH_FILE:
            raise FileNotFoundError(
                errno.ENOENT, "The model lacks its variables", prefix + ".index"
            ) from None
        if missing := sorted(set(keys) - checkpoint.keys()):
            raise fs.DataLossError(
                f"The graph restores {quoted(missing)}, which the checkpoint lacks; export it again", prefix
            )
        stored = sum(entry.size for entry in parallel_map(fs.stat, checkpoint.files[1:]))
        if stored < sum(tensor.nbytes for tensor in checkpoint.values()):
            verify_checkpoint(prefix)  # Raises an error that names the truncated file and tensor.
        return checkpoint


def _is_file(uri: str) -> bool:
    """Unlike `fs.exists`, this needs no right to list a bucket."""
    try:
        with Download(uri) as file:
            file.stat()
    except NO_SUCH_FILE:
        return False
    except PermissionError:
        if _may_list(uri):
            raise
        return False
    return True


def _may_list(uri: str) -> bool:
    """To a user who may not list it, S3 reports a missing file as a forbidden one."""
    with contextlib.suppress(*NO_SUCH_FILE, fs.UnsupportedError):
        try:
            entries(parent(uri), basename(uri))
        except PermissionError:
            return False
    return True


def _read_graph_file(folder: str) -> tuple[str, SavedModel, fs.Entry]:
    refusal = None
    for name in GRAPH_FILES:
        try:
            with contextlib.suppress(*NO_SUCH_FILE):
                return name, *read_message(join(folder, name), SavedModel)
        except PermissionError as error:
            if _may_list(join(folder, name)):
                raise
            refusal = refusal or error
    raise refusal or _no_model(folder)


def _no_model(uri: str) -> OSError:
    if fs.exists(uri) and not fs.isdir(uri):
        with Download(uri) as source:
            refuse_other_format(source, uri, "a SavedModel")
        message = "A SavedModel is a folder; `load_graph` reads a frozen graph"
        return NotADirectoryError(errno.ENOTDIR, message, uri)
    return FileNotFoundError(errno.ENOENT, f"No SavedModel is here{_advice(uri)}", join(uri, GRAPH_FILES[0]))


def _advice(folder: str) -> str:
    with contextlib.suppress(OSError):  # The listing is only for the message.
        if numbers := [name for name in fs.listdir(folder) if name.isdecimal()]:
            return f"; name one of the versions {quoted(numbers)}, or call `latest_saved_model`"
    return ""
