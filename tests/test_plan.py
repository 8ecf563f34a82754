"""What the planner decides, with no kernel run."""

from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import SMALL, aliases_allowed, image_error, tiny, white

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, execute
from torchsar.backends import choose
from torchsar.stages import Decimate


def plan_of(scene, kind=FactorizedBackprojection, **options):
    with aliases_allowed():
        return kind(scene.grid(), scene.geometry(), **options).plan()


@pytest.mark.parametrize("name", ["orbit", "north-up", "turned-over", "squinted"])
def test_tiles_cover_each_pixel_once(name):
    scene = SMALL[name]()
    plan = plan_of(scene)
    covered = np.zeros(scene.shape[::-1] if plan.transposed else scene.shape, int)
    for _, top, bottom, left, right in plan.last.tiles.tolist():
        j = np.arange(left, right)
        i = np.arange(top, bottom)[:, None] + plan.last.shear.numpy()[j]
        inside = (i >= 0) & (i < len(covered))
        covered[i[inside], np.broadcast_to(j, i.shape)[inside]] += 1
    assert (covered == 1).all()


def test_a_small_job_gets_no_levels():
    assert plan_of(tiny()).levels == ()


def test_a_track_too_rough_to_decimate_is_still_right():
    scene = scenes.chip(192)
    scene = replace(
        scene, positions=scene.positions + np.random.default_rng(0).normal(0, 3, (192, 3))
    )
    with aliases_allowed():
        former = FactorizedBackprojection(scene.grid(), scene.geometry())
    assert not any(isinstance(level, Decimate) for level in former.plan().levels)
    x = white(scene)
    assert image_error(scene, x, former(x)) < 3e-4


@pytest.mark.parametrize(
    "name", ["shuffled", "north-up", "bistatic", "rough", "gap", "moving-reference"]
)
def test_awkward_geometry_costs_little_more_per_pixel(name):
    easy, hard = SMALL["orbit"](), SMALL[name]()
    assert plan_of(hard).cost / np.prod(hard.shape) < 1.6 * plan_of(easy).cost / np.prod(easy.shape)


def test_the_largest_scene_is_cheap_and_lean():
    scene = scenes.orbit()
    plan = plan_of(scene)
    assert plan.cost < plan_of(scene, ExactBackprojection).cost / 100
    assert execute.working_memory(plan, choose("cpp", torch.device("cpu")), 8) < 2e9


def test_print_shows_the_plan():
    scene = SMALL["drone"]()
    with aliases_allowed():
        text = str(FactorizedBackprojection(scene.grid(), scene.geometry(), window="taylor"))
    for word in (
        "levels",
        "decimate",
        "backproject",
        "tiles of",
        "predicted error -7",
        "memory",
        "taylor",
    ):
        assert word in text
    assert "per call" in str(ExactBackprojection(scene.grid()))


def test_progress_adds_up_to_the_whole_call(monkeypatch):
    scene, shares = SMALL["squinted"](), []
    monkeypatch.setattr(torchsar.progress, "advance", shares.append)
    FactorizedBackprojection(scene.grid(), scene.geometry())(white(scene, 3))
    assert len(shares) > 3
    assert sum(shares) == pytest.approx(1)
