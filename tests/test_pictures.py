import hashlib
import shutil

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from fedchain.api.source import Source
from fedchain.data import formats, pictures, pixels
from fedchain.data.cache import Cache, key_of
from fedchain.errors import DataError
from tests import samples

SHADES = samples.picture(True)
GREY = np.rint(255 * SHADES).astype(np.uint8)


def read(path, kind="Images", cache=None, **options):
    return formats.read(path, Source(format=kind, path="data", **options), formats.Needs(24, Cache(cache)))


def saved(path, array=GREY, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


def expect_the_picture(examples, tolerance=1):
    assert np.abs(examples.inputs[:1][0].astype(int) - GREY[:, :, None]).max() <= tolerance


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"array": np.rot90(GREY).copy(), "exif": exif}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.png", {}),
        ("X.PNG", {"array": np.dstack([GREY] * 3)}),
        ("x.png", {"array": np.dstack([GREY] * 3 + [GREY * 0 + 255])}),
        ("x.png", {"array": Image.fromarray(GREY).convert("P")}),
        ("x.png", {"array": np.rint(4095 * SHADES).astype(np.uint16)}),
        ("x.tif", {"array": np.rint(65535 * SHADES).astype(np.uint16), "compression": "tiff_lzw"}),
        ("x.tiff", {"array": (SHADES * 3 - 1).astype(np.float32)}),
        ("x.tif", {"array": np.rint(65535 * (1 - SHADES)).astype(np.uint16), "tiffinfo": {262: 0}}),
        ("x.jpeg", {"quality": 100}),
        ("no suffix", {"format": "PNG"}),
        ("x.png", turned()),
        ("x.jpg", {"format": "WEBP", "lossless": True}),
        ("x.txt", {"format": "GIF", "save_all": True, "append_images": [Image.fromarray(255 - GREY)]}),
        ("x.png", {"format": "AVIF", "quality": 100, "speed": 10}),
        ("x.dcm", {"format": "JPEG2000", "array": np.rint(4095 * SHADES).astype(np.uint16)}),
        ("x.pgm", {}),
        ("x.pgm", {"array": np.rint(4095 * SHADES).astype(np.uint16)}),
        ("x", {"format": "QOI", "array": np.dstack([GREY] * 3)}),
        ("x", {"format": "BMP"}),
    ],
)
def test_a_picture_reads_the_same_however_it_is_saved(tmp_path, name, options):
    saved(tmp_path / "ill" / name, **options)
    expect_the_picture(read(tmp_path), 2)


def test_classes_patients_and_what_is_skipped(tmp_path):
    for name in ("train/Ill/deep/p1_a.png", "test/ill /P1_b.png", "val/well/p2_a.png"):
        saved(tmp_path / name)
    for name in (".DS_Store", "train/Ill/Thumbs.db", "train/Ill/._p1.png", "notes.txt"):
        (tmp_path / name).write_text("x")
    examples = read(tmp_path, patientPattern=r"(p\d+)_")
    assert (examples.labels.tolist(), examples.records.tolist()) == ([0, 0, 1], [0, 0, 1])
    assert (len(examples.skipped), examples.names_patients) == (4, True)
    assert "not PNG" in examples.skipped["notes.txt"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("table.csv", b"BMI,age\n24,61\n" * 9),
        ("table.txt", b"P1 63 1 145 233\nP2 67 0 160 286\n"),
        ("not found.jpg", b"<html>404</html>"),
        ("report.png", b"%PDF-1.7\n\x00\x01"),
        ("figure.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"),
        ("notes.dcm", "Müller".encode("utf-16")),
        ("index.bin", b"\x08\x00\x01\x00\x03\x04\x05\x06"),
        ("empty", b""),
    ],
)
def test_a_file_that_is_no_image_is_skipped_and_named(tmp_path, name, content):
    saved(tmp_path / "ill/x.png").with_name(name).write_bytes(content)
    examples = read(tmp_path)
    assert (len(examples), list(examples.skipped)) == (1, [f"ill/{name}"])
    assert list(formats.read_inputs(tmp_path, examples.schema).skipped) == [f"ill/{name}"]


def test_netpbm_in_plain_text_is_an_image(tmp_path):
    (tmp_path / "ill").mkdir()
    (tmp_path / "ill/x").write_text(f"P2\n# a comment\n24 24\n255\n{' '.join(map(str, GREY.ravel()))}\n")
    expect_the_picture(read(tmp_path))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM", "QOI"])
