"""The ways in which vendors' CPHD files differ from the clean case, each on a file of its own."""

import gzip
import re
import sys

import numpy as np
import pytest
import torch
from cases import relative_error
from lxml import etree
from sarkit import cphd
from vendor_files import C, Vendor, response, rewrite, total, write_version_0_3

import torchsar
from torchsar import io
from torchsar.stages import Decimate

pytestmark = pytest.mark.filterwarnings(
    "error::torchsar.io.FileWarning", "ignore:.*Capella declares:torchsar.io.FileWarning"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scène 1.CPHD"


def with_target(name="umbra", at=(4.0, -3.0), **sizes):
    vendor = Vendor(name, **sizes)
    vendor.signal = vendor.echo(target := vendor.point(*at))
    return vendor, target


def test_01_version_0_3_is_mapped_and_its_later_channels_are_in_place(path):
    (first, one), (second, two) = with_target(pulses=40), with_target(at=(-2, 5), samples=90)
    write_version_0_3(path, [first, second])
    assert response(io.read_cphd(path), one) == pytest.approx(1, abs=0.01)
    assert response(later := io.read_cphd(path, channel=2), two) == pytest.approx(1, abs=0.01)
    assert (later.samples.shape, later.acquisition.labels.start.year) == ((96, 90), 2012)


def test_01_what_cannot_be_mapped_is_refused_by_name(path, monkeypatch):
    with pytest.raises(ValueError, match="RefFreqIndex"):
        io.read_cphd(write_version_0_3(path, [Vendor()], "<RefFreqIndex>2</RefFreqIndex>"))
    monkeypatch.setitem(sys.modules, "sarpy.io.phase_history.cphd0_3_elements.CPHD", None)
    with pytest.raises(ValueError, match="pip install sarpy"):
        io.read_cphd(path)
    path.write_bytes(b"BegPreamble\nVersion CPHD3.0\n")
    with pytest.raises(ValueError, match=r"came before 0\.3"):
        io.read_cphd(path)


def test_02_nested_parameters_are_read_from_their_own_offsets(path):
    vendor, target = with_target()
    assert vendor.load("PVP/TxAntenna/TxACX")["Offset"] < vendor.load("PVP/RcvTime")["Offset"]
    for name in ("TxACX", "TxACY", "TxEB", "RcvACX", "RcvACY", "RcvEB"):
        vendor.pvp[name] = 1e30
    assert response(io.read_cphd(vendor.write(path)), target) == pytest.approx(1, abs=1e-4)


def test_02_version_1_0_1(path):
    vendor, target = with_target("capella")
    rewrite(vendor.write(path), lambda text: text.replace("cphd/1.1.0", "cphd/1.0.1"))
    path.write_bytes(path.read_bytes().replace(b"CPHD/1.1.0", b"CPHD/1.0.1"))
    assert io.open_cphd(path).layout.version == "1.0.1"
    assert response(io.read_cphd(path), target) == pytest.approx(1, abs=1e-4)


def test_03_padded_sets_and_integer_parameters(path):
    vendor, target = with_target()
    vendor.set("Data/NumBytesPVP", 376 + 40)
    vendor.pvp["PulseNumber"] = 2**64 - 1  # a NaN, if it were read as a float
    collection = io.read_cphd(vendor.write(path))
    assert len(collection) == 96
    assert response(collection, target) == pytest.approx(1, abs=1e-4)


def test_04_channels_out_of_order_that_share_their_parameters(path):
    vendor = Vendor()
    cross, burst = vendor.noise(1), vendor.noise(2)
    vendor.set("Channel/RefChId", "burst 2")
    vendor.write(path, [("cross", "HV", cross), ("burst 2", "HH", burst)])
    for wanted, signal in (
        ("Primary", vendor.signal),
        ("hv", cross),
        ("H:V", cross),
        (None, burst),
    ):
        assert relative_error(io.read_cphd(path, channel=wanted).samples, signal) < 1e-7
    with pytest.raises(ValueError, match="several channels are 'HH': choose from 'Primary'"):
        io.read_cphd(path, channel="HH")
    with pytest.raises(ValueError, match=r"1\.CPHD: it has no channel 'VV'.*'cross' \(H:V\)"):
        io.read_cphd(path, channel="VV")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("kind", "rounding"), [("CF8", 2e-7), ("CI4", 1e-4), ("CI2", 0.02)])
