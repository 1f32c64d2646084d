import shutil

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from fedchain.api.source import Source
from fedchain.data import formats, pixels
from fedchain.data.cache import Cache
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


def test_padding_does_not_flatten_a_picture_and_copies_must_agree(tmp_path):
    stored = np.rint(400 * SHADES).astype(np.uint16)
    stored[-1, -1] = 60_000
    first = dicom(tmp_path / "ill/IM0", stored, PixelPaddingValue=60_000)
    assert np.abs(read(tmp_path, "DICOM").inputs[:][0, :-1, :, 0].astype(int) - GREY[:-1]).max() <= 1
    shutil.copytree(first.parent, tmp_path / "well")
    with pytest.raises(DataError, match="different classes"):
        read(tmp_path, "DICOM")


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_compressed_dicom(tmp_path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    stored = np.rint(4095 * SHADES).astype(np.uint16).repeat(2, 0).repeat(2, 1)
    reader.SetFileName(str(path := dicom(tmp_path / "ill/IM0", stored)))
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
