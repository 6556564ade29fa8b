import uuid

import pytest


@pytest.fixture(params=["local", "memory", "gcs", "moto"])
def folder(request, tmp_path):
    """An empty folder on each backend."""
    if request.param in ("gcs", "moto"):
        return request.getfixturevalue(f"{request.param}_folder")
    return str(tmp_path) if request.param == "local" else f"memory://{uuid.uuid4().hex}"