def test_05_06_each_format_is_scaled_once_as_sarpy_has_it(kind, rounding, path):
    from sarpy.io.phase_history.cphd import CPHDReader

    vendor = Vendor("capella")
    vendor.set("Data/SignalArrayFormat", kind)
    vendor.signal = vendor.noise()
    samples = io.read_cphd(vendor.write(path)).samples
    assert samples.dtype == torch.complex64
    assert relative_error(samples, vendor.signal) < rounding
    assert relative_error(samples, CPHDReader(str(path))[:, :]) < 2e-7


def test_07_capellas_sign_is_corrected_reported_and_can_be_overridden(path):
    vendor, target = with_target("capella")
    with pytest.warns(io.FileWarning, match="Capella declares the phase sign"):
        collection = io.read_cphd(vendor.write(path))
    assert response(collection, target) == pytest.approx(1, abs=1e-4)
    assert "-1 is used" in repr(collection)
    assert abs(response(io.read_cphd(path, sign=1), target)) < 0.05


def test_07_a_true_positive_sign_is_conjugated(path):
    vendor = Vendor()
    vendor.true_sign = 1
    vendor.set("Global/SGN", "+1")
    vendor.signal = 1j * vendor.echo(target := vendor.point(4, -3))
    assert response(io.read_cphd(vendor.write(path)), target) == pytest.approx(-1j, abs=1e-4)


def jittered(pulses=96, samples=512, shift=0.05, stretch=1e-4):
    vendor, rng = Vendor(pulses=pulses, samples=samples), np.random.default_rng(0)
    vendor.pvp["SC0"] += vendor.pvp["SCSS"] * rng.uniform(0, shift, pulses)
    vendor.pvp["SCSS"] *= 1 - rng.uniform(0, stretch, pulses)
    return vendor


def test_08_each_pulse_keeps_its_own_frequencies(path):
    vendor = jittered()
    vendor.signal = vendor.echo(target := vendor.point(30, 3))
    assert response(io.read_cphd(vendor.write(path)), target) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("shift", "stretch"), [(0.0045, 2.8e-6), (7.0, 2e-3)])
def test_08_the_gate_puts_jittering_pulses_on_one_axis(shift, stretch, path):
    vendor = jittered(shift=shift, stretch=stretch)
    vendor.signal = vendor.noise()
    grid = torchsar.Grid((40, 30), 0.5)
    whole, gated = io.read_cphd(vendor.write(path)), io.read_cphd(path, grid=grid)
    assert gated.geometry.start_frequency.ndim == gated.geometry.frequency_step.ndim == 0
    points = grid.points()[::13, ::14].flatten(0, 1)
    assert relative_error(total(gated, points), total(whole, points)) < 1e-5


def test_08_so_that_they_factorize(path):
    grid = torchsar.Grid((256, 256), 0.2)
    gated = io.read_cphd(jittered(pulses=768, shift=0.4).write(path), grid=grid)
    levels = torchsar.FactorizedBackprojection(grid, gated.geometry).plan().levels
    assert any(isinstance(level, Decimate) for level in levels)
    in_memory = io.read_cphd(path).steadied(grid)
    assert relative_error(in_memory.samples, gated.samples) < 1e-5


def test_09_samples_outside_the_band_are_dropped(path):
    vendor = Vendor(samples=160)
    vendor.pvp["SCSS"] *= 159 / 127
    vendor.pvp["TOA1"] = 0
    vendor.pvp["SC0"] -= 20 * vendor.pvp["SCSS"]
    vendor.pvp["FX2"][5] -= 2.5 * vendor.pvp["SCSS"][5]
    vendor.signal = vendor.echo(target := vendor.point(4, -3))
    vendor.signal[:, :20] = vendor.signal[:, 148:] = vendor.signal[5, 145:] = 1e6
    collection = io.read_cphd(vendor.write(path))
    assert collection.samples.shape == (96, 128)
    assert response(collection, target) == pytest.approx(1 - 3 / 96 / 128, abs=1e-4)


