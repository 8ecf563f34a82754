"""Whole formers on the GPU back ends, or on their stand-ins, against the float64 direct sum."""

from dataclasses import replace

import pytest
import scenes
import torch
from cases import (
    FORMERS,
    SMALL,
    adjoint_gap,
    image_error,
    noise,
    relative_error,
    tiny,
    torch_sum,
    white,
)
from gpu_stand_ins import DEVICE, ON_GPU, find

import torchsar
from torchsar import (
    ExactBackprojection,
    FactorizedBackprojection,
    backends,
    execute,
    memory,
    streaming,
)
from torchsar.plan.build import Builder
from torchsar.plan.moves import GATE
from torchsar.plan.search import Step
from torchsar.plan.trees import Planner
from torchsar.stages import Decimate, Gate

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs an NVIDIA GPU")


@pytest.fixture(params=["cuda", "triton"])
def name(request, monkeypatch):
    backend = find(request.param)
    monkeypatch.setitem(backends._TABLE, request.param, (DEVICE.type, lambda: backend))
    return request.param


@pytest.fixture
def small_tree(monkeypatch):
    """A turned grid too small to be worth any level, so its two are given in place of a search."""

    def given(planner, request):
        steps = Step((1, 2), GATE, 0), Step((3, 2), 14, 0)
        return Builder.start(request, follow_look=True).build(steps)

    monkeypatch.setattr(Planner, "plan", given)
    scene = replace(SMALL["north-up"](), frequency_step=337e6 / 250, num_frequencies=250)
    return replace(scene, positions=scene.positions[::4], shape=(30, 32))


def check(former, scene, scale=1.0):
    x, y = scale * white(scene), noise(*scene.shape, seed=1) / scale
    image, echo = former(x.to(DEVICE)), former.project(y.to(DEVICE))
    assert image.device.type == DEVICE.type
    assert image_error(scene, x, image.cpu()) < 0.8 * former.tolerance
    return adjoint_gap(x, image.cpu(), y, echo.cpu())


def test_a_tree_meets_the_default_tolerance(name, small_tree):
    scene = small_tree
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), backend=name)
    assert {type(level) for level in former.plan().levels} == {Gate, Decimate}
    assert all(
        level.weights.dtype == torch.float32
        for level in former.plan().levels
        if isinstance(level, Decimate)
    )
    assert name in str(former)
    assert check(former, scene) < 1e-5


@pytest.mark.parametrize(
    ("case", "tolerance"), [("bistatic", 1e-4), ("rail", 1e-2), ("terrain", 1e-5)]
)
def test_exact_meets_its_tolerance(case, tolerance, name):
    scene = SMALL[case]()
    heights = None if scene.heights is None else scene.heights[:19, :16]
    scene = replace(scene, shape=(19, 16), heights=heights)
    if scene.receiver_positions is not None:
        scene = replace(scene, receiver_positions=scene.receiver_positions[:140])
    scene = replace(scene, positions=scene.positions[:140], reference_range=None)
    former = ExactBackprojection(scene.grid(), scene.geometry(), tolerance=tolerance, backend=name)
    assert check(former, scene) < 1e-5


@pytest.mark.parametrize("name", ["triton"], indirect=True)
def test_a_loose_tolerance_takes_float16_at_any_scale(name, small_tree):
    scene = small_tree
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), tolerance=5e-3, backend=name)
    assert any(
        level.weights.dtype == torch.float16
        for level in former.plan().levels
        if isinstance(level, Decimate)
    )
    assert check(former, scene, scale=1e20) < 2e-3


@pytest.mark.parametrize("name", ["cuda"], indirect=True)
def test_polar_format_meets_its_tolerance(name):
    scene = replace(scenes.chip(48), shape=(30, 25))
    assert check(torchsar.PolarFormat(scene.grid(), scene.geometry(), backend=name), scene) < 1e-5


