"""The default grid shows the whole scene and no alias: on strips, off centre and on terrain."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sarkit import verification
from test_imaging import write_dem
from test_writers import complaints

import torchsar
from torchsar import io, simulate
from torchsar.imaging import form_image, grids

PLACE = (-14.28, -170.56, 40.0)


def shown(image, targets):
    """The peak at each target, and the brightest pixel that is far from all of them."""
    magnitude, frame = image.pixels.abs().clone(), image.frame
    peaks = []
    for target in targets:
        i, j = (round(float(index)) for index in image.to_pixel(*frame.to_geodetic(target)))
        assert 0 <= i < image.shape[0]
        assert 0 <= j < image.shape[1]
        peaks.append(magnitude[i - 1 : i + 2, j - 1 : j + 2].max().item())
        magnitude[max(i - 6, 0) : i + 7, max(j - 6, 0) : j + 7] = 0
    return np.array(peaks), magnitude.max().item()


def strip(squint, heading, targets, sway=0.0):
    """3 km of track, whose range window is under 100 m."""
    track = simulate.straight_track(3000, 3000.0, squint=squint, heading=heading)
    along, middle = (track[-1] - track[0]) / 3000, track.mean(0)
    if sway:
        track = simulate.sway(track, sway, generator=torch.Generator().manual_seed(0))
    beam = torchsar.Beam(0.01, (-middle @ along / middle.norm()).asin().item())
    geometry = torchsar.Geometry(track, 9.5e9, 1.6e6, 48, reference_range=middle.norm(), beam=beam)
    points = torch.tensor(targets)[:, None] * along
    return io.Collection(simulate.point_targets(geometry, points), geometry).located(*PLACE), points


@pytest.mark.parametrize("squint", [0.0, 0.1, -0.35])
@pytest.mark.parametrize("options", [{}, {"north_up": True}, {"plane": "slant"}], ids=str)
def test_a_squinted_strip_keeps_its_whole_length(squint, options, tmp_path):
    collection, targets = strip(squint, 0.05, [-1300.0, -500.0, 0.0, 800.0, 1300.0])
    io.write_cphd(path := tmp_path / "strip.cphd", collection)
    for source in (collection, path):
        peaks, rest = shown(image := form_image(source, **options), targets)
        assert peaks.min() > 0.7 * peaks.max() > 15 * rest
    image.save(tmp_path / "strip.nitf")
    assert not complaints(verification.SicdConsistency, tmp_path / "strip.nitf")
    assert not complaints(verification.CphdConsistency, path, thorough=True)


def test_a_strip_is_cut_to_its_range_window_and_not_in_length():
    collection, targets = strip(0.2, 1.0, [-1200.0, 1200.0])
    axes = collection.acquisition.ground_axes(io.looks.pulses_of(collection.geometry), np.zeros(3))
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * (1300, 400) @ axes
    wide = replace(collection, acquisition=replace(collection.acquisition, footprint=corners))
    peaks, rest = shown(image := form_image(wide), targets)
    assert peaks.min() > 20 * rest
    length, width = image.shape * image.grid.spacing.numpy()
    assert length == pytest.approx(2600, abs=2)
    assert 70 < width < 130


def test_a_centre_past_the_declared_end_of_a_strip_gets_what_is_lit():
    collection, targets = strip(0.0, 0.0, [1000.0, 1300.0])
    corners = np.array([[-1, -1, 0], [-1, 1, 0], [1, 1, 0], [1, -1, 0]]) * (400.0, 30, 0)
    short = replace(collection, acquisition=replace(collection.acquisition, footprint=corners))
    shuffled = short[np.random.default_rng(0).permutation(len(short))]
    image = form_image(shuffled, center=collection.frame.to_geodetic(targets[0])[:2])
    peaks, rest = shown(image, targets)
    assert peaks.min() > 20 * rest


def test_the_beam_of_a_file_does_not_swing_as_its_platform_sways(tmp_path):
    collection, targets = strip(0.0, 0.5, [-800.0, 0.0, 800.0], sway=2.0)
    io.write_cphd(path := tmp_path / "strip.cphd", collection)
    peaks, rest = shown(form_image(path), targets)
    assert peaks.min() > 0.6 * peaks.max() > 5 * rest


def test_a_beam_that_all_but_stares_gets_its_footprint():
    track = simulate.straight_track(256, 200.0, squint=0.3)
    beam = torchsar.Beam(0.01, boresight=0.01 * (track - track.mean(0)) - track)
    grid = torchsar.Grid.fit(torchsar.Geometry(track, 9.5e9, 1.2e6, 128, beam=beam))
    assert (grid.shape * grid.spacing.numpy() > 40).all()


@pytest.mark.parametrize(
    "geometry",
    [
        torchsar.Geometry(simulate.circular_track(2400), 3e8, 1.2e6, 64),
        torchsar.Geometry(simulate.straight_track(1, 1.0), 9.5e9, 1.2e6, 64),
        torchsar.Geometry(
            simulate.straight_track(256, 3.0, ground_range=200.0, altitude=30.0),
            *(9.5e9, 0.6e6, 256),
            reference_range=0.0,
        ),
    ],
    ids=["circle", "one pulse", "fmcw"],
)
def test_another_centre_gets_a_grid_that_needs_no_warning(geometry):
    target = (0.0, 30.0, 0.0)
    collection = io.Collection(simulate.point_targets(geometry, [target]), geometry).located(*PLACE)
    image = form_image(collection, center=collection.frame.to_geodetic(target)[:2])
    middle = image.pixels[image.shape[0] // 2, image.shape[1] // 2]
    assert middle.abs() > 0.99 * image.pixels.abs().max()


def test_on_terrain_the_range_window_lies_about_the_reference_range(tmp_path):
    track = simulate.straight_track(128, 100.0)
    geometry = torchsar.Geometry(track, 9.5e9, 1.2e6, 128, reference_range=track.norm(dim=-1) + 40)
    target = (0.0, 22.0, -85.0)  # 64 m past the origin's range, in a window from -22 to 102 m
    collection = io.Collection(simulate.point_targets(geometry, [target]), geometry).located(*PLACE)
    dem = write_dem(tmp_path / "dem.tif", PLACE, np.full((61, 61), PLACE[2] - 85))
    image = form_image(collection, dem=dem, geoid=0)
    assert image.pixels.all()
    assert shown(image, [target])[0] == image.pixels.abs().max().item()


def spotlight(folder, targets, heading=0.0):
    geometry = torchsar.Geometry(
        simulate.orbital_track(256, 20e3, heading=heading), 9.5e9, 1.2e6, 256
    )
    samples = simulate.point_targets(geometry, targets)
    io.write_cphd(folder / "a.cphd", io.Collection(samples, geometry).located(*PLACE))
    return folder / "a.cphd"


@pytest.mark.parametrize("north_up", [False, True])
@pytest.mark.parametrize("target", [(0.0, 65.0, 0.0), (50.0, 0.0, 0.0), (-35.0, -45.0, 0.0)])
def test_another_centre_brings_no_ghost_of_the_far_side(target, north_up, tmp_path):
    path = spotlight(tmp_path, [target, np.negative(target)], heading=0.1)
    center = io.Frame.at(*PLACE).to_geodetic(target)[:2]
    peaks, rest = shown(image := form_image(path, center=center, north_up=north_up), [target])
    assert peaks[0] > 20 * rest
    assert image.to_pixel(*center) == pytest.approx(np.array(image.shape) // 2, abs=0.01)


@pytest.mark.parametrize("north_up", [False, True])
def test_terrain_beyond_the_range_window_is_blank_and_not_a_ghost(north_up, tmp_path):
    near = (0.0, -47.0, 28.2)  # the ground falls away from the radar, which is to the south
    path = spotlight(tmp_path, [near])
    slope = PLACE[2] + 0.6 * 5 * (np.indices((61, 61))[0] - 30)
    dem = write_dem(tmp_path / "dem.tif", PLACE, slope)
    with pytest.warns(torchsar.SamplingWarning, match="the terrain carries .*% of the scene"):
        image = form_image(path, dem=dem, north_up=north_up)
    peaks, rest = shown(image, [near])
    assert peaks[0] > 20 * rest
    with pytest.warns(torchsar.SamplingWarning, match="will show aliases"):
        peaks, rest = shown(form_image(path, dem=dem, extent=(100, 140)), [near])
    assert rest > 0.5 * peaks[0]


def test_a_deep_range_window_loses_nothing_to_terrain_along_the_look():
    geometry = torchsar.Geometry(simulate.orbital_track(64, 5e3, heading=0.4), 9.5e9, 5e4, 640)
    acquisition = io.Collection(torch.ones(64, 640), geometry).located(*PLACE).acquisition
    axes = acquisition.ground_axes(io.looks.pulses_of(geometry), np.zeros(3))
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * 60 @ axes
    choice = grids.choose(
        geometry, replace(acquisition, footprint=corners), grids.Wishes(), draped=True
    )
    level = choice.grid
    hills = 500 * torch.linspace(-1, 1, level.shape[1]).double().expand(level.shape)
    raised = torchsar.Grid(level.shape, level.spacing, axes=level.axes, heights=hills)
    replace(choice, grid=raised).clear_outside(pixels := torch.ones(level.shape))
    assert pixels.all()