def test_10_a_moving_reference_point_with_what_a_beam_needs(path):
    vendor = Vendor("capella")
    along = vendor.load("SceneCoordinates/ReferenceSurface/Planar/uIAX")
    vendor.pvp["SRPPos"] = vendor.center + np.linspace(-3500, 3500, 96)[:, None] * along
    vendor.pvp["aFDOP"] = -2 / C * vendor.rates(vendor.pvp["SRPPos"]).mean(0)
    vendor.signal = vendor.echo(target := vendor.point(4, -3))
    collection = io.read_cphd(vendor.write(path))
    assert response(collection, target) == pytest.approx(1, abs=0.003)
    acquisition = collection[10:].acquisition
    assert acquisition.moving
    assert acquisition.times == pytest.approx(cphd.compute_t_ref_from_pvps(vendor.pvp)[10:])
    center, duration = acquisition.dwell.times(collection.frame.to_local(target + 8e3 * along))
    assert (center, duration) == pytest.approx((1.99189 + 0.73255, 1.83138 - 0.02987), abs=1e-3)


def test_11_only_normal_vectors_are_kept_and_the_rest_are_counted(path):
    vendor, target = with_target()
    vendor.pvp["SIGNAL"][[3, 4, 50, 51, 52, 90]] = 0, 0, 2, 2, 2, 3
    vendor.signal[vendor.pvp["SIGNAL"] != 1] = 1e6
    collection = io.read_cphd(vendor.write(path))
    assert response(collection, target) == pytest.approx(1, abs=1e-4)
    assert "of 96 vectors: 2 zeroed, 3 noise only, 1 possibly corrupt" in repr(collection)
    assert len(io.read_cphd(path, signals=(1, 3))) == 91


def test_12_invalid_vectors_with_no_signal_flag(path):
    vendor, target = with_target()
    for node in (vendor.find("PVP/SIGNAL"), vendor.find("Channel/Parameters/SignalNormal")):
        node.getparent().remove(node)
    for row, name in enumerate(("TxTime", "TxPos", "RcvPos", "SRPPos", "SC0", "FX2")):
        vendor.pvp[name][9 * row] = vendor.signal[9 * row] = np.nan
    vendor.pvp["TxPos"][95] = 0
    vendor.signal[70, 5] = np.inf
    with pytest.warns(io.FileWarning, match="zeroed 1 vectors"):
        collection = io.read_cphd(vendor.write(path))
    assert "7 with invalid parameters" in repr(collection)
    assert response(collection, target) == pytest.approx(88 / 89, abs=1e-4)
    vendor.pvp["TxTime"] = np.nan
    with pytest.raises(ValueError, match="no valid vector"):
        io.read_cphd(vendor.write(path))


def test_13_dropped_pulses_and_a_drifting_rate(path):
    vendor = Vendor(pulses=300)
    vendor.pvp = np.delete(vendor.pvp, np.r_[40:52, 200:300:7])
    vendor.signal = vendor.echo(vendor.point(4, -3))
    collection, grid = io.read_cphd(vendor.write(path)), torchsar.Grid((48, 48), 0.25)
    image = torchsar.FactorizedBackprojection(grid, collection.geometry)(collection.samples)
    assert image[24 + 16, 24 - 12].item() / vendor.signal.size == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_14_the_toa_domain_is_transformed(sign, path):
    vendor = Vendor(samples=203)
    pvp, target = vendor.pvp, vendor.point(4, -3)
    bandwidth, carrier = pvp["FX2"] - pvp["FX1"], (pvp["FX1"] + pvp["FX2"]) / 2
    pvp["SCSS"] = 1 / (1.3 * bandwidth)
    pvp["SC0"] = pvp["SCSS"] * (np.arange(96) % 5 - 80.3)
    delay = vendor.delays(target)[0] * (1 + pvp["aFDOP"])
    # A sinc under a slow envelope, so that the response ends within the vector.
    late = (pvp["SC0"] - delay)[:, None] + np.arange(203) * pvp["SCSS"][:, None]
    late *= bandwidth[:, None]
    phase = np.exp(2j * np.pi * sign * carrier * delay)[:, None]
    vendor.signal = np.sinc(0.8 * late) * np.exp(-((late / 12) ** 2)) * phase
    vendor.set("Global/DomainType", "TOA")
    vendor.set("Global/SGN", sign)
    collection = io.read_cphd(vendor.write(path))
    assert response(collection, target) == pytest.approx(1, abs=0.005)  # a whole number of samples
    assert abs(np.angle(response(collection, target))) < 1e-4