@pytest.mark.parametrize("kept", [slice(24), slice(-90)], ids=["in its header", "in its pixels"])
def test_a_truncated_image_is_an_error_even_with_no_suffix(tmp_path, kind, kept):
    file = saved(tmp_path / "ill/x", np.dstack([GREY] * 3), format=kind, speed=10)
    file.write_bytes(file.read_bytes()[kept])
    with pytest.raises(DataError, match="truncated or damaged"):
        read(tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "ill").mkdir()
    (tmp_path / "ill/x").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(DataError, match="at most 150,000,000 pixels"):
        read(tmp_path)


def test_nan_in_a_tiff_is_black_and_does_not_set_the_range(tmp_path):
    values = (SHADES + 50).astype(np.float32)
    values[5, 5] = np.nan
    saved(tmp_path / "ill/x.tif", values)
    assert np.abs(read(tmp_path).inputs[:][0, :, :, 0] - np.where(np.isnan(values), 0, 255 * SHADES)).max() <= 1


STROKES = np.eye(24, dtype=bool) | np.eye(24, dtype=bool)[::-1]


def drawing(mode, ink, strokes=STROKES):
    """What lies under the transparent ground is as near to the ink as the mode allows."""
    if mode == "P":
        image = Image.fromarray(strokes.astype(np.uint8))
        image.putpalette([ink] * 6)
        return {"array": image, "transparency": 0}
    if mode in ("L", "RGB"):
        image = Image.fromarray(np.where(strokes, ink, ink ^ 1).astype(np.uint8)).convert(mode)
        return {"array": image, "transparency": ink ^ 1 if mode == "L" else (ink ^ 1,) * 3}
    return {"array": np.dstack([np.full(strokes.shape, ink)] * (len(mode) - 1) + [255 * strokes]).astype(np.uint8)}


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (90, 255), (255, 0)])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "RGB"])
def test_a_drawing_shows_against_its_transparent_ground(tmp_path, mode, ink, ground):
    saved(tmp_path / "ill/thin.png", **drawing(mode, ink))
    saved(tmp_path / "well/thick.png", **drawing(mode, ink, ~STROKES))
    assert (read(tmp_path).inputs[:][..., 0] == np.where([STROKES, ~STROKES], ink, ground)).all()


HALVES = np.tile(np.repeat([0, 255], 12), (24, 1))


@pytest.mark.parametrize(
    ("grey", "alpha", "wanted"),
    [
        (HALVES, 255 * STROKES, np.where(STROKES, HALVES, 128)),
        (GREY, 255 * ~STROKES, np.where(STROKES, 0, GREY)),
        (0 * GREY, GREY, 255 - GREY),
        (GREY, 0 * GREY, GREY),
    ],
    ids=["black and white ink", "a masked scan", "drawn in alpha alone", "an unused alpha channel"],
)
def test_transparency_hides_nothing(tmp_path, grey, alpha, wanted):
    saved(tmp_path / "ill/x.png", np.dstack([grey, alpha]).astype(np.uint8))
    assert (read(tmp_path).inputs[:][0, :, :, 0] == wanted).all()


def test_each_page_of_a_tiff_is_an_example_of_one_patient(tmp_path):
    saved(tmp_path / "ill/x.tif", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    examples = read(tmp_path)
    assert (examples.origin["frame"].tolist(), examples.patients) == ([0, 1], 1)
    assert (examples.inputs[:][1, :, :, 0] == 255 - GREY).all()


def test_a_table_of_labels_names_files_in_any_usual_way(tmp_path):
    for name in ("a/1.png", "a/2.png", "b/3.png", "exam 9/4.png", "b/5.png"):
        saved(tmp_path / name)
    rows = "Export\n\nImage;Finding;Who\na\\1.png;ill;x\n2.PNG;Well;y\n3;2;X\nexam 9;well;z\ngone.png;ill;x\n"
    (tmp_path / "labels.csv").write_text(rows)
    examples = read(tmp_path, labels="labels.csv", label="finding", patient="who", relabel={"2": "ill"})
    assert (examples.labels.tolist(), examples.records.tolist()) == ([0, 1, 0, 1], [0, 1, 0, 2])
    assert list(examples.skipped) == ["b/5.png", "labels.csv, the row for gone.png"]


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:200]), {}, "truncated or damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:4]), {}, "truncated or damaged"),
        (lambda file: file.write_bytes(b""), {}, "truncated or damaged"),
        (lambda file: file.rename(file.parents[1] / file.name), {}, "in no class's folder"),
        (lambda file: (file.parent / "smith.jpg").symlink_to("gone"), {}, "a link leads nowhere"),
        (lambda file: None, {"patientPattern": r"p\d"}, "finds no patient"),
        (lambda file: saved(file.parents[1] / "well/smith.png"), {"labels": ".l.csv", "label": "l"}, "fits two files"),
        (
            lambda file: (file.parents[1] / ".l.csv").write_text("f,l\nsmith,a\nill,b"),
            {"labels": ".l.csv", "label": "l"},
            "disagree",
        ),
    ],
)
def test_a_fault_is_named_and_its_file_only_at_the_hospital(tmp_path, spoil, options, cause):
    saved(tmp_path / "well/p1.png")
    (tmp_path / ".l.csv").write_text("f,l\nsmith,ill\n")
    spoil(saved(tmp_path / "ill/smith.png"))
    with pytest.raises(DataError, match=cause) as refusal:
        read(tmp_path, **options)
    assert "smith" in refusal.value.detail
    assert "smith" not in refusal.value.cause


