"""Formers on torch_xla's CPU plug-in, which .ci/run installs in an environment of its own."""

import os
import re
from dataclasses import replace

import pytest
import scenes
import torch
from cases import SMALL, aliases_allowed, image_error, noise, relative_error, white

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, PolarFormat, backends

# With these set, torch_xla looks for no TPU and asks no metadata server.
os.environ |= {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}
torch_xla = pytest.importorskip("torch_xla")
metrics = pytest.importorskip("torch_xla.debug.metrics")


def on_device(*tensors):
    moved = [tensor.to(torch_xla.device()) for tensor in tensors]
    torch_xla.sync(wait=True)
    metrics.clear_all()
    return moved


def compilations():
    torch_xla.sync(wait=True)
    return metrics.counter_value("UncachedCompile") or 0


def step(former, x, y):
    """The image, the samples' gradient, and the HLO that makes them."""
    x = x.detach().requires_grad_()
    image = former(x)
    (gradient,) = torch.autograd.grad(image, x, y)
    hlo = torch_xla._XLAC._get_xla_tensors_hlo([image, gradient])
    assert not metrics.executed_fallback_ops()
    torch_xla.sync(wait=True)
    return image.detach().cpu(), gradient.cpu(), hlo


def check(former, scene, samples=None):
    x, y = white(scene) if samples is None else samples, noise(*scene.shape, seed=1)
    image, gradient, hlo = step(former, *on_device(x, y))
    assert image_error(scene, x, image) < former.tolerance
    # The true gradient, at a few pulses, is the echo of every pixel.
    some = scene.geometry().select(slice(None, None, len(x) // 2))
    points, gains = scene.grid().points().flatten(0, 1), y.flatten().to(torch.complex128)
    truth = torchsar.simulate.point_targets(some, points, gains)
    assert relative_error(gradient[:: len(x) // 2], truth) < 2 * former.tolerance
    assert not re.search(r" (gather|scatter|fft|dynamic-slice)\(|f64\[\d|c128\[\d", hlo)
    return hlo


@pytest.mark.parametrize("name", ["chip", "rough", "orbit", "terrain"])
def test_the_default_tolerance_with_no_gather_and_no_fallback(name):
    scene = SMALL[name]()
    assert " dot(" in check(FactorizedBackprojection(scene.grid(), scene.geometry()), scene)


def test_gotcha(gotcha_folder):
    scene, samples = scenes.gotcha()
    with aliases_allowed():
        former = FactorizedBackprojection(scene.grid(), scene.geometry())
    check(former, scene, torch.from_numpy(samples))


@pytest.mark.parametrize("kind", [ExactBackprojection, PolarFormat])
def test_the_other_formers(kind):
    scene = scenes.chip(64)
    check(kind(scene.grid(), scene.geometry(), window=None), scene)


@pytest.mark.parametrize(("tolerance", "passes"), [(3e-2, 1), (3e-4, 3), (1e-5, 6)])
def test_every_operand_is_a_bfloat16_piece(tolerance, passes):
    scene = scenes.chip(96)
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), tolerance=tolerance)
    hlo, plan = check(former, scene), former.to(torch_xla.device()).plan()
    made = {
        name: (kind, op, re.findall(r"%[\w.-]+", rest))
        for name, kind, op, rest in re.findall(r"(%[\w.-]+) = (\w+)\[\S* ([\w-]+)\((.*)", hlo)
    }

    def source(name):
        kind, op, operands = made[name]
        return (
            source(operands[0])
            if op in ("reshape", "broadcast", "convert") and kind != "bf16"
            else kind
        )

    dots = [operands for _, op, operands in made.values() if op == "dot"]
    filters = sum(bool(level.pulses) + bool(level.frequencies) for level in plan.levels)
    assert len(dots) == 2 * passes * (filters + 1)
    assert {source(operand) for operands in dots for operand in operands} == {"bf16"}
    assert ("opt-barrier" in hlo) == (passes > 1)


def test_graphs_do_not_grow_with_tiles_and_are_compiled_once(monkeypatch):
    small = replace(backends.choose("matmul", torch.device("cpu")), batch_bytes=lambda _: 1 << 20)
    monkeypatch.setitem(backends._TABLE, "matmul", (None, lambda: small))
    batches, graphs = [], []
    for shrink in (96, 32):
        scene = scenes.orbit(shrink)
        former = FactorizedBackprojection(scene.grid(), scene.geometry()).to(torch_xla.device())
        check(former, scene)
        plan = former.plan()
        batches.append(plan.batches)
        graphs.append(compilations())
        assert graphs[-1] <= 4 * len(plan.levels) + 4
        step(former, *on_device(white(scene, seed=5), noise(*scene.shape, seed=6)))
        assert compilations() == 0
    assert batches[1] > max(5 * batches[0], 3 * graphs[1])


def test_a_training_step_with_a_batch_and_motion_compensation():
    scene, device = scenes.chip(48), torch_xla.device()
    geometry, former = (
        scene.geometry(),
        FactorizedBackprojection(scene.grid(), scene.geometry(), window="taylor"),
    )
    move = torch.linspace(-3.0, 3e3, 48, dtype=torch.float64)
    band = {
        "center_frequency": geometry.frequencies()[24].item(),
        "frequency_step": scene.frequency_step,
    }
    raw = torchsar.bulk_motion_compensation(white(scene, 3), -move, **band)
    target = former(white(scene, 3))

    def train(where):
        x, wanted = raw.to(where), torch.view_as_real(target).to(where)
        gain = torch.full((48, 1), 0.5).to(where).requires_grad_()
        optimizer, losses = torch.optim.SGD([gain], 0.05), []
        for index in range(4):
            if index == 2:
                on_device()
            optimizer.zero_grad()
            image = former(torchsar.bulk_motion_compensation(x * gain, move, **band))
            loss = (torch.view_as_real(image) - wanted).square().mean()
            loss.backward()
            optimizer.step()
            torch_xla.sync()
            losses.append(loss.detach().cpu())
        return torch.stack(losses)

    truth, losses = train("cpu"), train(device)
    assert compilations() == 0
    assert not metrics.executed_fallback_ops()
    assert losses[-1] < 0.8 * losses[0]
    assert relative_error(losses, truth) < 1e-3


def test_compilation_autocast_and_the_check():
    scene = scenes.chip(48)
    former, x = FactorizedBackprojection(scene.grid(), scene.geometry()), white(scene)
    (there,) = on_device(x)
    assert image_error(scene, x, torch.compile(former, backend="openxla")(there).cpu()) < 3e-4
    with torch.autocast("xla", torch.bfloat16):
        assert image_error(scene, x, former(there).cpu()) < 3e-4
    assert former.check(there)


def test_position_gradients_come_from_the_host():
    scene, gradients = scenes.chip(32), []
    for where in ("cpu", torch_xla.device()):
        offset = torch.zeros(32, 3, dtype=torch.float64, requires_grad=True)
        image = FactorizedBackprojection(scene.grid())(
            white(scene).to(where), scene.geometry().shifted(offset)
        )
        gradients += torch.autograd.grad(image, offset, noise(32, 32, seed=1).to(where))
    assert relative_error(*gradients) < 1e-4


def test_complex128_is_refused():
    scene = scenes.chip(32)
    with pytest.raises(TypeError, match="complex64"):
        FactorizedBackprojection(scene.grid(), scene.geometry())(
            *on_device(white(scene, dtype=torch.complex128))
        )
