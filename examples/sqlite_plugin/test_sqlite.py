import pytest

import filesystems as fs
from filesystems.testing import BackendTests


class TestSqlite(BackendTests):
    @pytest.fixture
    def root(self, tmp_path):
        fs.configure("sqlite", database=str(tmp_path / "files.sqlite"))
        return "sqlite://tests"
