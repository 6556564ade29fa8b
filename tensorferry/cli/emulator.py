"""`emulator`."""

import contextlib
import sys
import threading
from argparse import Namespace

from tensorferry.cli.commands import Commands, command


def declare(commands: Commands) -> None:
    parser = command(commands, "emulator", serve)
    parser.add_argument(
        "--bucket", action="append", help="a bucket to create; may be repeated (default: bucket)"
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--latency", type=float, default=0.0, help="seconds added to each request")
    parser.add_argument("--bandwidth", type=float, help="bytes a second for each connection")
    parser.add_argument("--tls", metavar="PEM", help="serve HTTPS with this key and certificate chain")


def serve(given: Namespace) -> None:
    """Serve an in-memory Cloud Storage on loopback, and print its URL."""
    import ssl

    from filesystems_gcs.emulator import Emulator

    tls = None
    if given.tls:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            tls.load_cert_chain(given.tls)
        except OSError as error:
            raise ValueError(f"{given.tls!r} is no PEM file with a key and a certificate ({error})") from None
    buckets = given.bucket or ["bucket"]
    emulator = Emulator(buckets, port=given.port, latency=given.latency, bandwidth=given.bandwidth, tls=tls)
    with emulator, contextlib.suppress(KeyboardInterrupt):
        print(emulator.url, flush=True)
        print(
            f"Serving gs://{buckets[0]} until Ctrl-C. Use: export STORAGE_EMULATOR_HOST={emulator.url}",
            file=sys.stderr,
        )
        threading.Event().wait()
