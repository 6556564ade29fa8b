"""Keeps a process, and the processes that it starts, on loopback."""

import ipaddress
import os
import sys

# Left to their defaults, cloud clients look for a metadata server or call the real service.
SETTINGS = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "GCSFS_NO_TELEMETRY": "1",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA": "true",
    "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",
    "TENSORSTORE_GCS_HTTP_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test-secret",  # MinIO wants eight characters.
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

# Whoever points the GCS tests at a real bucket asks for the network.
REAL_BUCKET_VARIABLE = "TENSORFERRY_TEST_GCS_BUCKET"


class NotLoopbackError(RuntimeError):
    """No `OSError`, so that no client takes it for a passing failure and tries again."""


def confine():
    if os.environ.get(REAL_BUCKET_VARIABLE):
        return
    for name, value in SETTINGS.items():
        if name != "TENSORSTORE_GCS_HTTP_URL" or name not in os.environ:
            os.environ[name] = value
    sys.addaudithook(refuse_other_hosts)


def confine_children():
    """Have every Python that this process starts run `confine` first."""
    folder = os.path.join(os.path.dirname(__file__), "child_site")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host and not _is_loopback(os.fsdecode(host)):
        raise NotLoopbackError(f"Tests talk only to loopback, not to {host!r}")


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
