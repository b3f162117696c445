"""Fourier transforms. ONNX keeps real and imaginary parts on a last axis."""

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Family
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed, Ints, ints


def as_complex(x: Tensor) -> Tensor:
    x = x.double()
    return torch.complex(x[..., 0], x[..., 1] if x.shape[-1] == 2 else torch.zeros_like(x[..., 0]))


def dft(
    x: Tensor,
    length: Ints | None = None,
    axis: Ints = -2,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    dim = ints(axis)[0] % x.dim()
    size = None if length is None else ints(length)[0]
    if inverse and onesided:
        real: Tensor = torch.fft.irfft(as_complex(x), size, dim)
        return real.unsqueeze(-1).to(x.dtype)
    y = (torch.fft.ifft if inverse else torch.fft.fft)(as_complex(x), size, dim)
    if onesided:
        y = y.narrow(dim, 0, y.shape[dim] // 2 + 1)
    return torch.view_as_real(y).to(x.dtype)


def dft_17(
    x: Tensor,
    length: Ints | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


def stft(
    x: Tensor,
    step: Ints,
    window: Fixed | None = None,
    length: Ints | None = None,
    *,
    onesided: bool = True,
) -> Tensor:
    size = (ints(length) or [x.shape[1] if window is None else len(window)])[0]
    frames = x.unfold(1, size, ints(step)[0]).transpose(-1, -2)
    return dft(frames if window is None else frames * window[:, None], onesided=onesided)


CONVERTERS: Family = {("DFT", 17): dft_17, ("DFT", 20): dft, ("STFT", 17): stft}
