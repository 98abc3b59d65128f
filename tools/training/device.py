"""The PyTorch device of a run, and its numeric precision."""

import torch
from torch import Tensor


def select_device(name: str | None = None) -> torch.device:
    """Return the device `name`. The default is CUDA if it is available, and otherwise the CPU."""
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def enable_autocast(device: torch.device) -> torch.autocast:
    """Return a BF16 context for `device`. It is disabled on CPUs that would emulate BF16."""
    is_native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def to_network_input(images: Tensor, device: torch.device) -> Tensor:
    """Convert uint8 NHWC `images` to float NCHW on `device`, channels-last in memory."""
    return images.to(device, non_blocking=True).permute(0, 3, 1, 2).float()
