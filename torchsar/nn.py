"""The formers, as `nn.Module`s."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from torchsar import backends, checks, compiled, linear, report, tracing, verification
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.operators import Settings
from torchsar.plan.budget import LEAST_TOLERANCE
from torchsar.products.records import ProductPlan
from torchsar.scene import Scene
from torchsar.stages import Algorithm, Plan, Schedule
from torchsar.windows import Window, WindowSpec


class Former(nn.Module):
    """Computes the sum of `torchsar.geometry` on a grid's pixels, and its adjoint.

    What the constructor gets is constant, and is planned once per device and dtype. A geometry or
    a grid that changes, or that is learned, goes to the call instead. The former has no parameters
    or buffers, so casting a model leaves its float64 geometry alone.

    Args:
        grid: the pixels.
        geometry: the pulses, or None to give them with each call.
        tolerance: the relative L2 error against the float64 sum, for white samples, with no gain
            fitted. The planner meets it with 2 dB in reserve, or raises.
        window: None; "taylor", "hamming" or "kaiser"; ("taylor", sidelobe_db, nbar) or
            ("kaiser", beta); or (pulse weights, frequency weights).
        backend: "auto" for the fastest on the input's device, or "cpp", "cuda", "triton", "torch"
            or "matmul".
    """

    _algorithm: ClassVar[Algorithm]
    _grid: Grid
    _geometry: Geometry | None
    _settings: Settings

    def __init__(
        self,
        grid: Grid,
        geometry: Geometry | None,
        *,
        tolerance: float,
        window: WindowSpec,
        backend: str,
    ) -> None:
        super().__init__()
        checks.instance(grid, "grid", Grid)
        if geometry is not None:
            checks.instance(geometry, "geometry", Geometry)
        for name, value in (("grid", grid), ("geometry", geometry)):
            if value is not None and value.requires_grad:
                raise ValueError(
                    f"{name} requires a gradient, but a constructor's is constant: pass it to the "
                    f"call, as former(samples, {name}={name})"
                )
        if not isinstance(tolerance, Real):
            raise TypeError(f"tolerance must be a number such as 3e-4, not {tolerance!r}")
        if not LEAST_TOLERANCE <= tolerance < 1:
            raise ValueError(
                f"tolerance {tolerance} is out of reach: it is a relative error from "
                f"{LEAST_TOLERANCE} up to 1, such as 3e-4 for -70 dB"
            )
        self._grid, self._geometry = grid, geometry
        self._settings = Settings(
            self._algorithm, float(tolerance), Window.parse(window), backends.check(backend)
        )
        self._prepare()

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def geometry(self) -> Geometry | None:
        return self._geometry

    @property
    def tolerance(self) -> float:
        return self._settings.tolerance

    def forward(
        self, samples: Tensor, geometry: Geometry | None = None, grid: Grid | None = None
    ) -> Tensor:
        """The image `[..., rows, columns]` of complex samples `[..., pulses, frequencies]`."""
        return self._run(samples, geometry, grid, adjoint=False)

    def project(
        self, image: Tensor, geometry: Geometry | None = None, grid: Grid | None = None
    ) -> Tensor:
        """The echo `[..., pulses, frequencies]` of a reflectivity map: the exact adjoint."""
        return self._run(image, geometry, grid, adjoint=True)

    @tracing.eager
    @torch.no_grad()
    def check(
        self,
        samples: Tensor,
        geometry: Geometry | None = None,
        grid: Grid | None = None,
        *,
        pixels: int = 256,
    ) -> verification.Report:
        """Form the image, and measure its error against the float64 sum at some of its pixels.

        The report also names NaN, aliasing and coarse pixels. It is true if the tolerance is met.
        """
        image, settings = self(samples, geometry, grid), self._settings
        geometry, grid = geometry or self._geometry, grid or self._grid
        assert geometry is not None
        samples = samples.to(backends.precise(samples.device))
        return verification.verify(
            image, samples, geometry, grid, settings.window, settings.tolerance, pixels=pixels
        )

    @tracing.eager
    def plan(self, dtype: torch.dtype = torch.complex64) -> Plan | ProductPlan:
        """The plan for the constructor's scene on the former's device, made now if need be.

        Where the sum is cut into parts that have a plan each, this is the first.
        """
        if isinstance(schedule := self._schedule(dtype)[0], ProductPlan):
            return schedule
        if not (parts := schedule.parts):
            raise ValueError("the beam lights no pixel of the grid, so there is nothing to plan")
        return parts[0].plan

    def _schedule(self, dtype: torch.dtype) -> tuple[Schedule | ProductPlan, backends.Backend]:
        if self._constant is None:
            raise ValueError("this former has no geometry of its own, so it plans with each call")
        scene, call, _ = self._constant
        operator = call.bind(scene)
        device, backend = operator.place(self._settings.home)
        return operator.schedule(device, backend, dtype), backend

    def _run(
        self, signal: Tensor, geometry: Geometry | None, grid: Grid | None, adjoint: bool
    ) -> Tensor:
        constant = self._constant if geometry is None and grid is None else None
        geometry = self._geometry if geometry is None else geometry
        grid = self._grid if grid is None else grid
        if geometry is None:
            raise ValueError("geometry is missing: give it to the constructor or to the call")
        if constant is None:
            scene, call, handle = self._scene(geometry, grid), None, self._handle
        else:
            scene, call, handle = constant
        count = geometry.num_frequencies
        _check_signal(signal, adjoint, grid.shape if adjoint else (geometry.num_pulses, count))
        if tracing.wants_op(signal):
            return torch.ops.torchsar.form(signal, *scene, adjoint, handle, count, grid.shape)
        return linear.apply(
            signal, scene, adjoint, call or linear.Call(self._settings, count, grid.shape)
        )

    def _scene(self, geometry: Geometry, grid: Grid) -> Scene:
        checks.instance(geometry, "geometry", Geometry)
        checks.instance(grid, "grid", Grid)
        checks.broadcast(geometry=geometry.batch_shape, grid=grid.batch_shape)
        self._settings.window.check(geometry.num_pulses, geometry.num_frequencies)
        return Scene.of(geometry, grid)

    @tracing.eager
    @torch.inference_mode(False)
    def _prepare(self) -> None:
        """Make what cannot be stored: handles, and the cache of plans."""
        self._handle = compiled.register(self._settings)
        self._constant: tuple[Scene, linear.Call, Tensor] | None = None
        if self._geometry is not None:
            # Autograd cannot save tensors made in inference mode, but it can save their copies.
            scene = self._scene(self._geometry, self._grid).map(
                lambda t: t.clone() if t.is_inference() else t
            )
            call = linear.Call(
                self._settings, self._geometry.num_frequencies, self._grid.shape, kept=True
            )
            self._constant = scene, call, compiled.register(call)
            if all(part is None or (part.numel() and not part.is_meta) for part in scene):
                call.bind(scene)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds public values and plain data only, so that later releases can open it."""
        state, settings = super().__getstate__(), self._settings
        for name in ("_handle", "_constant", "_settings"):
            del state[name]
        options = settings.tolerance, settings.window.spec, settings.backend
        return state | {"options": options, "home": str(settings.home)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        (tolerance, window, backend), home = state.pop("options"), state.pop("home")
        super().__setstate__(state)
        self._settings = Settings(self._algorithm, tolerance, Window.parse(window), backend)
        if torch.cuda.is_available():
            self._settings.home = torch.device(home)
        self._prepare()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Plans follow the input's device. A move says where an input on the host is formed.
        device = fn(torch.empty(0, device=self._settings.home)).device
        if device.type != "meta":
            self._settings.home = device
        return super()._apply(fn, recurse)

    @tracing.eager
    def extra_repr(self) -> str:
        window = self._settings.window
        lines = [
            f"{self._grid}, {self._geometry or 'geometry given per call'}",
            f"tolerance={self.tolerance:g}, window={window}",
        ]
        if self._constant is not None:
            try:
                lines += report.describe(*self._schedule(torch.complex64), torch.complex64.itemsize)
            except ValueError as error:
                lines.append(f"no plan: {error}")
        return "\n".join(lines)


def _check_signal(signal: Tensor, adjoint: bool, shape: tuple[int, int]) -> None:
    name, meaning = (
        ("image", "the grid's shape") if adjoint else ("samples", "pulses by frequencies")
    )
    checks.signal(signal, name)
    if signal.shape[-2:] != shape:
        hint = ": swap the last two dimensions" if signal.shape[-2:] == shape[::-1] else ""
        raise ValueError(
            f"{name} must have shape [..., {shape[0]}, {shape[1]}], {meaning}, "
            f"not {list(signal.shape)}{hint}"
        )


class ExactBackprojection(Former):
    """Sums every pulse into every pixel. It plans in closed form, so it suits changing geometry.

    See `Former` for the arguments.
    """

    _algorithm = "exact"

    def __init__(
        self,
        grid: Grid,
        geometry: Geometry | None = None,
        *,
        tolerance: float = 1e-4,
        window: WindowSpec = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(grid, geometry, tolerance=tolerance, window=window, backend=backend)


class FactorizedBackprojection(Former):
    """The same sum through a tree of ever smaller tiles, each with its own small phase history.

    The planner picks the levels, and ends them in backprojection or in polar format. Where
    factorizing does not pay, or cannot meet the tolerance, it picks fewer, down to none. See
    `Former` for the arguments.
    """

    _algorithm = "factorized"

    def __init__(
        self,
        grid: Grid,
        geometry: Geometry | None = None,
        *,
        tolerance: float = 3e-4,
        window: WindowSpec = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(grid, geometry, tolerance=tolerance, window=window, backend=backend)


class PolarFormat(Former):
    """The same sum by two-dimensional FFTs, read at each pixel's apparent position.

    The planner cuts the image into tiles over which the wavefront is flat to the tolerance, and a
    wide aperture into sub-apertures. Where none will do, it raises. See `Former` for the arguments.
    """

    _algorithm = "polar"

    def __init__(
        self,
        grid: Grid,
        geometry: Geometry | None = None,
        *,
        tolerance: float = 3e-3,
        window: WindowSpec = None,
        backend: str = "auto",
    ) -> None:
        super().__init__(grid, geometry, tolerance=tolerance, window=window, backend=backend)
