"""`python -m filesystems_gcs.emulator`: print the URL, then serve until interrupted."""

import argparse
import contextlib
import ssl
import threading

from filesystems_gcs.emulator import Emulator


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m filesystems_gcs.emulator", description=__doc__)
    parser.add_argument("--bucket", action="append", default=[], help="a bucket to create; may be repeated")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--latency", type=float, default=0.0, help="seconds added to each request")
    parser.add_argument("--bandwidth", type=float, help="bytes a second for each connection")
    parser.add_argument("--tls", metavar="PEM", help="serve HTTPS with this key and certificate chain")
    given = parser.parse_args()
    try:
        emulator = Emulator(
            given.bucket,
            port=given.port,
            latency=given.latency,
            bandwidth=given.bandwidth,
            tls=_server_context(given.tls) if given.tls else None,
        )
    except (OSError, ValueError) as error:
        parser.exit(1, f"The emulator cannot start: {error}\n")
    with emulator, contextlib.suppress(KeyboardInterrupt):
        print(emulator.url, flush=True)
        threading.Event().wait()


def _server_context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


if __name__ == "__main__":
    main()