def test_the_cache_is_used_and_is_never_stale(tmp_path, monkeypatch):
    file, cache = saved(tmp_path / "data/ill/x.png"), Cache.kept_in(tmp_path).folder
    first = read(tmp_path / "data", cache=cache)
    with monkeypatch.context() as patch:
        patch.delattr(pixels, "frames")
        expect_the_picture(read(tmp_path / "data", cache=cache))
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9] + bytes(9))
    expect_the_picture(first)
    saved(file, 255 - GREY)
    changed = read(tmp_path / "data", cache=cache)
    assert (changed.inputs[:][0, :, :, 0] == 255 - GREY).all()
    assert changed.digest() != first.digest()


def test_the_digest_is_that_of_release_0_1_but_its_cached_pixels_are_not_served(tmp_path):
    file, cache = saved(tmp_path / "data/ill/x.png"), Cache.kept_in(tmp_path)
    key = key_of("pixels/1/24", hashlib.sha256(file.read_bytes()).digest())
    cache.put(key, b"2")
    cache.put(f"{key}-0", bytes(24 * 24 * 3))
    examples = read(tmp_path / "data", cache=cache.folder)
    expect_the_picture(examples)
    assert (len(examples), examples.inputs.fingerprint) == (1, key_of(key).encode())


def dicom(path, stored=None, kind="MONOCHROME2", **tags):
    return samples.write_dicom(
        path, np.rint(4095 * SHADES).astype(np.uint16) if stored is None else stored, kind, **tags
    )


def windowing(centre, width):
    return {"WindowCenter": centre, "WindowWidth": width}


HOUNSFIELD = np.rint(400 * SHADES - 160 + 1024)
HOUNSFIELD[0, :2] = 0, 3000


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stored": np.rint(4095 * (1 - SHADES)).astype(np.uint16), "kind": "MONOCHROME1"},
        {"stored": np.rint(1000 * (1 - SHADES)).astype(np.uint16), "kind": "MONOCHROME1", **windowing(500, 1000)},
        {
            "stored": HOUNSFIELD.astype(np.int16),
            "RescaleSlope": 1,
            "RescaleIntercept": -1024,
            **windowing([40, 0], [400, 9]),
        },
        {
            "stored": np.rint(500 * SHADES).astype(np.uint16),
            "RescaleSlope": 2,
            "RescaleIntercept": -500,
            **windowing(0, 1000),
        },
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"stored": np.dstack([GREY] * 3), "kind": "RGB"},
    ],
    ids=["plain", "inverted", "inverted and windowed", "CT", "a centre of zero", "empty tags", "colour"],
)
def test_dicom_is_rescaled_windowed_and_inverted(tmp_path, options):
    dicom(tmp_path / "ill/ST0/SE0/IM0", **options)
    expect_the_picture(read(tmp_path, "DICOM"))


