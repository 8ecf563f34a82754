"""What range migration and chirp scaling share: the module, and the transforms over pulses."""

from __future__ import annotations

import math
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from torchsar import backends, checks, memory, tracing
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.raw.arguments import number
from torchsar.stripmap.doppler import warn_of_ghosts
from torchsar.stripmap.line import Line
from torchsar.stripmap.strip import Strip
from torchsar.windows import Window, WindowSpec

_WIDEST = math.radians(80)  # from broadside: the transfer function is singular at 90
_CACHED, _AT_ONCE = 1 << 17, 1 << 24  # elements in a block on a CPU, and on other devices


class Stage(Protocol):
    """Takes some rows of the spectrum from `[items, rows, frequencies]` to columns, and back."""

    def forward(self, spectrum: Tensor) -> Tensor: ...

    def adjoint(self, focused: Tensor) -> Tensor: ...


class StripFormer(nn.Module):
    """The formers' sum over the pulses whose beam holds the pixel, for a straight, even track.

    Row `i` is the beam's centre line at pulse `i`, and a column is a range along that line. `grid`
    has the pixels' positions. Gain and phase are those of backprojection on that grid.

    The tables are made once per device and dtype. The module has no parameters or buffers.

    Args:
        geometry: one monostatic track. It is refused if it strays from an evenly sampled line by
            a sixteenth of a wavelength.
        squint: of the beam's centre from broadside, in radians. It is positive ahead.
        beamwidth: the angle along track that is summed, in radians.
        toward: any point of the scene. The pixels lie in the plane through it and the track.
        swath: the nearest and furthest range. The default is all that the samples hold, about the
            middle pulse's reference range.
        oversampling: pixels per resolution cell in range, at least.
        window: as for the other formers, but a named one spans the beam, not the track.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        squint: float,
        beamwidth: float,
        toward: Values = (0.0, 0.0, 0.0),
        swath: tuple[float, float] | None = None,
        oversampling: float = 1.25,
        window: WindowSpec = None,
    ) -> None:
        super().__init__()
        line = Line.fit(geometry)
        if geometry.requires_grad:
            raise ValueError(
                "geometry requires a gradient, but this former's is constant: detach it, or learn "
                "it through ExactBackprojection or FactorizedBackprojection"
            )
        squint = number(squint, "squint", signed=True, zero=True)
        beamwidth = number(beamwidth, "beamwidth")
        if (widest := abs(squint) + beamwidth / 2) > _WIDEST:
            raise ValueError(
                f"squint and beamwidth are in radians, and these reach {math.degrees(widest):.4g} "
                "degrees from broadside. Past 80, use backprojection"
            )
        if not 1 <= number(oversampling, "oversampling") <= 64:
            raise ValueError(f"oversampling must be from 1 to 64, not {oversampling}")
        point = checks.real(toward, "toward").detach().cpu()
        if point.shape != (3,):
            raise ValueError(f"toward must be one point of shape [3], not {list(point.shape)}")
        line.require_straight(widest)
        self._window = Window.parse(window)
        self._window.check(geometry.num_pulses, geometry.num_frequencies)

        strip = Strip(line, squint, beamwidth, _swath(swath), oversampling, self._window)
        self._strip = strip = self._adapt(strip, swath is not None)
        self._geometry, self._grid = geometry, strip.grid(point)
        # What little the antenna strays is taken out along the beam's centre line.
        self._shift = strip.reference - line.reference_range - line.departure @ self._grid.axes[1]
        self._stages: dict[tuple[torch.device, torch.dtype], list[tuple[slice, Stage]]] = {}
        warn_of_ghosts(line, squint, beamwidth, *strip.ranges[[0, -1]].tolist())

    @property
    def geometry(self) -> Geometry:
        return self._geometry

    @property
    def grid(self) -> Grid:
        """Where the pixels lie. With a squint, its axes are not at right angles."""
        return self._grid

    @property
    def ranges(self) -> Tensor:
        """Each column's range at the beam's centre."""
        return self._strip.ranges

    @property
    def padded_shape(self) -> tuple[int, int]:
        """The samples' shape once padded: over pulses against wrapping, and to oversample range."""
        return self._strip.size, self._strip.cells

    def ground_grid(self, height: float = 0.0) -> Grid:
        """Where the pixels lie on level ground, at the same ranges from every pulse as `grid`."""
        height = number(height, "height", signed=True, zero=True)
        memory.require(160 * math.prod(self._grid.shape), torch.device("cpu"), "this grid")
        return Grid.from_points(self._strip.line.swing(self._grid.points(), height))

    @tracing.eager
    def forward(self, samples: Tensor) -> Tensor:
        """The image `[..., pulses, columns]` of complex samples `[..., pulses, frequencies]`."""
        line = self._strip.line
        checks.signal(samples, "samples")
        checks.ends_with(samples, "samples", line.num_pulses, len(line.wavenumbers))
        samples = line.realign(line.rising(samples), self._shift)
        return _Linear.apply(self._weigh(samples), self, False)

    @tracing.eager
    def project(self, image: Tensor) -> Tensor:
        """The echo `[..., pulses, frequencies]` of a reflectivity map: the exact adjoint."""
        line = self._strip.line
        checks.signal(image, "image")
        checks.ends_with(image, "image", *self._grid.shape)
        samples = self._weigh(_Linear.apply(image, self, True))
        return line.rising(line.realign(samples, -self._shift))

    def extra_repr(self) -> str:
        strip = self._strip
        return (
            f"{self._grid}, {self._geometry}\n"
            f"squint={strip.squint:.4g}, beamwidth={strip.beamwidth:.4g}, window={self._window}\n"
            f"ranges {strip.ranges[0]:.7g} to {strip.ranges[-1]:.7g} m, "
            f"padded to {strip.size} x {strip.cells}"
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_stages": {}}

    def _adapt(self, strip: Strip, chosen: bool) -> Strip:
        """The strip that this method can form, or a refusal. A `chosen` swath must be kept."""
        return strip

    def _stage(self, kx: Tensor, like: Tensor) -> Stage:
        """The tables of some rows, with the dtype and device of `like`."""
        raise NotImplementedError

    def _weigh(self, samples: Tensor) -> Tensor:
        if self._window.given is None:
            return samples
        return samples * torch.from_numpy(self._window.given[0]).to(samples.real)[:, None]

    def _run(self, signal: Tensor, adjoint: bool) -> Tensor:
        """Transform over pulses, run each stage on its rows, and transform back.

        Each step works in blocks that stay in a CPU's cache, and writes to a buffer that every
        item shares, since a fresh array costs about as much as a transform.
        """
        strip, (pulses, given) = self._strip, signal.shape[-2:]
        made = len(strip.line.wavenumbers) if adjoint else strip.shape[1]
        shape = (*signal.shape[:-1], made)
        if signal.is_meta or not signal.numel():
            return signal.new_empty(shape)
        block = _CACHED if signal.is_cpu else _AT_ONCE
        source = signal.reshape(-1, pulses, given)
        group = min(len(source), max(1, block // (strip.size * strip.cells)))
        key = signal.device, signal.dtype
        tables = 0 if key in self._stages else 4 * len(strip.rows) * strip.cells
        needed = tables + math.prod(shape) + group * strip.size * (given + made)
        memory.require(needed * signal.itemsize, signal.device, "this strip")
        if key not in self._stages:
            runs = strip.blocks(max(1, block // strip.cells))
            self._stages[key] = [(bins, self._stage(kx, signal)) for bins, kx in runs]

        allocate = backends.choose("auto", signal.device).allocate
        result = allocate(shape, signal, zeros=False)
        buffers = [allocate((group, strip.size, n), signal, zeros=False) for n in (given, made)]
        targets, width = result.view(-1, pulses, made).split(group), max(8, block // strip.size)
        for items, target in zip(source.split(group), targets, strict=True):
            spectrum, focused = (buffer[: len(items)] for buffer in buffers)
            for part, into in zip(items.split(width, -1), spectrum.split(width, -1), strict=True):
                into.copy_(torch.fft.fft(part, strip.size, -2))
            focused.zero_()
            for bins, stage in self._stages[key]:
                focused[:, bins].add_(
                    (stage.adjoint if adjoint else stage.forward)(spectrum[:, bins])
                )
            for part, into in zip(focused.split(width, -1), target.split(width, -1), strict=True):
                into.copy_(torch.fft.ifft(part, dim=-2, norm="forward")[:, :pulses])
        return result


class _Linear(torch.autograd.Function):
    """The rule of `torchsar.linear`, for a map with no scene to learn."""

    @staticmethod
    def forward(*args: Any) -> Tensor:
        signal, former, adjoint = args
        return former._run(signal, adjoint)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.former, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor, None, None]:
        return _Linear.apply(grads[0], ctx.former, not ctx.adjoint), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Linear.apply(tangents[0], ctx.former, ctx.adjoint)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        return _Linear.apply(args[0].movedim(in_dims[0], 0), *args[1:]), 0


def _swath(swath: Values | None) -> tuple[float, float] | None:
    if swath is None:
        return None
    ends = checks.real(swath, "swath")
    if ends.shape != (2,) or not 0 <= ends[0] < ends[1]:
        raise ValueError(f"swath must be (near, far), two rising ranges in metres, not {swath!r}")
    return ends[0].item(), ends[1].item()
