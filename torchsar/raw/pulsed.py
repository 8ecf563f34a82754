"""Echoes sampled in fast time: matched filtering, and profiles that are already compressed.

A scatterer at range `R` adds `pulse(t - 2 R / c) exp(-j 4 pi center_frequency R / c)`, and sample
`m` is taken at `t = 2 near_range / c + m / sample_rate`.
"""

from __future__ import annotations

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar import checks, memory
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.raw.arguments import check_sample_rate, number, range_per_pulse, track_of
from torchsar.raw.chirp import Chirp, phasor
from torchsar.signals import power

_WEAKEST = 1e-2  # of the band's mean power: equalizing lifts no frequency by more than 20 dB


def from_chirp(
    echoes: Tensor,
    positions: Values,
    chirp: Chirp,
    *,
    sample_rate: float,
    near_range: Values,
    equalize: bool = False,
    receiver_positions: Values | None = None,
) -> tuple[Tensor, Geometry]:
    """Match echoes against a linear FM chirp, and keep its band. See `from_replica`."""
    checks.instance(chirp, "chirp", Chirp)
    length = chirp.duration * number(sample_rate, "sample_rate")
    memory.require(64 * int(length), torch.device("cpu"), f"a chirp of {length:.3g} samples")
    return from_replica(
        echoes,
        positions,
        chirp.replica(sample_rate),
        center_frequency=chirp.center_frequency,
        sample_rate=sample_rate,
        near_range=near_range,
        bandwidth=chirp.bandwidth,
        equalize=equalize,
        receiver_positions=receiver_positions,
    )


def from_replica(
    echoes: Tensor,
    positions: Values,
    replica: Values,
    *,
    center_frequency: float,
    sample_rate: float,
    near_range: Values,
    bandwidth: float | None = None,
    equalize: bool = False,
    receiver_positions: Values | None = None,
) -> tuple[Tensor, Geometry]:
    """Match echoes against a recording of the pulse.

    The correlation is linear, so an echo that is cut off by either end of the record still comes
    out at its own range, weaker and wider.

    Args:
        echoes: `[..., pulses, count]`, complex, at baseband.
        replica: the pulse at the same sample rate: `[length]`, or `[..., pulses, length]`.
        near_range: of a scatterer whose echo begins at sample 0. A number, or `[..., pulses]`.
        bandwidth: the band to keep, which is what a former's window spans. The default is all.
        equalize: divide by the pulse's spectrum, which flattens its ripple at some cost in noise.
    """
    checks.signal(echoes, "echoes")
    track_of(positions, echoes, "echoes")
    pulse = checks.as_tensor(replica, "replica").to(echoes.device, torch.complex128)
    checks.ends_with(pulse, "replica", "length")
    if checks.broadcast(echoes=echoes.shape[:-1], replica=pulse.shape[:-1])[-1] != echoes.shape[-2]:
        raise ValueError(f"replica must be one pulse or one per echo, not {list(pulse.shape)}")
    values = checks.readable(pulse)
    if values is not None and not (values.isfinite().all() and values.any(-1).all()):
        raise ValueError("replica must be finite, and not all zero")

    rate, count, length = number(sample_rate, "sample_rate"), echoes.shape[-1], pulse.shape[-1]
    size = next_fast_len(count + length - 1)
    bins = _band(size, rate, bandwidth)
    spectrum = _spectrum(pulse, size, bins)
    powers = power(spectrum)
    mean = powers.mean(-1, keepdim=True)
    weights = spectrum.conj() / (torch.maximum(powers, _WEAKEST * mean) if equalize else mean)
    ends, middle = (positions, receiver_positions), (count - length) // 2
    return _samples(echoes, ends, weights, size, bins, middle, center_frequency, rate, near_range)


def from_profiles(
    profiles: Tensor,
    positions: Values,
    *,
    center_frequency: float,
    range_spacing: float,
    near_range: Values,
    bandwidth: float | None = None,
    receiver_positions: Values | None = None,
) -> tuple[Tensor, Geometry]:
    """Take range profiles that are already compressed.

    Args:
        profiles: `[..., pulses, count]`, complex, at baseband. A scatterer at range `R` peaks with
            the phase `-4 pi center_frequency R / c`.
        range_spacing: between samples, in metres.
        near_range: of sample 0. A number, or `[..., pulses]`.
        bandwidth: the band to keep, which is what a former's window spans. The default is all.
    """
    checks.signal(profiles, "profiles")
    track_of(positions, profiles, "profiles")
    rate, count = LIGHT_SPEED / (2 * number(range_spacing, "range_spacing")), profiles.shape[-1]
    size = next_fast_len(count)
    bins = _band(size, rate, bandwidth)
    gain = torch.tensor(len(bins) / size, dtype=torch.float64, device=profiles.device)
    ends, middle = (positions, receiver_positions), count // 2
    return _samples(profiles, ends, gain, size, bins, middle, center_frequency, rate, near_range)


def _band(size: int, sample_rate: float, bandwidth: float | None) -> range:
    """The signed bins of a transform that lie in the band."""
    width = sample_rate if bandwidth is None else number(bandwidth, "bandwidth")
    check_sample_rate(sample_rate, width)
    kept = min(size, 2 * math.floor(size * width / sample_rate / 2) + 1)
    if kept == 1 and size > 2:
        raise ValueError(
            f"a bandwidth of {width:.4g} Hz resolves nothing in {size} samples at "
            f"{sample_rate:.4g} Hz: give a bandwidth in Hz, and a chirp's rate in Hz a second"
        )
    return range(-(kept // 2), kept - kept // 2)


def _spectrum(signal: Tensor, size: int, bins: range) -> Tensor:
    if not signal.numel():  # an empty batch, which the FFT libraries refuse
        return signal[..., :1].expand(*signal.shape[:-1], len(bins))
    whole = torch.fft.fft(signal, size)
    return torch.cat([whole[..., size + bins.start :], whole[..., : bins.stop]], -1)


def _samples(
    echoes: Tensor,
    ends: tuple[Values, Values | None],
    weights: Tensor,
    size: int,
    bins: range,
    middle: int,
    center_frequency: float,
    sample_rate: float,
    near_range: Values,
) -> tuple[Tensor, Geometry]:
    """The echoes' weighted spectrum, referred to the range of sample `middle`."""
    carrier, step = number(center_frequency, "center_frequency"), sample_rate / size
    if carrier < step / 2:
        raise ValueError(
            f"center_frequency is {carrier:.4g}, which is nothing beside a sample rate of "
            f"{sample_rate:.4g} Hz: give it in Hz"
        )
    near = range_per_pulse(near_range, "near_range", track_of(ends[0], echoes, "echoes"), carrier)
    checks.broadcast(echoes=echoes.shape[:-2], near_range=near.shape[:-1])
    reference = near + middle * LIGHT_SPEED / (2 * sample_rate)
    geometry = Geometry(
        ends[0],
        carrier + bins.start * step,
        step,
        len(bins),
        reference_range=reference,
        receiver_positions=ends[1],
    )
    rows = math.prod(echoes.shape[:-1])
    memory.require(3 * rows * size * echoes.itemsize, echoes.device, "compressing these echoes")
    index = torch.arange(bins.start, bins.stop, dtype=torch.float64, device=echoes.device)
    per_frequency = (weights * phasor(index * (middle / size))).to(echoes.dtype)
    per_pulse = phasor(reference * (2 * carrier / LIGHT_SPEED)).to(echoes)
    return _spectrum(echoes, size, bins) * per_frequency * per_pulse[..., None], geometry
