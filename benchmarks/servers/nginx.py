"""nginx as a bucket over TLS. It costs far less CPU than an emulator, so the client is what is measured."""

import contextlib
import json
import os
import socket
import string
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.harness import certificate
from filesystems.ops import crc32c
from filesystems_gcs.objects import encode_crc
from tests.support.s3 import reserved_port

FOLDER_BUCKET = "folder"


class _Template(string.Template):
    delimiter = "%"  # nginx has a use for `$`.


@contextlib.contextmanager
def running_nginx(
    folder: str,
    *,
    latency: float = 0,
    bandwidth: float = 0,
    upstream: str = "http://127.0.0.1:9",
    lists: bool = False,
    upload_log: str = os.devnull,
) -> Iterator[str]:
    """The URL of a server at which `FOLDER_BUCKET` has the files that are now in `folder`.

    It answers the reads of both GCS and S3, and checks no signature. Each takes `latency` seconds more, at no
    more than `bandwidth` bytes a second. Requests for any other bucket go on to `upstream`, in plain HTTP.
    With `lists`, each GCS listing gives all the files, whatever it asks for. A small GCS upload stores
    nothing: its body becomes a line of `upload_log`, as a JSON string.
    """
    with certificate() as key, reserved_port() as port, tempfile.TemporaryDirectory() as scratch:
        files = {str(file.relative_to(folder)): file for file in Path(folder).rglob("*") if file.is_file()}
        sizes = {name: file.stat().st_size for name, file in files.items()}
        checksums = {name: encode_crc(crc32c(file.read_bytes())) for name, file in files.items()}
        if lists:
            common = {"bucket": FOLDER_BUCKET, "generation": "1", "updated": "2000-01-01T00:00:00.000Z"}
            items = [
                common | {"name": name, "size": str(sizes[name]), "crc32c": checksums[name]} for name in files
            ]
            Path(scratch, "listing.json").write_text(json.dumps({"kind": "storage#objects", "items": items}))
        config = _Template(Path(__file__).with_suffix(".conf").read_text()).substitute(
            bucket=FOLDER_BUCKET,
            folder=folder,
            scratch=scratch,
            upload_log=upload_log,
            key=key,
            user="user root root;" if os.geteuid() == 0 else "",  # Or its workers could not read our files.
            port=port,
            upstream=upstream.removeprefix("http://"),
            milliseconds=round(latency * 1e3),
            bandwidth=round(bandwidth),
            sizes=_map(sizes),
            checksums=_map(checksums),
        )
        Path(scratch, "nginx.conf").write_text(config)
        with subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "stderr"]) as server:
            try:
                while not _listens(port):
                    if server.poll() is not None:
                        raise RuntimeError("nginx did not start")
                    time.sleep(0.05)
                yield f"https://127.0.0.1:{port}"
            finally:
                server.terminate()


def _map(values: Mapping[str, object]) -> str:
    return "".join(f'{json.dumps(name)} "{value}"; ' for name, value in values.items())


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