def test_15_the_troposphere_follows_the_standard_or_the_vendor(path):
    vendor, target = with_target("capella")
    vendor.pvp["TDTropoSRP"] = delay = 2 * 3.0 / C
    compensated = io.read_cphd(vendor.write(path))
    assert response(compensated, target) == pytest.approx(1, abs=1e-4)
    assert "troposphere: standard" in repr(compensated)
    vendor.signal = vendor.echo(target, extra_delay=delay)
    matched = io.read_cphd(vendor.write(path), troposphere="vendor")
    assert response(matched, target) == pytest.approx(1, abs=1e-3)
    assert "troposphere: remove" in repr(matched)

    for collector, metres in (("Umbra-09", 0.0), ("ICEYE-X7", 2.4 / np.sin(np.radians(69.64)))):
        (vendor := Vendor()).set("CollectionID/CollectorName", collector)
        plain, matched = io.open_cphd(vendor.write(path)), io.open_cphd(path, troposphere="vendor")
        nearer = plain.geometry.reference_range - matched.geometry.reference_range
        assert nearer[48].item() == pytest.approx(metres, rel=0.01)


@pytest.mark.parametrize(
    ("edit", "slip"),
    [
        (lambda text: text.replace("SPOTLIGHT", "EXPERIMENTAL"), "ModeType.*EXPERIMENTAL"),
        (lambda text: re.sub(r' xmlns="[^"]*"', "", text), "namespace is missing"),
        (lambda text: text.replace("<PVP>", "<PVP><!-- all --><Spare><Offset>46</Offset>"
                                   "<Format>U8</Format></Spare>"), "Spare"),
    ],
)  # fmt: skip
def test_16_schema_slips_are_warnings(edit, slip, path):
    vendor, target = with_target()
    with pytest.warns(io.FileWarning, match=f"breaks the schema.*{slip}"):
        collection = io.read_cphd(rewrite(vendor.write(path), edit))
    assert response(collection, target) == pytest.approx(1, abs=1e-4)
    assert (collection.acquisition.mode, collection.acquisition.labels.release) == ("SPOTLIGHT", "")
    assert collection.acquisition.dwell is not None


def test_17_18_capellas_scene_is_its_corners_and_up_is_the_ellipsoids(path):
    vendor = Vendor("capella")
    file = io.open_cphd(vendor.write(path))
    declared = [vendor.load(f"SceneCoordinates/ReferenceSurface/Planar/uIA{x}") for x in "XY"]
    assert np.cross(*declared) @ vendor.axes[2] == pytest.approx(-1)
    assert file.frame.axes == pytest.approx(vendor.axes)
    dwell = file.acquisition.dwell
    assert dwell.axes @ file.frame.axes == pytest.approx(np.array(declared))
    spans = np.ptp(file.acquisition.footprint @ dwell.axes.T, axis=0)
    assert spans == pytest.approx([20_000, 5_000], rel=1e-3)


def test_19_a_swath_that_the_step_cannot_hold_is_a_warning(path):
    vendor = Vendor("capella", samples=1750)
    vendor.pvp["TOA1"], vendor.pvp["TOA2"] = 2 * 4100 / C, 2 * 7062 / C
    with pytest.warns(io.FileWarning) as caught:
        io.open_cphd(vendor.write(path))
    assert any("is 2.26 times what its frequency step" in str(w.message) for w in caught)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
@pytest.mark.parametrize("relief", [0.0, 15.0])
def test_20_the_gate_keeps_a_grids_image_in_a_tenth_of_the_samples(tolerance, relief, path):
    vendor = Vendor(pulses=12, samples=4000)
    vendor.add_amplitude_scale()
    vendor.signal = vendor.noise()
    heights = relief * np.random.default_rng(0).random((40, 30))
    grid = torchsar.Grid((40, 30), 1.0, heights=heights)
    whole = io.read_cphd(vendor.write(path))
    gated = io.read_cphd(path, grid=grid, tolerance=tolerance)
    assert gated.samples.shape[1] <= 480
    points = grid.points()[::13, ::29].flatten(0, 1)
    assert relative_error(total(gated, points), total(whole, points)) < tolerance / 10


