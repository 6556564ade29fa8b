"""The guard is asked directly, so that no connection is ever tried."""

import sys

import pytest


@pytest.mark.parametrize(
    "event", [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "a.invalid", 80)]
)
def test_other_hosts_are_refused(event):
    # By message: a worker process has the guard from its start-up too, with an error class of its own.
    with pytest.raises(RuntimeError, match="Tests talk only to loopback"):
        sys.audit(*event)
