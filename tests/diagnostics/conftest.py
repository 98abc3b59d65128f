from tests.devices.conftest import fake_kernel

__all__ = ["fake_kernel"]
