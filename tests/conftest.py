import os
import signal

import pytest

from tests.support import loopback
from tests.support.gcs import gcs, gcs_bucket, gcs_folder  # noqa: F401
from tests.support.s3 import minio, minio_folder, moto, moto_folder, s3_folder, s3_server  # noqa: F401

# A shell starts background jobs with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
loopback.confine()
loopback.confine_children()
os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0", JAX_PLATFORMS="cpu")
os.environ.pop("TENSORFERRY_CONFIG", None)
os.environ.pop("TENSORFERRY_OPTIONS", None)


@pytest.fixture(scope="session")
def tf():
    """Real TensorFlow, imported only by the tests that ask for it."""
    import tensorflow

    return tensorflow
