"""Small scenes, random scenes, and the comparisons that every test file shares."""

import warnings
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import scenes
import torch
from scenes import C, Scene, direct_sum

import torchsar

FORMERS = [torchsar.ExactBackprojection, torchsar.FactorizedBackprojection]


def relative_error(value, truth):
    value, truth = (torch.as_tensor(part).detach().to(torch.complex128) for part in (value, truth))
    assert value.shape == truth.shape
    return ((value - truth).norm() / truth.norm()).item()


def noise(*shape, dtype=torch.complex64, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def white(scene, *batch, dtype=torch.complex64, seed=0):
    return noise(*batch, len(scene.positions), scene.num_frequencies, dtype=dtype, seed=seed)


def image_error(scene, samples, image, probes=256):
    """Against the float64 direct sum, at the corners and at random pixels."""
    i, j = scene.probes(probes)
    return relative_error(image[i, j], direct_sum(scene, samples.numpy(), scene.points(i, j)))


def adjoint_gap(x, ax, y, ay):
    """<A x, y> against <x, A^H y>, scaled by the size that such a product typically has."""
    x, ax, y, ay = (part.flatten().to(torch.complex128) for part in (x, ax, y, ay))
    return (
        abs(torch.vdot(ax, y) - torch.vdot(x, ay)) / (ax.norm() * y.norm() / len(y) ** 0.5)
    ).item()


@contextmanager
def aliases_allowed():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torchsar.SamplingWarning)
        yield


def torch_sum(samples, points, positions, reference, frequencies, receivers=None):
    """The float64 direct sum in torch, so that autograd can give true gradients."""
    ends = [end for end in (positions, receivers) if end is not None]
    flat = points.flatten(-3, -2)[..., None, :, :]
    ranges = sum((end[..., None, :] - flat).norm(dim=-1) for end in ends) / len(ends)
    angles = 4 * np.pi / C * frequencies[..., None] * (ranges - reference[..., None])[..., None, :]
    image = (samples.to(torch.complex128)[..., None] * torch.exp(1j * angles)).sum((-3, -2))
    return image.unflatten(-1, points.shape[-3:-1])


def tiny(pulses=20, frequencies=17, shape=(9, 11)):
    """Small enough to sum whole in torch."""
    scene = scenes.chip(pulses)
    return replace(
        scene, frequency_step=591e6 / frequencies, num_frequencies=frequencies, shape=shape
    )