def test_21_the_two_ends_of_one_platform_stay_apart(path):
    vendor = Vendor()
    collection = io.read_cphd(vendor.write(path))
    geometry, frame = collection.geometry, collection.frame
    assert frame.to_ecef(geometry.positions).numpy() == pytest.approx(vendor.pvp["TxPos"], abs=1e-8)
    assert (geometry.receiver_positions - geometry.positions).norm(dim=-1).min() > 30
    assert response(collection, vendor.center) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("metres", "whole_bound", "chip_bound"),
    [(100, 4e-4, 4e-4), (1000, 0.011, 0.004), (2500, 0.072, 0.01)],
)
def test_22_the_precise_model_and_the_error_of_what_is_left_out(
    metres, whole_bound, chip_bound, path
):
    """A target's complex error at the corners of a square scene, as docs/files.md gives it."""
    vendor = Vendor()
    x, y = (vendor.load(f"SceneCoordinates/*/Planar/uIA{x}") for x in "XY")
    for target in vendor.center + metres * np.array([x + y, x - y]):
        vendor.signal = vendor.echo(target)
        collection = io.read_cphd(vendor.write(path))
        local = collection.frame.to_local(target)
        chip = io.read_cphd(path, grid=torchsar.Grid((8, 8), 0.2, center=local))
        assert abs(response(collection, target) - 1) < whole_bound
        assert abs(total(chip, local)[0] / (96 * 128) - 1) < chip_bound


def test_23_a_file_of_many_gigabytes_is_read_by_offsets_that_need_64_bits(path):
    vendor, target = with_target()
    far = 5 << 30
    signal = vendor.signal.astype(">c8").tobytes()
    moved = f"<SignalArrayByteOffset>{far}<"
    rewrite(
        vendor.write(path),
        lambda text: text.replace("<SignalArrayByteOffset>0<", moved),
        SIGNAL_BLOCK_SIZE=far + len(signal),
    )
    with path.open("r+b") as stream:  # a hole, which takes no room
        stream.seek(far - len(signal), 2)
        stream.write(signal)
    assert response(io.read_cphd(path), target) == pytest.approx(1, abs=1e-4)
    with path.open("r+b") as stream:
        stream.truncate(far)
    with pytest.raises(ValueError, match=r"truncated.*SIGNAL block ends at byte 5,368,"):
        io.read_cphd(path)
    path.unlink()


def test_24_a_compressed_signal_is_refused(path):
    tagged = "<SignalCompressionID>BAQ</SignalCompressionID><Channel><Identifier>"
    rewrite(Vendor().write(path), lambda t: re.sub(r"<Channel>\s*<Identifier>", tagged, t, count=1))
    with pytest.raises(ValueError, match=r"signal is compressed \(BAQ\)"):
        io.read_cphd(path)


def test_25_the_channels_own_sample_count_is_used(path):
    vendor = Vendor()
    assert vendor.xml.find(".//{*}NumSamples").text == "13608"
    assert io.read_cphd(vendor.write(path)).samples.shape == (96, 128)


# The 26th, that a vendor's image is no pixel-exact truth, is in test_imaging.py.


def test_subsets_of_pulses_and_band(path):
    vendor = Vendor()
    vendor.signal = vendor.noise()
    vendor.pvp["SIGNAL"][12] = 0
    band = vendor.pvp["SC0"][0] + np.array([29.5, 40.5]) * vendor.pvp["SCSS"][0]
    part = io.read_cphd(vendor.write(path), pulses=slice(10, 20, 2), band=band)
    assert relative_error(part.samples, vendor.signal[[10, 14, 16, 18], 30:41]) < 1e-7
    same = io.read_cphd(path)[[10, 13, 15, 17]].subband(*band)
    assert torch.equal(part.samples, same.samples)
    assert relative_error(part.geometry.frequencies(), same.geometry.frequencies()) < 1e-15
    assert part.times.tolist() == same.times.tolist()
    for options, message in (
        ({"band": (9.4, 9.6)}, "no sample lies between 9.4 and 9.6 Hz"),
        ({"pulses": slice(200, 300)}, "selects no valid one"),
        ({"pulses": [96]}, "must index its 96 vectors"),
        ({"sign": 0}, "sign must be"),
        ({"troposphere": True}, "troposphere must be"),
    ):
        with pytest.raises(ValueError, match=message):
            io.read_cphd(path, **options)


