"""Decoding and rendering, on files of one ramp that each test writes in its own way."""

import copy
import io
import tempfile
import time

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_fragments, generate_frames
from pydicom.pixels.processing import apply_windowing, convert_color_space

from fedchain.data import dicom, signatures
from fedchain.errors import DataError

SIDE = 32
RAMP = np.tile(np.linspace(0, 255, SIDE).round().astype(np.uint8), (SIDE, 1))
DEEP = RAMP.astype(np.uint16) * 16
SIGNED = DEEP.astype(np.int16) - 2040
COLOURS = np.dstack([RAMP, RAMP.T, 255 - RAMP])
IMPLICIT, LITTLE, BIG = uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian
# Eight rows of -1000, -750 ... 750, encoded by OpenJPH. No dependency can encode HTJ2K.
HTJ2K = bytes.fromhex(
    "ff4fff5100294000000000080000000800000000000000000000000800000008000000000000000000018f0101ff500008000200000009ff52"
    "000c00020001000104044001ff5c00072088888888ff64001700014f70656e4a50482056657220302e32362e332eff90000a00000000003700"
    "01ff93c0002d80cf7ffefcf3c948c6f3cf9f7f3e19c9f800d90e31808d9800c0002a40f2f2f2f2aa71827500ffd9"
)
# The same in 12 bits, encoded by CharLS. GDCM always encodes 16.
JPEG_LS = bytes.fromhex(
    "ffd8fff7000b0c0008000801011100ffda0008010100000000000000009c039be2f7bdabe6039bd702041020410810210820844104441044410"
    "444211210921092109210921092109200ffd9"
)


def item(**tags):
    made = pydicom.Dataset()
    for name, value in tags.items():
        if isinstance(value, tuple):
            made.add_new(name, *value)
        else:
            setattr(made, name, value)
    return made


def image(stored, kind="MONOCHROME2", bits=None, syntax=LITTLE, **tags):
    """A tag's value may be a pair of its VR and value."""
    made = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3")
    if stored.dtype.kind == "f":
        made.set_pixel_data(RAMP, kind, 8)
        del made.PixelData, made.BitsStored, made.HighBit, made.PixelRepresentation
        made.BitsAllocated = 8 * stored.itemsize
        setattr(made, "FloatPixelData" if stored.itemsize == 4 else "DoubleFloatPixelData", stored.tobytes())
    else:
        made.set_pixel_data(stored, kind, 8 * stored.itemsize)
        made.BitsStored = bits or 8 * stored.itemsize
        made.HighBit = made.BitsStored - 1
        made.PixelData = (stored.byteswap() if syntax == BIG else stored).tobytes()
    made.update(item(**tags))
    if syntax in uid.JPEGLSTransferSyntaxes:
        return holding(made, syntax, *jpeg_ls(made))
    if syntax.is_compressed:
        made.compress(syntax)
    made.file_meta.TransferSyntaxUID = syntax
    return made


def jpeg_ls(made):
    """Its frames, encoded by GDCM."""
    with tempfile.NamedTemporaryFile() as file:
        # The codec knows no sign, so it is given the stored bits.
        unsigned = copy.deepcopy(made)
        unsigned.PixelRepresentation = 0
        if made.PixelRepresentation:
            unsigned.PixelData = (np.frombuffer(made.PixelData, "<u2") % 2**made.BitsStored).tobytes()
        unsigned.save_as(file.name, enforce_file_format=True)
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(file.name)
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLSLossless))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(file.name)
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        return list(generate_fragments(pydicom.dcmread(file.name).PixelData))[1:]


def holding(made, syntax, *frames):
    made.add_new("PixelData", "OB", encapsulate(list(frames)))
    made.file_meta.TransferSyntaxUID = syntax
    return made


