"""What the pictures put on the screen."""

import numpy as np
import pytest
import scenes
import torch
from cases import noise
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import torchsar
from torchsar import display, quality


def rendered(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[::-1, :, :3]


@pytest.mark.parametrize(("shape", "gain"), [((900, 700), 1e30), ((2500, 2051), 1e-30)])
def test_single_pixels_reach_the_screen_at_their_places(shape, gain):
    image = torch.full(shape, 0.01j * gain)
    i, j = np.random.default_rng(0).integers(60, np.array(shape) - 60, (20, 2)).T
    image[i, j] = gain
    grid, figure = torchsar.Grid(shape, (0.5, -0.4), center=(7, 0, 0)), Figure((4, 3), dpi=60)
    ax = torchsar.show(image, grid, ax=figure.subplots())
    screen = rendered(figure)[..., 0]
    for x, y in ax.transData.transform(grid.points()[i, j, :2]).astype(int):
        assert screen[y - 1 : y + 2, x - 1 : x + 2].max() == 255
    (left, bottom), (right, top) = ax.bbox.get_points().astype(int)
    assert 30 < np.median(screen[bottom:top, left:right]) < 128  # the clutter is a dark grey


def test_nan_is_neither_black_nor_white():
    image, figure = np.ones((400, 400)), Figure((3, 2), dpi=50)
    image[100:300, 100:300] = np.nan
    ax = torchsar.show(image, ax=figure.subplots())
    screen = rendered(figure)
    x, y = ax.transData.transform((200, 200)).astype(int)
    assert screen[y, x, 2] > screen[y, x, 0]


def test_a_response_is_drawn_with_its_measures():
    line = np.sinc((np.arange(99) - 50.2) / 2)
    response = quality.point_response(np.outer(line, line), torchsar.Grid((99, 99), (0.5, 1)))
    first, second = display.show_response(response, figure=Figure()).axes[1:3]
    assert first.get_title().startswith("width 0.886 m\nsidelobes: peak -13.3 dB")
    offsets, decibels = second.lines[0].get_data()
    assert np.interp(1.0, offsets, decibels) == pytest.approx(20 * np.log10(2 / np.pi), abs=0.02)


def test_a_geometry_is_drawn_in_its_units():
    scene = scenes.bistatic()
    above, _, spectrum = display.show_geometry(scene.geometry(), scene.grid(), figure=Figure()).axes
    assert above.get_xlabel() == "x (km)"
    assert np.allclose(above.lines[0].get_xydata(), scene.positions[:, :2] / 1e3)
    assert above.lines[2].get_label() == "receiver, 0.7 km up"

    chip = scenes.chip(64).geometry()
    spectrum = display.show_geometry(chip, figure=Figure()).axes[2]
    assert np.nanmean(spectrum.lines[0].get_ydata()) == pytest.approx(0.866 * 64.04, rel=0.01)
    with pytest.raises(ValueError, match="one collection at a time"):
        display.show_geometry(torchsar.Geometry.stack([chip, chip]))


@pytest.mark.parametrize(("side", "dpi"), [(1500, 73), (700, 87)])
def test_no_point_is_lost_at_an_edge(side, dpi):
    image, figure = torch.full((side, side), 0.01), Figure((3, 2), dpi=dpi, facecolor="black")
    pixels = np.array([(0, 300), (side - 1, 400), (400, 0), (300, side - 1), (0, 0)])
    image[*pixels.T] = 1
    ax = torchsar.show(image, ax=figure.subplots())
    screen = rendered(figure)[..., 0]
    for x, y in ax.transData.transform(pixels).astype(int):
        assert screen[y - 1 : y + 2, x - 1 : x + 2].max() == 255


def test_a_blank_margin_leaves_the_stretch_alone():
    image = noise(60, 60)
    image[30, 30] = 30
    alone, padded = (
        torchsar.show(pixels, ax=Figure().subplots()).images[0].get_clim()
        for pixels in (image, torch.nn.functional.pad(image, (0, 120)))
    )
    assert padded == pytest.approx(alone)


def test_an_axis_is_called_x_only_if_the_other_leaves_x_alone():
    grid = torchsar.Grid((8, 8), 1.0, axes=[[1.0, 0, 0], [0.6, 0.8, 0]])
    ax = torchsar.show(np.ones((8, 8)), grid, ax=Figure().subplots())
    assert ax.get_xlabel() == "axis 0 from the centre (m)"