def test_the_parameters_win_over_the_xmls_summaries(path):
    vendor, target = with_target()
    vendor.set("Global/FxBand/FxMin", 9.5e9)
    vendor.set("Channel/Parameters/FxC", 5.4e9)
    vendor.set("Channel/Parameters/SRPFixed", "false")
    vendor.set("CollectionID/RadarMode/ModeType", "STRIPMAP")
    with pytest.warns(io.FileWarning, match="disagree with the XML's FxMin, FxC, SRPFixed"):
        collection = io.read_cphd(vendor.write(path))
    assert collection.samples.shape == (96, 128)
    assert not collection.acquisition.moving
    assert response(collection, target) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("line", [b"RELEASE_INFO :=", b"RELEASE_INFO := a := \xe9"])
def test_odd_lines_in_the_plain_header(line, path):
    data, old = rewrite(Vendor().write(path)).read_bytes(), b"RELEASE_INFO := UNRESTRICTED"
    path.write_bytes(data.replace(old + b"\n", line + b"\n" * (len(old) + 1 - len(line))))
    assert len(io.read_cphd(path)) == 96


def test_entities_are_not_resolved(path, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    entities = f'<!ENTITY a SYSTEM "{(tmp_path / "private.txt").as_uri()}"><!ENTITY b "expanded">'
    rewrite(
        Vendor().write(path),
        lambda text: f"<!DOCTYPE CPHD [{entities}]>" + text.replace("Umbra-09<", "U&a;&b;<"),
    )
    file = io.open_cphd(path)
    assert file.acquisition.labels.collector == "U"
    assert b"private words" not in etree.tostring(file.layout.xml)


def _swap(old, new):
    return lambda path: rewrite(path, lambda text: text.replace(old, new))


def _cut(length):
    return lambda path: path.write_bytes(path.read_bytes()[:length])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_cut(0), "it is empty"),
        (_cut(60), "header has no end"),
        (_cut(5000), "truncated"),
        (_cut(-1), "truncated"),
        (lambda p: p.write_bytes(gzip.compress(p.read_bytes()[:999])), "compressed with gzip"),
        (lambda p: p.write_text("<html>403</html>"), "not a CPHD file"),
        (lambda p: p.write_bytes(b"NITF02.10" + bytes(99)), "already formed"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b"CPHD/1", b"CPHD/7")), "only versions"),
        (lambda p: rewrite(p, XML_BLOCK_SIZE=10**18), "XML block ends at"),
        (lambda p: rewrite(p, PVP_BLOCK_BYTE_OFFSET=-8), "impossible"),
        (lambda p: rewrite(p, PVP_BLOCK_BYTE_OFFSET=2000), "overlap"),
        (lambda p: rewrite(p, SIGNAL_BLOCK_SIZE="big"), "gives no number"),
        (_swap("<NumVectors>96", f"<NumVectors>{10**15}"), "impossible in a SIGNAL block"),
        (_swap("<NumSamples>128", "<NumSamples>-128"), "-128 samples"),
        (_swap("<NumSamples>128", "<NumSamples>1.5"), "not a usable number"),
        (_swap("<PVPArrayByteOffset>0", "<PVPArrayByteOffset>8"), "impossible in a PVP block"),
        (_swap("<NumBytesPVP>376", "<NumBytesPVP>16"), "parameters impossibly"),
        (_swap("X=F8;Y=F8;Z=F8;", "F8"), "TxPos has the wrong format"),
        (_swap("SCSS>", "Step>"), "lack the parameter SCSS"),
        (_swap(">CF8<", ">CF16<"), "samples are 'CF16'"),
        (_swap("<SGN>-1", "<SGN>0"), "phase sign is 0"),
        (_swap("</CPHD>", ""), "XML is broken"),
    ],
)
def test_bad_files_get_one_line_that_names_the_file_and_the_cause(spoil, message, path, sound):
    path.write_bytes(sound)
    spoil(path)
    with pytest.raises(ValueError, match=message) as caught:
        io.read_cphd(path)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return Vendor().write(tmp_path_factory.mktemp("sound") / "a.cphd").read_bytes()
