"""Differentiable measures of blur. Each gives a number per image, and ignores the image's gain."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from torchsar.checks import Values
from torchsar.signals import as_image, power

Loss = Callable[[Tensor], Tensor]


def entropy_loss(image: Values) -> Tensor:
    """`-sum(s log s)` for `[..., rows, columns]` images, where `s` is a pixel's share of the power.

    It is 0 for one bright pixel, and `log(pixels)` for an even or a blank image. Faint scatterers
    count for more in it than in `sharpness_loss`.
    """
    shares = _shares(image)
    return -(shares * shares.clamp(min=torch.finfo(shares.dtype).tiny).log()).sum((-2, -1))


def sharpness_loss(image: Values) -> Tensor:
    """`-log(sum(s^2))`, with the same `s` and the same limits. The brightest scatterers rule it."""
    return -_shares(image).square().sum((-2, -1)).log()


def evaluate(loss: Loss, images: Tensor) -> Tensor:
    """A user's loss of `[..., rows, columns]` images, checked to be a real number for each."""
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as autofocus.entropy_loss, not {loss!r}")
    losses = loss(images)
    if not isinstance(losses, Tensor) or not losses.is_floating_point():
        kind = losses.dtype if isinstance(losses, Tensor) else type(losses).__name__
        raise TypeError(f"loss must give a real floating-point tensor, not {kind}")
    if losses.shape != images.shape[:-2]:
        raise ValueError(
            f"loss must give a number for each of {images.shape[:-2].numel()} images, "
            f"with shape {list(images.shape[:-2])}, not shape {list(losses.shape)}"
        )
    return losses


def _shares(image: Values) -> Tensor:
    pixels = as_image(image, "image")
    parts = torch.view_as_real(pixels) if pixels.is_complex() else pixels[..., None]
    largest = parts.detach().abs().amax((-3, -2, -1))[..., None, None]
    # Scaling first keeps the squares from overflowing or vanishing.
    powers = power(pixels * (1 / largest.where(largest != 0, 1))) + (largest == 0)
    return powers / powers.sum((-2, -1), keepdim=True)