def jpeg():
    Image.fromarray(COLOURS).save(stream := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return holding(image(COLOURS, "YBR_FULL"), uid.JPEGBaseline8Bit, stream.getvalue())


def words(entries, syntax=LITTLE):
    return "OW", np.asarray(entries).astype(">u2" if syntax == BIG else "<u2").tobytes()


def packed(entries):
    return np.asarray(entries, np.uint8).view("<u2")


def lut(data, length, first=0, bits=16):
    return [item(LUTDescriptor=("SS" if first < 0 else "US", [length, first, bits]), LUTData=data)]


def palette(tables, length, first, bits, syntax, prefix=""):
    tags = {}
    for colour, table in zip(("Red", "Green", "Blue"), tables, strict=True):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = "US", [length, first, bits]
        tags[f"{prefix}{colour}PaletteColorLookupTableData"] = words(table, syntax)
    return tags


def window(centre, width, **tags):
    return {"WindowCenter": centre, "WindowWidth": width, **tags}


@pytest.fixture
def shown(tmp_path):
    def show(made):
        made.save_as(tmp_path / "image", enforce_file_format=True)
        return np.array([*dicom.frames(tmp_path / "image", made.Columns)], int)

    return show


def expect(found, *frames, tolerance=1):
    wanted = np.array([np.broadcast_to(np.atleast_3d(each), found.shape[1:]) for each in frames])
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= tolerance


@pytest.mark.parametrize("stored", [DEEP, SIGNED], ids=["unsigned", "signed"])
@pytest.mark.parametrize(
    "syntax",
    [
        *uid.UncompressedTransferSyntaxes,
        *uid.JPEGLSTransferSyntaxes,
        uid.RLELossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda each: each.keyword,
)
def test_each_transfer_syntax_gives_each_frame(shown, syntax, stored):
    made = image(np.stack([stored, stored.T]), bits=12, syntax=syntax, **window(int(stored.min()) + 2040, 4080))
    expect(shown(made), RAMP, RAMP.T)


def test_signed_jpeg_ls_from_other_encoders(shown):
    made = holding(image(np.zeros((8, 8), np.int16), bits=12, **window(-125, 1750)), uid.JPEGLSLossless, JPEG_LS)
    expect(shown(made), np.tile(np.linspace(0, 255, 8), (8, 1)))
    compressed, plain = (get_testdata_file(f"MR_small{each}.dcm", read=True) for each in ("_jpeg_ls_lossless", ""))
    assert compressed.PixelRepresentation == 1
    expect(shown(compressed), *shown(plain), tolerance=0)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000(shown, syntax):
    made = holding(image(np.zeros((8, 8), np.int16), **window(-125, 1750)), syntax, HTJ2K)
    expect(shown(made), np.tile(np.linspace(0, 255, 8), (8, 1)))


def test_an_unsigned_jpeg_2000_stream_of_signed_pixels(shown):
    made = image(SIGNED.view(np.uint16) & 0xFFF, bits=12, syntax=uid.JPEG2000Lossless, **window(0, 4080))
    made.PixelRepresentation = 1
    expect(shown(made), RAMP)


@pytest.mark.parametrize("syntax", [IMPLICIT, LITTLE, BIG])
def test_a_file_with_no_preamble_or_transfer_syntax(tmp_path, syntax):
    made = image(DEEP, syntax=syntax)
    del made.file_meta
    made.save_as(tmp_path / "old", implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian)
    assert signatures.kinds_of(tmp_path / "old") == ["DICOM"]
    expect(np.array([*dicom.frames(tmp_path / "old", SIDE)], int), RAMP)


@pytest.mark.parametrize(
    ("stored", "high_bit"),
    [(DEEP | (RAMP.T > 99).astype(np.uint16) << 15, 11), (DEEP << 4, 15), (SIGNED << 2, 13), (DEEP + 1, 15)],
    ids=["an overlay bit", "at the top", "signed in the middle", "a wrong high bit"],
)
def test_only_the_stored_bits_count(shown, stored, high_bit):
    centre = 0 if stored.dtype.kind == "i" else 2040
    expect(shown(image(stored, bits=12, HighBit=high_bit, **window(centre, 4080))), RAMP)


@pytest.mark.parametrize("seed", range(12))
def test_windows_agree_with_pydicom(shown, seed):
    random = np.random.default_rng(seed)
    slope, intercept = random.choice([-2, 0.5, 1, 3]), random.integers(-200, 200).item()
    function, width = ["LINEAR", "LINEAR_EXACT", "SIGMOID"][seed % 3], [1, 2, 80, 900][seed % 4]
    slope = 1 if width == 1 else slope
    settings = window(intercept + random.integers(9).item(), width, VOILUTFunction=function)
    stored = random.integers(-width - 9, width + 9, RAMP.shape).astype(np.int16)
    wanted = apply_windowing(stored * slope + intercept, image(DEEP, **settings)) / 257
    expect(shown(image(stored, RescaleSlope=slope, RescaleIntercept=intercept, **settings)), wanted, tolerance=0.51)


@pytest.mark.parametrize(
    "tags",
    [
        window(0, 0),
        window(5, -3),
        window(None, 400),
        window(0.204, 0.408, RescaleSlope=1e-4),
        window(0.5, 1, RescaleSlope="0.000245098"),
        {"VOILUTSequence": []},
        window(2040, 4080, VOILUTSequence=lut(words([9, 0]), 2)),
    ],
)
def test_unusable_windows_are_passed_over_and_fractional_ones_are_exact(shown, tags):
    expect(shown(image(DEEP, **tags)), RAMP)


@pytest.mark.parametrize("syntax", [IMPLICIT, LITTLE, BIG])
@pytest.mark.parametrize("layout", ["US", "OW", "packed", "12 bits", "16 bits"])
@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
def test_lookup_tables_in_each_layout(shown, sequence, layout, syntax):
    bits = {"12 bits": 12, "16 bits": 16}.get(layout, 8)
    entries = np.linspace(2**bits - 1, 0, 4082).round().astype(int)
    data = ("US", entries.tolist()) if layout == "US" else words(entries, syntax)
    if layout == "packed":
        data = words(packed(entries), syntax)
    expect(shown(image(SIGNED, syntax=syntax, **{sequence: lut(data, 4082, -2040, bits)})), 255 - RAMP)


def test_a_voi_table_takes_rescaled_values_and_clamps_the_rest(shown):
    table = lut(words(np.linspace(0, 255, 2040).round()), 2040, -1020, 8)
    made = image(DEEP, syntax=IMPLICIT, RescaleSlope=1, RescaleIntercept=-2040, VOILUTSequence=table)
    expect(shown(made), (2 * RAMP.astype(int) - 127.5).clip(0, 255))


def test_a_window_follows_a_modality_table_of_65536_entries(shown):
    table = lut(words(np.arange(2**16) // 2), 0, -(2**15))
    expect(shown(image(SIGNED, ModalityLUTSequence=table, **window(2**14, 2040))), RAMP)


def test_a_frames_own_functional_group_comes_before_the_shared_one(shown):
    rescale = item(RescaleSlope=2, RescaleIntercept=-4080)
    shared = item(PixelValueTransformationSequence=[rescale], FrameVOILUTSequence=[item(**window(0, 8160))])
    falling = item(VOILUTSequence=lut(words(np.linspace(65535, 0, 8160)), 8160, -4080))
    own = [item(), item(FrameVOILUTSequence=[falling]), item(FrameVOILUTSequence=[item(**window(9000, 2))])]
    made = image(np.stack([DEEP] * 3), SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own)
    expect(shown(made), RAMP, 255 - RAMP, 0 * RAMP)


@pytest.mark.parametrize(
    ("kind", "tags", "wanted"),
    [
        ("MONOCHROME2", {"PresentationLUTShape": "IDENTITY"}, RAMP),
        ("MONOCHROME2", {"PresentationLUTShape": "INVERSE"}, 255 - RAMP),
        ("MONOCHROME1", {"PresentationLUTShape": "INVERSE"}, 255 - RAMP),
        ("MONOCHROME1", {"PresentationLUTShape": "IDENTITY"}, 255 - RAMP),
        ("MONOCHROME2", {"PresentationLUTSequence": lut(words(np.arange(256) ** 2), 256)}, RAMP**2.0 / 257),
        ("MONOCHROME1", {"PresentationLUTSequence": lut(words(np.arange(256)[::-1]), 256, 0, 8)}, 255 - RAMP),
    ],
)
def test_presentation_inverts_at_most_once(shown, kind, tags, wanted):
    expect(shown(image(DEEP, kind, **tags)), wanted)


@pytest.mark.parametrize("syntax", [LITTLE, BIG])
@pytest.mark.parametrize(
    ("bits", "stored_as"),
    [
        (16, lambda each: each * 256 + 128),
        (8, packed),
        (8, lambda each: each),
        (16, lambda each: each),
        (8, lambda each: each * 257),
    ],
    ids=["16 bits", "packed", "8 bits in words", "8 bits called 16", "16 bits called 8"],
)
def test_palettes(shown, bits, stored_as, syntax):
    rising = np.arange(4096) // 16
    tags = palette(map(stored_as, [rising, 255 - rising, rising // 2]), 4096, 100, bits, syntax)
    expect(shown(image(DEEP + 100, "PALETTE COLOR", syntax=syntax, **tags)), np.dstack([RAMP, 255 - RAMP, RAMP // 2]))


@pytest.mark.parametrize("syntax", [LITTLE, BIG])
@pytest.mark.parametrize("bits", [8, 16])
def test_segmented_palettes(shown, bits, syntax):
    top = 2**bits - 1
    tables = [[0, 1, start, 1, 255, end] for start, end in [(0, top), (top, 0), (0, 0)]]
    tags = palette(map(packed, tables) if bits == 8 else tables, 256, 0, bits, syntax, "Segmented")
    made = image(RAMP.astype(np.uint16), "PALETTE COLOR", syntax=syntax, PixelPresentation="COLOR", **tags)
    expect(shown(made), np.dstack([RAMP, 255 - RAMP, 0 * RAMP]))


@pytest.mark.parametrize("kind", ["YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8 bits", "16 bits"])
def test_every_frame_in_ybr_becomes_rgb(shown, kind, scale):
    colours = COLOURS[:, ::2].repeat(2, axis=1)
    ybr = convert_color_space(np.stack([colours, colours[::-1]]), "RGB", "YBR_FULL")
    if "PARTIAL" in kind:
        ybr = np.rint((ybr - [0, 128, 128]) * [219, 224, 224] / 255 + [16, 128, 128]).astype(np.uint8)
    made = image(ybr * scale, "YBR_FULL", PhotometricInterpretation=kind)
    if "422" in kind:
        made.PixelData = (ybr.reshape(-1, 6)[:, [0, 3, 1, 2]] * scale).tobytes()
    expect(shown(made), colours, colours[::-1], tolerance=4 if "PARTIAL" in kind else 2)


def test_compressed_colour(shown):
    expect(shown(jpeg()), COLOURS, tolerance=3)
    for kind, syntax in [("YBR_RCT", uid.JPEG2000Lossless), ("RGB", uid.JPEGLSLossless), ("RGB", uid.RLELossless)]:
        expect(shown(image(COLOURS, "RGB", syntax=syntax, PhotometricInterpretation=kind)), COLOURS)


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("inside", "padding", "tags"),
    [
        (SIGNED, [-9000], {"PixelPaddingValue": ("SS", -9000)}),
        (SIGNED, [-9000], {"PixelPaddingValue": ("US", 2**16 - 9000)}),
        (DEEP, [9000], {"PixelPaddingValue": ("US", 9000), **window(2040, 4080)}),
        (DEEP, [7000, 8000, 9000], {"PixelPaddingValue": ("US", 9000), "PixelPaddingRangeLimit": ("US", 7000)}),
        (RAMP / np.float32(9), [-5, -4, np.nan], {"FloatPixelPaddingValue": -5, "FloatPixelPaddingRangeLimit": -4}),
        (RAMP / 9, [99], {"DoubleFloatPixelPaddingValue": 99}),
        (RAMP / 9 + 500, [np.nan], {}),
    ],
)
def test_padding_and_nan_are_black_and_do_not_set_the_range(shown, kind, inside, padding, tags):
    stored, wanted = inside.copy(), RAMP.copy() if kind == "MONOCHROME2" else 255 - RAMP
    stored[0], wanted[0] = np.resize(padding, SIDE), 0
    expect(shown(image(stored, kind, **tags)), wanted)


def test_a_frame_of_nothing_but_padding_is_black(shown):
    expect(shown(image(0 * DEEP, "MONOCHROME1", PixelPaddingValue=("US", 0))), 0 * RAMP)


@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        (RAMP / np.float32(255), window(0.5, 1)),
        (RAMP / 255 * 4 - 2, window(0, 4)),
        (RAMP / 255 * 2e-9, window(1e-9, 2e-9)),
        (RAMP / 255 + 1e9, {}),
        (RAMP * 1e100, {}),
        (np.where(np.eye(SIDE) * (RAMP == 255), np.inf, RAMP), {}),
    ],
)
def test_float_pixels(shown, stored, tags):
    expect(shown(image(stored, **tags)), RAMP)


def spoilt(made, spoil):
    (frame,) = generate_frames(made.PixelData)
    return holding(made, made.file_meta.TransferSyntaxUID, spoil(frame))


def changed(made, **tags):
    made.update(tags)
    return made


def cut_short(syntax):
    noise = np.random.default_rng(0).integers(2**16, size=RAMP.shape, dtype=np.uint16)
    return spoilt(image(noise, syntax=syntax), lambda frame: frame[: len(frame) // 2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cut_short(uid.JPEGLSLossless), "truncated or damaged"),
        (lambda: cut_short(uid.JPEG2000Lossless), "truncated or damaged"),
        (lambda: spoilt(jpeg(), lambda frame: frame.replace(b"\xff\xdb", b"\x01\xdb")), "truncated or damaged"),
        (lambda: spoilt(jpeg(), lambda frame: frame.replace(b"JFIF\0\1", b"JFIF\0\7")), "truncated or damaged"),
        (lambda: changed(image(DEEP, syntax=uid.RLELossless), NumberOfFrames=2), "truncated or damaged"),
        (lambda: changed(jpeg(), Rows=16, Columns=64), "disagree about its size"),
        (lambda: changed(image(DEEP, syntax=uid.JPEG2000Lossless), Rows=16), "disagree about its size"),
        (lambda: changed(jpeg(), Rows=60_000, Columns=60_000), "at most 150,000,000 pixels"),
        (lambda: holding(image(RAMP), uid.MPEG4HP41, b"film"), "transfer syntax has no decoder"),
        (lambda: image(RAMP, "PALETTE COLOR"), "has no palette"),
        (lambda: image(COLOURS, "RGB", PhotometricInterpretation="HSV"), "retired colour model"),
        (lambda: image(DEEP, VOILUTSequence=lut(words([1, 2, 3]), 4096)), "shorter than its descriptor"),
    ],
)
def test_what_cannot_be_shown_is_refused_quickly_with_its_cause(shown, make, cause):
    made, start = make(), time.process_time()
    with pytest.raises(DataError) as refusal:
        shown(made)
    assert cause in refusal.value.cause
    assert time.process_time() - start < 2


def test_spectroscopy_has_rows_but_is_no_image(tmp_path):
    made = image(RAMP, SOPClassUID=uid.MRSpectroscopyStorage)
    del made.PixelData, made.BitsAllocated
    made.save_as(tmp_path / "spectrum", enforce_file_format=True)
    assert dicom.identifiers(tmp_path / "spectrum") is None
