"""The formers' sum on a straight track, written in the two-dimensional spectrum.

Pixel `(i, j)` lies `r_j` along the beam's centre line from pulse `i`. The sum over pulses is then a
convolution, and stationary phase gives its transfer function. With `k = 4 pi f / c`, an along-track
wavenumber `kx = k sin(angle)`, and the samples' transform `S` over pulses,

    image[i, j] = sum over kx, k of  S(kx, k) H(kx, k, r_j) exp(j kx i spacing) / size

    H = sqrt(2 pi r cos(squint) / (k cos(angle)^3)) / spacing
        * exp(j (r k cos(angle - squint) - k reference_range + pi / 4))

`Strip` holds all of that but the sum over `k` of `exp(j (r_j - middle) k cos(angle - squint))`,
which is where range migration and chirp scaling differ.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar import checks, memory
from torchsar.grid import Grid
from torchsar.raw.chirp import phasor
from torchsar.stripmap.line import Line
from torchsar.windows import Window

_KEPT, _FADED = 3, 8  # Fresnel lengths past the track's own length, for a beam that is longer
_TAILS = 4  # Fresnel lengths of padding past the beam's edge
_WINDOW_POINTS = 4097


class Strip:
    """The pixels, the wavenumbers that reach them, and the tables of `H`, in float64 on the host.

    Attributes:
        reference: the range to which every pulse is referred.
        period: the depth in range after which the samples repeat.
        cells: pixels in a period, and `pitch` their spacing.
        middle: the range of the middle column, and `offsets` each column's from it.
        size: of the transform over pulses, with enough padding that nothing wraps round.
        rows: the whole multiples of its wavenumber step that lie in the beam. Where they number
            more than `size`, some of its bins serve twice.
    """

    def __init__(
        self,
        line: Line,
        squint: float,
        beamwidth: float,
        swath: tuple[float, float] | None,
        oversampling: float,
        window: Window,
    ) -> None:
        self.line, self.squint, self.beamwidth = line, squint, beamwidth
        low, high = line.wavenumbers[[0, -1]].tolist()
        self.period = 2 * math.pi / line.wavenumber_step
        extent = (high - low * math.cos(beamwidth / 2)) / line.wavenumber_step + 1
        self.cells = next_fast_len(math.ceil(extent * oversampling - 1e-6), real=True)
        self.pitch = self.period / self.cells
        self.reference = line.reference_range[line.num_pulses // 2].item()
        self._place_columns(swath)
        self._place_rows()
        self._weigh(window)

    @property
    def shape(self) -> tuple[int, int]:
        return self.line.num_pulses, len(self.offsets)

    @property
    def ranges(self) -> Tensor:
        return self.middle + self.offsets

    def narrowed(self, furthest: float) -> Strip:
        """This strip, less the columns that are further than that from the middle."""
        strip = copy.copy(self)
        strip.offsets = self.offsets[self.offsets.abs() <= furthest]
        strip._place_rows()
        return strip

    def grid(self, toward: Tensor) -> Grid:
        """The pixels, in the half-plane from the track through the point `toward`."""
        line, away = self.line, toward - self.line.start
        side = away - (away @ line.direction) * line.direction
        if side.norm() < max(line.wavelength, 1e-9 * away.norm().item()):
            raise ValueError(
                f"toward, {toward.tolist()}, lies on the line of flight: give a point of the "
                "scene, which says to which side the antenna looks"
            )
        sight = math.sin(self.squint) * line.direction + math.cos(self.squint) * side / side.norm()
        antenna = line.start + line.num_pulses // 2 * line.spacing * line.direction
        return Grid(
            self.shape,
            (line.spacing, self.pitch),
            center=antenna + self.middle * sight,
            axes=torch.stack([line.direction, sight]),
        )

    def blocks(self, most: int) -> Iterator[tuple[slice, Tensor]]:
        """Runs of at most `most` rows: their bins in the transform, and `kx` as `[rows, 1]`."""
        row = self.rows.start
        while row < self.rows.stop:
            first = row % self.size
            count = min(most, self.rows.stop - row, self.size - first)
            yield slice(first, first + count), self._kx(row, row + count)
            row += count

    def kx(self) -> Tensor:
        return self._kx(self.rows.start, self.rows.stop)

    def lit(self, kx: Tensor) -> tuple[Tensor, Tensor]:
        """The least and greatest `k` of the band at which each `kx` is in the beam."""
        band = self.line.wavenumbers[[0, -1]].tolist()
        low, high = (torch.full_like(kx, end) for end in band)
        for side in (-1, 1):  # side kx <= k bound
            bound = math.sin(side * self.squint + self.beamwidth / 2)
            if bound > 0:
                low = torch.maximum(low, side * kx / bound)
            elif bound < 0:
                high = torch.minimum(high, side * kx / bound)
        return torch.minimum(low, high).clamp(*band), high.clamp(*band)

    def radial(self, kx: Tensor, k: Tensor) -> Tensor:
        """`k cos(angle - squint)`, the wavenumber along the beam's centre line."""
        return kx * math.sin(self.squint) + across(kx, k) * math.cos(self.squint)

    def before(self, kx: Tensor, turns: Tensor | float = 0.0) -> Tensor:
        """The part of `H` that varies with `k`, at the middle range, turned by `turns` more."""
        k = self.line.wavenumbers
        ky = across(kx, k)
        place = ((torch.atan2(kx, ky) - self.squint) / self.beamwidth + 0.5).numpy()
        gain = np.interp(place, np.linspace(0, 1, len(self._beam)), self._beam, left=0, right=0)
        size = torch.from_numpy(gain) * (self._band * k) / (ky * ky.sqrt())
        phase = self.middle * self.radial(kx, k) - self.reference * k
        return size * phasor(phase / (2 * math.pi) + 1 / 8 + turns)

    def after(self, kx: Tensor, turns: Tensor) -> Tensor:
        """The part of `H` that varies with the column, turned by `turns`."""
        size = (2 * math.pi * math.cos(self.squint) * self.ranges).sqrt()
        size = size / (self.line.spacing * self.size)
        for end, steepness in self._fades:
            x = ((end - kx) * steepness).clamp(0, 1)
            size = size * x * x * (3 - 2 * x)
        return size * phasor(turns)

    def _kx(self, start: int, stop: int) -> Tensor:
        rows = torch.arange(start, stop, dtype=torch.float64, device="cpu")[:, None]
        return rows * (2 * math.pi / (self.size * self.line.spacing))

    def _place_columns(self, swath: tuple[float, float] | None) -> None:
        """Columns lie a whole number of pixels from the reference, whatever the swath."""
        nearest = math.floor(-self.reference / self.pitch + 0.5) + 1
        if swath is None:
            first = max(-(self.cells // 2), nearest)
            count = self.cells
        else:
            near, far = ((end - self.reference) / self.pitch for end in swath)
            if far - near > self.cells:
                raise ValueError(
                    f"swath is {swath[1] - swath[0]:.6g} m deep, but these samples repeat every "
                    f"{self.period:.6g} m of range"
                )
            # The samples' ranges lie about the reference or, as in FMCW radars, start at it.
            half = self.cells / 2 + 1
            if near < -half or far > (2 * half if near > -1 else half):
                checks.warn(
                    f"swath runs from {swath[0]:.6g} to {swath[1]:.6g} m, but these samples hold "
                    f"the {self.period:.6g} m about a range of {self.reference:.6g} m, so the "
                    "image will show aliases. Give slant ranges from the antenna, in metres"
                )
            first = max(math.ceil(near - 1e-6), nearest)
            count = min(max(math.floor(far + 1e-6) + 1 - first, 1), self.cells)
        self.middle = self.reference + (first + count // 2) * self.pitch
        self.offsets = torch.arange(count, dtype=torch.float64, device="cpu") - count // 2
        self.offsets *= self.pitch

    def _place_rows(self) -> None:
        """Find how far along track each column's kernel reaches.

        It reaches to the beam's edges. But no pulse is further from a pixel's own than the track is
        long, so a longer kernel is faded out there, which bounds the padding.
        """
        line, cosine, slope = self.line, math.cos(self.squint), math.tan(self.squint)
        depth, k = self.ranges * cosine, line.wavenumbers[[0, -1], None]
        fresnel = (2 * math.pi * self.ranges / k[0]).sqrt() / cosine
        length, ends, reach = line.num_pulses * line.spacing, [], 0.0
        self._fades: list[tuple[Tensor, Tensor]] = []  # where each ends in kx, and its steepness
        for side in (-1, 1):
            tangents = (side * slope + (length + n * fresnel) / depth for n in (_KEPT, _FADED))
            kept, faded = ((k * tangent.atan().sin()).amax(0) for tangent in tangents)
            self._fades.append((side * faded, side / (faded - kept).clamp(min=1e-12)))
            edge = torch.minimum(faded, k * math.sin(side * self.squint + self.beamwidth / 2))
            ends.append(side * edge.max().item())
            furthest = depth * (edge / across(edge, k) - side * slope) + _TAILS * fresnel
            reach = max(reach, furthest.max().item())
        self.size = next_fast_len(line.num_pulses + math.ceil(reach / line.spacing), real=True)
        first, last = (end * self.size * line.spacing / (2 * math.pi) for end in ends)
        self.rows = range(math.floor(first), math.ceil(last) + 1)
        memory.require(128 * len(self.rows), torch.device("cpu"), "a beam this wide")

    def _weigh(self, window: Window) -> None:
        """A named window spans the beam and the band. Given weights belong to the samples."""
        count = len(self.line.wavenumbers)
        self._beam, band = np.ones(2), np.ones(count)
        if window.name:
            self._beam, band = (
                window._sample(np.arange(float(n))) for n in (_WINDOW_POINTS, count)
            )
        elif window.given:
            band = window.given[1][:: -1 if self.line.falling else 1].copy()
        self._band = torch.from_numpy(band)


def across(kx: Tensor, k: Tensor) -> Tensor:
    """`k cos(angle)`. It is kept above zero where no wave travels, which is outside every beam."""
    return torch.maximum(k * k - kx * kx, 1e-6 * k * k).sqrt()
