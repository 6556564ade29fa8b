"""The guard is asked directly, so that no connection is ever tried."""

import sys

import pytest

from tests.support.loopback import NotLoopbackError


@pytest.mark.parametrize(
    "event", [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "a.invalid", 80)]
)
def test_other_hosts_are_refused(event):
    with pytest.raises(NotLoopbackError):
        sys.audit(*event)
