import pytest

from filesystems.testing import BackendTests


def wrong_server(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


class TestMoto(BackendTests):
    @pytest.fixture
    def root(self, moto_folder):
        return moto_folder

    @wrong_server("moto ignores If-Match when it completes an upload in parts")
    def test_compare_and_swap(self, root):
        super().test_compare_and_swap(root)


class TestMinio(BackendTests):
    @pytest.fixture
    def root(self, minio_folder):
        return minio_folder

    @wrong_server("MinIO 2025-01 ignores If-Match when the object is gone")
    def test_compare_and_swap(self, root):
        super().test_compare_and_swap(root)
