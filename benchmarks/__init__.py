"""Speed and memory, each as a ratio against peers in the same run. Nothing here leaves loopback."""

import os

from tests.support import loopback

loopback.confine()
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
