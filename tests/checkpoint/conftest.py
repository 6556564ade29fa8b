import uuid

import pytest


@pytest.fixture(params=["local", "memory", "gs"])
def folder(request, tmp_path):
    """An empty folder on each backend."""
    if request.param == "gs":
        return request.getfixturevalue("gcs_folder")
    return str(tmp_path) if request.param == "local" else f"memory://{uuid.uuid4().hex}"
