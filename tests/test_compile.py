"""torch.compile, and the custom ops that it sees."""

import gc

import pytest
import torch
from cases import FORMERS, SMALL, noise, relative_error, tiny, white
from torch.autograd import forward_ad

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, Geometry, Grid
from torchsar.scene import Scene

SCENE = tiny()
pytestmark = pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def assert_compiles(function, *inputs, backend="aot_eager", **options):
    results = []
    for run in (function, torch.compile(function, fullgraph=True, backend=backend, **options)):
        leaves = [value.clone().requires_grad_() for value in inputs]
        output = run(*leaves)
        results.append([output, *torch.autograd.grad(output.abs().square().sum(), leaves)])
    assert max(map(relative_error, *results)) < 1e-5


@pytest.mark.parametrize("kind", FORMERS)
def test_a_planned_former_is_one_graph(kind):
    scene = SMALL["chip"]()
    former = kind(scene.grid(), scene.geometry(), window="taylor")
    assert_compiles(former, white(scene, 2))
    assert_compiles(former.project, noise(*scene.shape))


@pytest.mark.parametrize("kind", FORMERS)
def test_geometry_and_grid_built_in_the_graph(kind):
    former, reference = kind(SCENE.grid()), torch.from_numpy(SCENE.reference())

    def form(samples, positions, heights):
        geometry = Geometry(positions, 9.3e9, 3e7, 17, reference_range=reference)
        return former(samples, geometry, Grid((9, 11), (0.2, 0.2), heights=heights))

    assert_compiles(form, white(SCENE), torch.from_numpy(SCENE.positions), torch.zeros(9, 11))


def test_new_geometry_does_not_recompile():
    former, x = ExactBackprojection(SCENE.grid()), white(SCENE)
    compiled = torch.compile(former, fullgraph=True, backend="aot_eager")
    compiled(x, SCENE.geometry())
    moved = SCENE.geometry().shifted([0.0, 0.3, 0.0])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(compiled(x, moved), former(x, moved))


def test_dynamic_shapes_and_many_formers():
    geometry = SCENE.geometry()
    run = torch.compile(lambda former, x: former(x), fullgraph=True, backend="aot_eager")
    for k in range(12):  # more than Dynamo would recompile for
        former = ExactBackprojection(SCENE.grid(), geometry.shifted([0.0, 0.1 * k, 0.0]))
        x = white(SCENE, 2 + k)
        assert torch.equal(run(former, x), former(x))


def test_inductor():
    geometry = SCENE.geometry()
    planned, free = (
        FactorizedBackprojection(SCENE.grid(), geometry),
        ExactBackprojection(SCENE.grid()),
    )

    def model(samples, offset, ranges):
        moved = torchsar.bulk_motion_compensation(
            samples, ranges, center_frequency=9.6e9, frequency_step=3e7
        )
        return planned(moved) + free(samples.conj(), geometry.shifted(offset))

    zeros = torch.zeros(20, 3, dtype=torch.float64)
    assert_compiles(model, white(SCENE, 2), zeros, zeros[:, 0] + 0.1, backend="inductor")


@pytest.mark.parametrize("adjoint", [False, True])
def test_opcheck(adjoint):
    former = ExactBackprojection(Grid((9, 11), 0.2, heights=torch.zeros(9, 11)))
    scene = Scene.of(SCENE.geometry(), former.grid)
    x, y, sizes = white(SCENE, 2), noise(2, 9, 11), (former._handle, 17, (9, 11))
    learned = scene._replace(antennas=scene.antennas.clone().requires_grad_())
    signal = (y if adjoint else x).clone().requires_grad_()
    reports = [
        torch.library.opcheck(torch.ops.torchsar.form, (signal, *learned, adjoint, *sizes)),
        torch.library.opcheck(torch.ops.torchsar.form_gradient, (x, y, *scene, adjoint, *sizes)),
        torch.library.opcheck(
            torch.ops.torchsar.ramp, (signal, *torch.rand(2, signal.shape[1]).double())
        ),
    ]
    assert {result for report in reports for result in report.values()} == {"SUCCESS"}


def test_transforms_inside_a_compiled_function_are_right_or_raise():
    former, (x, v) = ExactBackprojection(SCENE.grid(), SCENE.geometry()), white(SCENE, 2)

    def model(samples):
        band = {"center_frequency": 9.6e9, "frequency_step": 3e7}
        return former(torchsar.bulk_motion_compensation(samples, torch.ones(20), **band))

    def dual(samples):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(model(forward_ad.make_dual(samples, v))).tangent

    for function in (
        dual,
        lambda s: torch.func.jvp(model, (s,), (v,))[1],
        torch.func.grad(lambda s: model(s).abs().sum()),
        lambda s: torch.vmap(former)(s[None]),
    ):
        torch.compiler.reset()
        assert relative_error(torch.compile(function, backend="aot_eager")(x), function(x)) < 1e-6
        torch.compiler.reset()
        with pytest.raises(torch._dynamo.exc.Unsupported):
            torch.compile(function, backend="aot_eager", fullgraph=True)(x)


@pytest.mark.parametrize("number", [int, float, lambda hertz: [hertz]])
def test_frequencies_keep_their_digits_when_they_become_dynamic(number):
    former, x, track = ExactBackprojection(SCENE.grid()), white(SCENE), SCENE.geometry().positions

    def form(start):
        return former(x, Geometry(track, start, 3e7, 17))

    compiled = torch.compile(form, fullgraph=True, backend="aot_eager")
    for hertz in (9_500_000_001, 9_600_000_333, 9_700_000_555):
        assert torch.equal(compiled(number(hertz)), form(number(hertz)))


def test_a_compiled_backward_pass_outlives_its_former():
    former, x = ExactBackprojection(SCENE.grid(), SCENE.geometry()), white(SCENE).requires_grad_()
    expected = former.project(y := noise(9, 11))
    image = torch.compile(lambda f, s: f(s), fullgraph=True, backend="aot_eager")(former, x)
    del former
    gc.collect()
    image.backward(y)
    assert torch.equal(x.grad, expected)


@pytest.mark.filterwarnings("ignore")
def test_other_tracers_record_large_results_and_changing_geometry():
    former, (x, v) = (
        ExactBackprojection(Grid((1100, 1000), 0.001), SCENE.geometry()),
        white(SCENE, 2, 4),
    )
    assert torch.equal(torch.func.linearize(former, x)[1](v), former(v))

    def form(samples, offset):
        return former(samples, SCENE.geometry().shifted(offset))

    traced = torch.jit.trace(form, (x, torch.zeros(3)), check_trace=False)
    assert torch.equal(traced(v, torch.ones(3)), form(v, torch.ones(3)))
