"""FMCW and stretch data: echoes that the receiver multiplied by the conjugate of its own sweep.

A scatterer whose echo comes `d` seconds after that sweep adds

    exp(-2j pi (center_frequency + rate (t - duration / 2)) d) exp(j pi rate d^2)

from `t = d` until `d + duration`. The first factor is the formers' signal model, with time for
frequency. The second is the residual video phase. The scatterer beats at `-rate d`, so one all-pass
filter takes that phase away and moves every echo back to `t = 0`.
"""

from __future__ import annotations

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar import checks, memory
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.raw.arguments import number, range_per_pulse, track_of
from torchsar.raw.chirp import Chirp, phasor

_GUARD = 16  # samples of padding for the filter's tails


def from_dechirped(
    echoes: Tensor,
    positions: Values,
    chirp: Chirp,
    *,
    sample_rate: float,
    reference_range: Values = 0.0,
    delay: float = 0.0,
    nearest: float | None = None,
    receiver_positions: Values | None = None,
) -> tuple[Tensor, Geometry]:
    """Remove the residual video phase and the skew, and keep the samples within the sweep.

    Complex echoes hold `c sample_rate / (2 |rate|)` metres of range, and real ones half of that.

    Args:
        echoes: `[..., pulses, count]`, complex, or real from a single mixer, integers included.
        reference_range: whose echo would coincide with the receiver's sweep. It is zero for FMCW
            and the scene's range for stretch. A number, or `[..., pulses]`.
        delay: of sample 0 after the receiver's sweep begins, in seconds. It may be negative.
        nearest: the least range in the echoes, less `reference_range`. By default the ranges lie
            evenly about the reference, but start no nearer than the antenna. Those of real echoes
            start at the reference.
    """
    if real := isinstance(echoes, Tensor) and not echoes.is_complex():
        echoes = echoes.to(torch.promote_types(echoes.dtype, torch.float32))
    else:
        checks.signal(echoes, "echoes")
    checks.instance(chirp, "chirp", Chirp)
    track = track_of(positions, echoes, "echoes")
    reference = range_per_pulse(reference_range, "reference_range", track, chirp.center_frequency)
    checks.broadcast(echoes=echoes.shape[:-2], reference_range=reference.shape[:-1])
    rate, delay = number(sample_rate, "sample_rate"), number(delay, "delay", signed=True, zero=True)
    stride = 2 if real else 1  # between the samples that are kept
    depth = LIGHT_SPEED * rate / (2 * abs(chirp.rate) * stride)
    least = _nearest(nearest, depth, reference, real)

    count = echoes.shape[-1]
    first = max(0, math.ceil(-delay * rate / stride - 1e-6))
    stop = math.ceil(min(count, (chirp.duration - delay) * rate) / stride - 1e-6)
    if stop <= first:
        raise ValueError(
            f"no sample lies within the sweep of {chirp.duration:.4g} s, since the first is at "
            f"{delay:.4g} s: give delay in seconds from the start of the receiver's sweep"
        )
    if count > stride and chirp.duration * rate < 1:
        raise ValueError(
            f"a sample rate of {rate:.4g} Hz takes one sample in a sweep of "
            f"{chirp.duration:.4g} s: give sample_rate in Hz"
        )
    skew = max(abs(least), abs(least + depth)) * 2 / LIGHT_SPEED * rate
    rows, padded = math.prod(echoes.shape[:-1]), math.ceil((count + skew + _GUARD) / stride)
    memory.require(6 * rows * padded * echoes.itemsize * stride, echoes.device, "this deskewing")
    size = next_fast_len(padded)

    # The bins are taken in the order of an FFT about the middle range, which becomes the reference.
    cell = depth / size
    middle = round(least / cell) + (size // 2 if chirp.rate < 0 else (size - 1) // 2)
    index = torch.arange(size, device=echoes.device)
    bins = (index + size // 2) % size - size // 2 - (middle if chirp.rate > 0 else -middle)
    beat = bins.double() * (rate / (size * stride))
    start = chirp.center_frequency + chirp.rate * (delay - chirp.duration / 2)
    turns = 2 * start * middle * cell / LIGHT_SPEED - beat**2 / (2 * chirp.rate)
    step = chirp.rate * stride / rate
    geometry = Geometry(
        positions,
        start + first * step,
        step,
        stop - first,
        reference_range=reference + middle * cell,
        receiver_positions=receiver_positions,
    )
    if not rows:  # an empty batch, which the FFT libraries refuse
        return (echoes * 1j)[..., : stop - first], geometry
    spectrum = torch.fft.fft(echoes, size * stride)[..., bins % (size * stride)]
    return torch.fft.ifft(spectrum * phasor(turns).to(spectrum.dtype))[..., first:stop], geometry


def _nearest(given: float | None, depth: float, reference: Tensor, real: bool) -> float:
    if given is None:
        values = checks.readable(reference)
        if real or values is None or not values.numel():
            return 0.0 if real else -depth / 2
        return -min(depth / 2, max(values.min().item(), 0.0))
    least = number(given, "nearest", signed=True, zero=True)
    if real and abs(least / depth - round(least / depth)) > 1e-3:
        raise ValueError(
            f"real echoes fold about every multiple of {depth:.6g} m from the reference, so "
            f"nearest must be one, not {least:.6g}"
        )
    return least