def test_position_gradients_at_725_km(name):
    scene = replace(scenes.orbit(400), shape=(12, 20))
    offset = torch.zeros(37, 3, dtype=torch.float64, device=DEVICE, requires_grad=True)
    geometry, x = scene.geometry().shifted(offset), white(scene)
    image = ExactBackprojection(scene.grid(), backend=name)(x.to(DEVICE), geometry)
    truth = torch_sum(
        x,
        scene.grid().points(),
        geometry.positions,
        geometry.reference_range,
        geometry.frequencies(),
    )
    found, true = (
        torch.autograd.grad(value.abs().square().sum(), offset, retain_graph=True)[0]
        for value in (image, truth)
    )
    assert relative_error(found, true) < 1e-3


@pytest.mark.parametrize("kind", FORMERS)
def test_a_host_history_larger_than_the_device_streams(kind, monkeypatch):
    """With no GPU, a second name for the CPU plays the device."""
    scene, device = SMALL["shuffled"](), torch.device(DEVICE.type, 0)
    former = kind(scene.grid(), scene.geometry(), window="taylor")
    x, y = white(scene, 2), noise(2, *scene.shape)
    whole = former(x), former.project(y)
    monkeypatch.setattr(backends, "workplace", lambda *_: device)
    monkeypatch.setattr(memory, "device_budget", lambda _: 10**7)
    monkeypatch.setattr(streaming, "_STAGE_BYTES", 10**5)
    assert len(streaming.runs((2, 1, 474, 449), y.nbytes, 8, device)) == 4
    streamed = former(x), former.project(y)
    assert all(result.is_cpu for result in streamed)
    assert max(map(relative_error, streamed, whole)) < 1.5 * former.tolerance
    assert adjoint_gap(x, streamed[0], y, streamed[1]) < 1e-5


@pytest.mark.skipif(ON_GPU, reason="needs a machine with no GPU")
def test_asking_for_cuda_with_no_gpu_raises():
    with pytest.raises(ValueError, match="backend 'cuda' needs an NVIDIA GPU"):
        ExactBackprojection(tiny().grid(), backend="cuda")


@needs_gpu
@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize("case", SMALL)
@pytest.mark.filterwarnings("ignore::torchsar.SamplingWarning")
def test_any_geometry_on_the_gpu(case, kind, name):
    scene = SMALL[case]()
    assert check(kind(scene.grid(), scene.geometry(), backend=name), scene) < 1e-5


@needs_gpu
@pytest.mark.parametrize("kind", FORMERS)
def test_a_planned_call_never_synchronizes_and_can_be_captured(kind, name):
    scene = SMALL["orbit"]()
    former, x = kind(scene.grid(), scene.geometry(), backend=name).cuda(), white(scene).cuda()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        former.project(former(x))
        torch.cuda.set_sync_debug_mode("error")
        try:
            former.project(former(x))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        image = former(x)
    x.copy_(fresh := white(scene, seed=3))
    graph.replay()
    assert image_error(scene, fresh, image.cpu()) < former.tolerance


@needs_gpu
def test_simulation_and_motion_compensation_stay_on_the_gpu():
    chips, _ = torchsar.simulate.ChipDataset(1, 64).sample(
        4, torch.Generator("cuda").manual_seed(0)
    )
    band = {"center_frequency": 9.6e9, "frequency_step": 1e6}
    ranges = 7e5 + torch.rand(4, 64, dtype=torch.float64)
    there, here = (
        torchsar.bulk_motion_compensation(x, ranges, **band)
        for x in (chips.samples, chips.samples.cpu())
    )
    assert chips.clean.is_cuda
    assert relative_error(there.cpu(), here) < 2e-6


def test_the_largest_scene_fits_a_16_gb_card_in_a_few_hundred_launches(monkeypatch):
    """The walk runs on meta tensors, with such a card's batches and kernels that only count."""
    scene, calls = scenes.orbit(), []
    card = backends.Backend("cuda", *[lambda *_: calls.append(1)] * 8, lambda _: 15 * 10**9 // 48)
    monkeypatch.setitem(backends._TABLE, "cuda", ("cpu", lambda: card))
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), backend="cuda")
    schedule = former._schedule(torch.complex64)[0]
    samples = torch.empty(1, 1, *schedule.samples, dtype=torch.complex64, device="meta")
    image = execute.run(schedule, card, samples, adjoint=False)
    assert 20 < len(calls) < 400
    assert samples.nbytes + image.nbytes + execute.working_memory(former.plan(), card, 8) < 10e9
