"""Which class each picture has, and whose it is: from its folder, or from a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from fedchain.api.source import Source
from fedchain.data.naming import Labels
from fedchain.data.schema import name_key
from fedchain.errors import DataError, listing

_PARTS = ("train", "training", "val", "valid", "validation", "test", "testing")

Labelled = dict[str, tuple[str, str | None]]
"""A label and perhaps a patient, by the file's path."""


def by_folder(names: Sequence[str], notes: list[str]) -> Labelled:
    folders = {name: name.split("/")[:-1] for name in names}
    tops = sorted({each[0] for each in folders.values() if each})
    strangers = [each for each in tops if name_key(each) not in _PARTS]
    if (depth := int(len(strangers) < len(tops))) and strangers:
        raise DataError("some folders are named like train and test, and others like classes", listing(strangers))
    if loose := [name for name, each in folders.items() if len(each) <= depth]:
        raise DataError("a picture is in no class's folder; move it, or give a table of labels", loose[0])
    if depth:
        notes.append(f"the folders {listing(tops)} are read as one")
    return {name: (each[depth], None) for name, each in folders.items()}


def _key(text: str) -> str:
    return name_key(text.replace("\\", "/").removeprefix("./"))


def _differ(row: tuple[str, str | None], other: tuple[str, str | None]) -> bool:
    return any(name_key(ours or "") != name_key(theirs or "") for ours, theirs in zip(row, other, strict=True))


def _rows(table: Path, source: Source, skipped: dict[str, str]) -> dict[str, tuple[str, str | None]]:
    from fedchain.data.blocks import EMPTY, Skips
    from fedchain.data.headers import Header
    from fedchain.data.keys import has_label, names_in

    assert source.label
    if not table.exists():
        raise DataError(f"there is no table {source.labels}")
    header = Header.found(table, source.reading, list(filter(None, [source.label, source.file, source.patient])))
    columns = [source.file or next(filter(None, header.names)), source.label, *filter(None, [source.patient])]
    rows: dict[str, tuple[str, str | None]] = {}
    skips, labels = Skips(), Labels(source.relabel)
    for block in header.blocks(skips):
        block = skips.without(block, ~has_label(block[header.place(source.label)], labels), "no label")
        found = (names_in(block, header.place(name), name, labels.renames) for name in columns)
        cells = ([distinct[each] for each in places] for distinct, places in found)
        for line, picture, label, *patient in zip(block.lines, *cells, strict=True):
            row = label, patient[0] if patient else None
            if _differ(rows.setdefault(_key(picture), row), row):
                raise DataError(f"{source.labels} gives one picture two labels, or two patients", f"line {line}")
    skipped |= {f"{source.labels}, {lines}": why for lines, why in skips.named(but=EMPTY).items()}
    return rows


def by_table(
    table: Path, source: Source, identifiers: Mapping[str, Sequence[str]], skipped: dict[str, str]
) -> Labelled:
    """A row names a file by its path or its name, with or without the suffix; or by its tags, or a folder above it."""
    rows, labelled, owners = _rows(table, source, skipped), {}, dict[str, str]()
    for name, tags in identifiers.items():
        path = PurePosixPath(name)
        own = [_key(each) for each in (name, str(path.with_suffix("")), path.name, path.stem)]
        folders = [_key(each) for folder in path.parents[:-1] for each in (str(folder), folder.name)]
        # A whole path or a tag is certain. A short name, such as 2, could be a slice's, a series' or a patient's.
        certain = [each for each in (*own[:2], *map(_key, tags)) if each in rows][:1]
        if not (keys := certain or [each for each in (*own[2:], *folders) if each in rows]):
            skipped[name] = f"{source.labels} has no row for it"
            continue
        if any(_differ(rows[keys[0]], rows[each]) for each in keys):
            raise DataError(f"two rows of {source.labels} fit one picture and disagree; give whole paths", name)
        if owners.setdefault(keys[0], name) != name and keys[0] in own:
            raise DataError(f"a row of {source.labels} fits two files; give whole paths", f"{owners[keys[0]]}, {name}")
        labelled[name] = rows[keys[0]]
    skipped |= {f"{source.labels}, the row for {key}": "there is no such picture" for key in rows if key not in owners}
    return labelled