@pytest.mark.parametrize(
    ("kind", "other", "found", "skipped"),
    [
        ("Images", "DICOM", ["dicom.jpg", "png.dcm", "png.png"], "dicom.dcm"),
        ("DICOM", "Images", ["dicom.dcm", "dicom.jpg", "png.dcm"], "png.png"),
    ],
)
def test_a_file_under_the_other_kinds_suffix_is_read_and_written_again(tmp_path, kind, other, found, skipped):
    for name in ("dicom.dcm", "dicom.jpg"):
        dicom(tmp_path / "data/ill" / name)
    for name in ("png.dcm", "png.png"):
        saved(tmp_path / "data/ill" / name, format="PNG")
    examples = read(tmp_path / "data", kind)
    assert examples.origin["file"].tolist() == [f"ill/{each}" for each in found]
    assert examples.skipped == {f"ill/{skipped}": f"it needs format: {other}"}
    assert np.abs(examples.inputs[:].astype(int) - GREY[:, :, None]).max() <= 1
    assert (examples.names_patients, examples.patients) == (False, 2 if kind == "DICOM" else 3)
    assert "no patient is named for ill/png.dcm" in examples.notes[0]
    fields = pictures.write(examples, np.arange(3), Source(format=kind, path="data"), tmp_path / "copy")
    copy = read(tmp_path / "copy", kind, **fields)
    assert (copy.inputs[:] == examples.inputs[:]).all()
    assert copy.records.tolist() == examples.records.tolist()


def test_a_folder_of_the_other_kind_is_refused_with_the_format_to_use(tmp_path):
    dicom(tmp_path / "ill/IM0")
    with pytest.raises(DataError, match="no Images files; try format: DICOM"):
        read(tmp_path)


def test_padding_does_not_flatten_a_picture_and_copies_must_agree(tmp_path):
    stored = np.rint(400 * SHADES).astype(np.uint16)
    stored[-1, -1] = 60_000
    first = dicom(tmp_path / "ill/IM0", stored, PixelPaddingValue=60_000)
    assert np.abs(read(tmp_path, "DICOM").inputs[:][0, :-1, :, 0].astype(int) - GREY[:-1]).max() <= 1
    shutil.copytree(first.parent, tmp_path / "well")
    with pytest.raises(DataError, match="different classes"):
        read(tmp_path, "DICOM")


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
@pytest.mark.parametrize("offset", [np.uint16(0), np.int16(2048)], ids=["unsigned", "signed"])
def test_compressed_dicom(tmp_path, syntax, offset):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    stored = np.rint(4095 * SHADES).astype(offset.dtype).repeat(2, 0).repeat(2, 1) - offset
    reader.SetFileName(str(path := dicom(tmp_path / "ill/IM0", stored, BitsStored=12, HighBit=11)))
    expected = read(tmp_path, "DICOM").inputs[:]
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    assert (read(tmp_path, "DICOM").inputs[:] == expected).all()


def test_a_pacs_export_is_grouped_by_patient_and_no_tag_is_packed(tmp_path):
    first = dicom(tmp_path / "PA0/ST0/IM0", AccessionNumber="A7")
    dicom(tmp_path / "PA0/ST1/IM0", np.stack([GREY, GREY]))
    dicom(tmp_path / "PA1/ST0/IM0", PatientID="jones-2")
    shutil.copyfile(first, tmp_path / "PA1/again")
    report = pydicom.dcmread(first, stop_before_pixels=True)
    del report.Rows
    report.SOPClassUID = uid.BasicTextSRStorage
    report.save_as(tmp_path / "PA0/report")
    for name in ("DICOMDIR", "viewer.exe"):
        (tmp_path / name).write_bytes(b"MZ")
    (tmp_path / "labels.csv").write_text("id,finding\nSmith-1,ill\njones-2,well\nA7,well\n")
    examples = read(tmp_path, "DICOM", labels="labels.csv", label="finding")
    assert (examples.labels.tolist(), examples.records.tolist()) == ([1, 0, 0, 1], [0, 0, 0, 1])
    assert examples.skipped.keys() == {"DICOMDIR", "viewer.exe", "PA0/report", "PA1/again"}
    assert not any(word in examples.pack().lower() for word in (b"smith", b"jones", b"pa0"))
    assert len(formats.read_inputs(tmp_path, examples.schema)) == 5


@pytest.mark.parametrize(
    ("keep", "tags", "cause"),
    [(-50, {}, "truncated"), (400, {}, "truncated"), (None, {"PatientID": ""}, "no PatientID")],
)
def test_bad_dicom(tmp_path, keep, tags, cause):
    path = dicom(tmp_path / "ill/IM0", **tags)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(DataError, match=cause):
        read(tmp_path, "DICOM")
