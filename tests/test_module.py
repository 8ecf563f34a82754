"""A former as part of a model: casts, copies, odd inputs, workers and threads."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from cases import FORMERS, SMALL, noise, relative_error, tiny, white
from torch import nn
from torch.utils.data import DataLoader

from torchsar import ExactBackprojection, FactorizedBackprojection, simulate

SCENE = SMALL["chip"]()


class Model(nn.Module):
    def __init__(self, kind=FactorizedBackprojection):
        super().__init__()
        self.former = kind(SCENE.grid(), SCENE.geometry(), window="taylor")
        self.head = nn.Conv2d(1, 1, 3)

    def forward(self, samples):
        return self.head(self.former(samples).abs()[None])


@pytest.mark.parametrize("cast", ["half", "bfloat16", "float", "double", "cpu"])
def test_casting_a_parent_leaves_the_geometry_exact(cast):
    model, x = Model(), white(SCENE)
    before = model.former(x)
    assert torch.equal(getattr(model, cast)().former(x), before)
    assert model.former.geometry.positions.dtype == torch.float64


def saved_and_loaded(model):
    torch.save(model, stream := io.BytesIO())
    return torch.load(io.BytesIO(stream.getvalue()), weights_only=False)


def through_state_dict(model):
    torch.save(model.state_dict(), stream := io.BytesIO())
    fresh = Model(type(model.former))
    fresh.load_state_dict(torch.load(io.BytesIO(stream.getvalue()), weights_only=True))
    return fresh


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize(
    "trip",
    [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded, through_state_dict],
)
def test_round_trips(trip, kind):
    model, x = Model(kind), white(SCENE)
    before, twin = model(x), trip(model)
    del model
    assert torch.equal(twin(x), before)


def test_autocast_leaves_the_former_alone(backend):
    former, x = (
        FactorizedBackprojection(SCENE.grid(), SCENE.geometry(), backend=backend),
        white(SCENE),
    )
    with torch.autocast("cpu", torch.bfloat16):
        inside = former(x)
    assert torch.equal(inside, former(x))


def test_meta_tensors():
    model = Model().to("meta")
    x = torch.empty(5, 192, 192, dtype=torch.complex64, device="meta", requires_grad=True)
    image = model.former(x)
    image.abs().sum().backward()
    assert (image.device.type, image.shape, x.grad.shape) == ("meta", (5, 192, 192), x.shape)
    assert model.former.project(image, SCENE.geometry().to("meta")).is_meta
    assert model.to_empty(device="cpu").former(white(SCENE)).isfinite().all()


VIEWS = {
    "transposed": lambda x: x.mT.contiguous().mT,
    "sliced": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "padded rows": lambda x: torch.cat([x, x], -1)[..., : x.shape[-1]],
    "conjugated": lambda x: x.conj(),
    "negated": lambda x: torch._neg_view(x),
    "expanded": lambda x: x[:1, :1].expand_as(x),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_equal_their_plain_copies_and_are_not_changed(view):
    former = FactorizedBackprojection(SCENE.grid(), SCENE.geometry())
    x = VIEWS[view](white(SCENE, 2))
    plain = x.resolve_conj().resolve_neg().contiguous().clone()
    assert torch.equal(former(x), former(plain))
    assert torch.equal(former.project(x), former.project(plain))
    assert torch.equal(x, plain)


def test_a_plan_made_in_inference_mode_can_train_and_outputs_can_change_in_place():
    scene = tiny()
    with torch.inference_mode():
        former = ExactBackprojection(scene.grid(), scene.geometry())
        former(white(scene))
    x = white(scene).requires_grad_()
    former(x).mul_(2).backward(y := noise(9, 11))
    assert relative_error(x.grad, 2 * former.project(y)) < 1e-6


def test_threads_share_a_former():
    former, x = FactorizedBackprojection(SCENE.grid(), SCENE.geometry()), white(SCENE, 8)
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(former, x))
    assert all(torch.equal(image, former(one)) for image, one in zip(images, x, strict=True))


def test_the_thread_count_does_not_change_the_result():
    former, x = FactorizedBackprojection(SCENE.grid(), SCENE.geometry()), white(SCENE)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(former.project(former(x)))
    finally:
        torch.set_num_threads(threads)
    assert relative_error(*results) < 1e-6


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_make_the_same_chips(start):
    dataset = simulate.ChipDataset(4, 48, with_geometry=True)
    chips, geometry = next(iter(DataLoader(dataset, batch_size=4)))
    batches = list(DataLoader(dataset, batch_size=2, num_workers=2, multiprocessing_context=start))
    for field, whole in enumerate(chips):
        assert torch.equal(torch.cat([batch[0][field] for batch in batches]), whole)
    assert torch.equal(batches[1][1].positions, geometry.positions[2:])
    assert relative_error(dataset.former(chips.samples, geometry), chips.degraded) < 2e-3