def _turned(scene, degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return replace(scene, axes=((c, s, 0), (-s, c, 0)))


def _small_orbit():
    return scenes.orbit(32)


def _thinned(scene, by, shape, **changes):
    """The same aperture and band, with fewer samples and pixels."""
    count = scene.num_frequencies // by
    step = scene.frequency_step * scene.num_frequencies / count
    return replace(
        scene,
        positions=scene.positions[::by],
        frequency_step=step,
        num_frequencies=count,
        shape=shape,
        **changes,
    )


def _pulses(scene, chosen):
    return replace(scene, positions=scene.positions[chosen])


def _hills(shape):
    i, j = np.indices(shape)
    return 3 * np.sin(i / 40) * np.cos(j / 31)


def _moving_reference():
    scene = _small_orbit()
    path = np.linspace([-20.0, -5, 0], [20, 5, 0], len(scene.positions))
    return replace(scene, reference_range=np.linalg.norm(scene.positions - path, axis=-1))


def _rail():
    """A laboratory rail at 5 m, whose ranges are not referenced at all."""
    x = np.linspace(-0.5, 0.5, 400)
    track = np.stack([x, np.full(400, -5.0), np.full(400, 1.0)], -1)
    return Scene(
        track, 24e9, 2e9 / 200, 200, (160, 96), (0.012, 0.03), reference_range=np.zeros(400)
    )


def _rng():
    return np.random.default_rng(5)


# Each of these is large enough for the factorized former to use levels.
SMALL = {
    "chip": lambda: scenes.chip(192),
    "orbit": _small_orbit,
    "800-km": lambda: replace(_small_orbit(), positions=1.11 * _small_orbit().positions),
    "rail": _rail,
    "squinted": lambda: _thinned(scenes.airborne(), 6, (301, 283)),
    "drone": lambda: _thinned(scenes.drone(), 4, (400, 128)),
    "circular": lambda: _thinned(scenes.circular(), 4, (128, 128)),
    "north-up": lambda: _turned(
        replace(_small_orbit(), shape=(300, 300), spacing=(0.42, 0.42)), 35
    ),
    "turned-over": lambda: _turned(
        replace(_small_orbit(), shape=(257, 311), spacing=(0.42, -0.42)), 112
    ),
    "terrain": lambda: _thinned(scenes.airborne(), 6, (256, 256), heights=_hills((256, 256))),
    "bistatic": lambda: replace(
        _small_orbit(), receiver_positions=np.tile([900.0, -6e3, 700], (474, 1))
    ),
    "still-transmitter": lambda: replace(
        _small_orbit(),
        positions=np.tile([900.0, -6e3, 700], (474, 1)),
        receiver_positions=_small_orbit().positions,
    ),
    "moving-reference": _moving_reference,
    "off-centre": lambda: replace(_small_orbit(), shape=(200, 150), center=(31.0, -42.0, 7.0)),
    "dropped": lambda: _pulses(scenes.orbit(24), _rng().random(632) > 0.1),
    "gap": lambda: _pulses(_small_orbit(), np.r_[0:150, 290:474]),
    "shuffled": lambda: _pulses(_small_orbit(), _rng().permutation(474)),
    "shuffled-circle": lambda: _pulses(SMALL["circular"](), _rng().permutation(2048)),
    "two-passes": lambda: replace(
        _small_orbit(),
        positions=np.vstack(
            [_small_orbit().positions + k * np.array([0, 3e3, 2e3]) for k in (0, 1)]
        ),
    ),
    "repeated": lambda: _pulses(_small_orbit(), np.arange(474).repeat(2)),
    "rough": lambda: replace(
        _small_orbit(), positions=_small_orbit().positions + _rng().normal(0, 1e-3, (474, 3))
    ),
    "drifting-band": lambda: replace(
        _small_orbit(),
        start_frequency=9.43e9 + 2e5 * np.linspace(-1, 1, 474),
        frequency_step=750e3 * (1 + 3e-6 * np.linspace(-1, 1, 474)),
    ),
    "falling-band": lambda: replace(_small_orbit(), start_frequency=9.77e9, frequency_step=-750e3),
}


def random_scene(seed):
    """Any mix of range, track, band, grid and fault. Many of these alias."""
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def size(most):
        return int(rng.choice([1, 2, rng.integers(3, 40), *rng.integers(most // 4, most, 7)]))

    pulses, count, shape = size(700), size(400), (size(300), size(300))
    distance, carrier = log_uniform(5, 8e5), log_uniform(3e8, 4e10)
    band = carrier * log_uniform(0.005, 0.6)
    angle = min(band / carrier * log_uniform(0.2, 5), 2.0) if rng.random() < 0.9 else 2 * np.pi
    elevation, heading, squint = (
        rng.uniform(0.1, 1.2),
        rng.uniform(0, 2 * np.pi),
        rng.uniform(-0.7, 0.7),
    )

    t = np.linspace(-0.5, 0.5, pulses)
    if rng.random() < 0.3:
        t = np.sort(t + rng.uniform(-0.4, 0.4, pulses) / pulses)
    if rng.random() < 0.2:
        t = t + 0.3 * (t > rng.uniform(-0.3, 0.3))
    if angle > 1 or rng.random() < 0.3:
        x, y = np.sin(angle * t), -np.cos(angle * t)
    else:
        x, y = angle * t + squint, -np.ones(pulses)
    c, s = np.cos(heading), np.sin(heading)
    track = distance * np.stack(
        [c * x - s * y, s * x + c * y, np.full(pulses, np.tan(elevation))], -1
    )
    track *= np.cos(elevation)
    if rng.random() < 0.4:
        waves = np.sin(2 * np.pi * t[:, None] * rng.uniform(0.5, 12, 3) + rng.uniform(0, 6, 3))
        track += waves * distance * angle * log_uniform(1e-5, 1e-2)
    if rng.random() < 0.2:
        track += rng.normal(0, distance * log_uniform(1e-10, 1e-5), track.shape)
    if rng.random() < 0.1:
        track[rng.integers(pulses)] += distance * log_uniform(1e-6, 1e-2)
    if rng.random() < 0.2:
        track = track[rng.permutation(pulses)]

    step = min(C / 2 / max(band, carrier * angle) * log_uniform(0.3, 3), distance / 300)
    spacing = (step * log_uniform(0.5, 2), step * log_uniform(0.5, 2))
    turn = rng.choice([heading, heading + np.pi / 2, rng.uniform(0, 7)])
    scene = Scene(track, carrier - band / 2, band / count, count, shape, spacing)
    scene = _turned(replace(scene, center=tuple(rng.normal(0, 30 * step, 3))), np.degrees(turn))
    if rng.random() < 0.3:
        heights = _hills(shape) * step * log_uniform(0.1, 10)
        heights[rng.integers(shape[0]), rng.integers(shape[1])] += step * rng.choice([0, 40])
        scene = replace(scene, heights=heights)
    if rng.random() < 0.25:
        moving = rng.choice([0, 0.5]) * track[::-1]
        scene = replace(scene, receiver_positions=moving + distance * rng.normal([0, 0, 1], 0.3))
    if rng.random() < 0.2:
        scene = replace(scene, reference_range=scene.reference() + rng.normal(0, 10 * step, pulses))
    if rng.random() < 0.15:
        scene = replace(
            scene,
            start_frequency=scene.start_frequency
            + rng.normal(0, band * log_uniform(1e-7, 0.1), pulses),
        )
    return scene
