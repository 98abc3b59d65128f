import pytest

from tests.support.fake_devices import FakeKernel


@pytest.fixture
def fake_kernel(tmp_path, monkeypatch):
    return FakeKernel(tmp_path, monkeypatch)
