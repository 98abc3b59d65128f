"""YOLOv5's building blocks. ReLU replaces SiLU, which is slow and inexact in INT8."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1
) -> nn.Sequential:
    """Return a convolution from `in_channels` to `out_channels`, with batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class C3(nn.Module):
    """A cross-stage partial block: half the channels go through `depth` bottlenecks."""

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, residual: bool = False
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.residual = residual
        # The names of submodules are the keys of released weights files.
        self.through, self.around = (
            create_conv(in_channels, hidden_channels),
            create_conv(in_channels, hidden_channels),
        )
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(
                create_conv(hidden_channels, hidden_channels),
                create_conv(hidden_channels, hidden_channels, 3),
            )
            for _ in range(depth)
        )
        self.join = create_conv(out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Apply the block to the feature map `x`."""
        y = self.through(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.residual else bottleneck(y)
        joined: Tensor = self.join(torch.cat([y, self.around(x)], 1))
        return joined


class SPPF(nn.Module):
    """Fast spatial pyramid pooling from `in_channels` to `out_channels`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.reduce, self.join = (
            create_conv(in_channels, out_channels // 2),
            create_conv(out_channels * 2, out_channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Apply the block to the feature map `x`."""
        pooled = [self.reduce(x)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        joined: Tensor = self.join(torch.cat(pooled, 1))
        return joined


def upsample_2x(x: Tensor) -> Tensor:
    """Return the feature map `x` at twice its size, by nearest-neighbour interpolation."""
    upsampled: Tensor = functional.interpolate(x, scale_factor=2.0)
    return upsampled
