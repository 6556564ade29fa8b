"""A `gs://` folder for any test, in this process and in the processes that it starts.

Fixtures: `gcs` (a fresh emulator that `gs://` points at, with the empty bucket `BUCKET`), `gcs_bucket`
(direct access to that bucket) and `gcs_folder` (the URI of an empty folder, emulated unless told otherwise).
Wider scopes use `emulated_gcs` and `gcs_test_folder`.
"""

import contextlib
import os
import uuid

import pytest

from filesystems_gcs.emulator import Emulator
from tests.support.loopback import REAL_BUCKET_VARIABLE

BUCKET = "bucket"
ENDPOINT_VARIABLE = "TENSORFERRY_TEST_GCS_ENDPOINT"


@contextlib.contextmanager
def pointed_at(endpoint):
    """Send `gs://` to `endpoint`, through the environment so that child processes follow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        yield


@contextlib.contextmanager
def emulated_gcs(buckets=(BUCKET,), **options):
    """An emulator that `gs://` points at."""
    with Emulator(buckets, **options) as emulator, pointed_at(emulator.url):
        yield emulator


def is_external():
    return bool(os.environ.get(REAL_BUCKET_VARIABLE) or os.environ.get(ENDPOINT_VARIABLE))


@contextlib.contextmanager
def gcs_test_folder():
    """The URI of an empty folder, in the bucket or at the endpoint that the environment names, if any."""
    if not is_external():
        with emulated_gcs():
            yield f"gs://{BUCKET}/folder"
        return
    import filesystems as fs

    endpoint = os.environ.get(ENDPOINT_VARIABLE)
    folder = f"gs://{os.environ.get(REAL_BUCKET_VARIABLE) or BUCKET}/tensorferry-test-{uuid.uuid4().hex}"
    with pointed_at(endpoint) if endpoint else contextlib.nullcontext():
        try:
            yield folder
        finally:
            with contextlib.suppress(FileNotFoundError):
                fs.rmtree(folder + "/")


def official_client(endpoint=None):
    """Google's own client, for `endpoint` or for wherever `gs://` points."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    endpoint = endpoint or os.environ.get("STORAGE_EMULATOR_HOST")
    if endpoint is None:
        return storage.Client()
    return storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": endpoint})


@pytest.fixture
def gcs():
    with emulated_gcs() as emulator:
        yield emulator


@pytest.fixture
def gcs_bucket(gcs):
    return gcs.buckets[BUCKET]


@pytest.fixture
def gcs_folder(request):
    if is_external() and "gcs" not in request.fixturenames:
        with gcs_test_folder() as folder:
            yield folder
    else:
        request.getfixturevalue("gcs")
        yield f"gs://{BUCKET}/folder"
