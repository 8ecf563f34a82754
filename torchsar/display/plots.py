"""Plots of a point response and of a collection's geometry."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from torchsar import checks, direct, sampling
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.grid import Grid
from torchsar.quality import PointResponse
from torchsar.scene import Array, Pixels, Pulses, Scene, pulse_tensors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PULSES = 2000  # drawn


def show_response(
    response: PointResponse, *, figure: Figure | None = None, dynamic_range: float = 50.0
) -> Figure:
    """Draw what `quality.point_response` measured: the peak's surroundings, and its two cuts."""
    checks.instance(response, "response", PointResponse)
    if not dynamic_range > 0:
        raise ValueError(f"dynamic_range must be a positive number of dB, not {dynamic_range}")
    figure, (picture, *plots) = _panels(figure)
    (wide, tall), unit = response.reach, response.unit
    drawn = picture.imshow(
        response.surroundings.T,
        vmin=-dynamic_range,
        vmax=0,
        origin="lower",
        extent=(-wide, wide, -tall, tall),
    )
    picture.set(xlabel=f"axis 0 from the peak ({unit})", ylabel=f"axis 1 from the peak ({unit})")
    figure.colorbar(drawn, ax=picture, label="dB below the peak", shrink=0.8)
    for ax, cut in zip(plots, response.cuts, strict=True):
        ax.plot(cut.offsets, cut.decibels)
        ax.axhline(cut.peak_sidelobe_db, color="gray", linestyle=":")
        ax.set(xlabel=f"{cut.name} from the peak ({unit})", ylabel="dB", ylim=(-dynamic_range, 2))
        ax.set_title(
            f"width {cut.width:.3g} {unit}\nsidelobes: peak {cut.peak_sidelobe_db:.1f} dB, "
            f"integrated {cut.integrated_sidelobe_db:.1f} dB",
            fontsize="medium",
        )
    return figure


def show_geometry(
    geometry: Geometry, grid: Grid | None = None, *, figure: Figure | None = None
) -> Figure:
    """Draw a collection from above, its track's sway, and the spectrum that it measures.

    The spectrum is that at the grid's middle, along its axes. With no grid it is at the origin.
    """
    checks.instance(geometry, "geometry", Geometry)
    plane = Grid((1, 1), 1.0) if grid is None else grid
    checks.instance(plane, "grid", Grid)
    scene = Scene.of(geometry, plane)
    if scene.batch_shape:
        raise ValueError(f"draw one collection at a time, not a batch of {list(scene.batch_shape)}")
    pulses = Pulses.of(*pulse_tensors(geometry), geometry.num_frequencies, ())
    chosen = pulses.spread(_MOST_PULSES)
    pixels = Pixels.of(scene, plane.shape)
    marks = pixels.points(*pixels.landmarks())[0]

    figure, (above, sway, spectrum) = _panels(figure)
    _from_above(above, pulses.antennas[0][:, chosen], marks, outline=grid is not None)
    _sway(sway, pulses.antennas[0][:, chosen], marks[4])
    steps = pixels.lattice[0, 1:]
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    lit = Pulses.of(*pulse_tensors(direct.lighting(geometry, marks[4])), pulses.count, ())
    _spectrum(
        spectrum, lit.select(lit.spread(_MOST_PULSES)), marks[4], steps / np.maximum(lengths, 1e-30)
    )
    return figure


def _panels(figure: Figure | None) -> tuple[Figure, list[Axes]]:
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(14, 4.2), layout="constrained")
    return figure, list(figure.subplots(1, 3))


def _from_above(ax: Axes, antennas: Array, marks: Array, outline: bool) -> None:
    middle = marks[4]
    scale, unit = (1e3, "km") if np.abs(antennas - middle).max() > 2e3 else (1, "m")
    names = ["antenna"] if len(antennas) == 1 else ["transmitter", "receiver"]
    for name, track in zip(names, antennas, strict=True):
        label = f"{name}, {(track[:, 2].mean() - middle[2]) / scale:.3g} {unit} up"
        (line,) = ax.plot(*track[:, :2].T / scale, "o-", markevery=[0], markersize=4, label=label)
        sight = np.stack([track[0], middle, track[-1]])
        ax.plot(*sight[:, :2].T / scale, ":", color=line.get_color(), linewidth=0.8)
    ax.plot(*middle[:2] / scale, "k+", label="grid" if outline else "origin")
    if outline:
        ax.fill(*marks[[0, 2, 8, 6], :2].T / scale, color="k", alpha=0.25)
    ax.set(xlabel=f"x ({unit})", ylabel=f"y ({unit})", title="from above")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend()


def _sway(ax: Axes, antennas: Array, middle: Array) -> None:
    """How the antenna that moves most departs from the straight line that fits it."""
    track = antennas[np.ptp(antennas, axis=1).sum(1).argmax()]
    centred = track - track.mean(0)
    forward = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    forward *= 1 if (track[-1] - track[0]) @ forward >= 0 else -1
    side = np.cross([0, 0, 1], forward) if abs(forward[2]) < 0.99 else np.cross([1, 0, 0], forward)
    side /= np.linalg.norm(side)
    for label, direction in (("left", side), ("up", np.cross(forward, side))):
        ax.plot(centred @ forward, (centred @ direction).round(6), label=label)
    distance = np.linalg.norm(track - middle, axis=1).mean()
    ax.set(xlabel="along the track (m)", ylabel="off a straight line (m)")
    ax.set_title(f"track, at a range of {distance:,.0f} m")
    ax.legend()


def _spectrum(ax: Axes, pulses: Pulses, middle: Array, axes: Array) -> None:
    looks, half = axes @ pulses.looks(middle[None])[0], pulses.count / 2 * pulses.step
    near, far = (looks * (2 / LIGHT_SPEED) * (pulses.carrier + side) for side in (-half, half))
    # A line for each pulse, so that gaps show.
    ax.plot(*np.stack([near, far, np.full_like(near, np.nan)], -1).reshape(2, -1), linewidth=0.6)
    ax.set(xlabel="axis 0 (cycles/m)", ylabel="axis 1 (cycles/m)")
    ax.set_title(
        "spectrum: cells of {:.3g} x {:.3g} m".format(*sampling.resolution(pulses, middle, axes))
    )
    ax.set_aspect("equal", adjustable="datalim")
