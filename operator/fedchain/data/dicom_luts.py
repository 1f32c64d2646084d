"""DICOM's lookup tables: modality, VOI, presentation and palette (PS3.3 C.11 and C.7.6.3.1.5).

pydicom's own functions hold the index in the entries' type, so a long table of 8-bit entries wraps round. They also
ignore a palette's byte order, and fail on packed 8-bit entries and on a modality table of 12 bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from fedchain.errors import DataError
from fedchain.tensors import Array

_COLOURS = ("Red", "Green", "Blue")


def _words(data: Any, tags: Dataset) -> Array:
    """A value of VR OW or US, as little-endian words."""
    if isinstance(data, bytes):
        data = np.frombuffer(data, "<u2" if tags.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    return np.ravel(data).astype("<u2")


def _length(descriptor: Sequence[int]) -> int:
    return descriptor[0] % 2**16 or 2**16


def _entries(descriptor: Sequence[int], words: Array) -> Array:
    """Entries of 8 bits may take a word each, or be packed in pairs."""
    length = _length(descriptor)
    if len(words) >= length:
        return words[:length]
    if len(words) != (length + 1) // 2:
        raise DataError("a DICOM lookup table is shorter than its descriptor says")
    return words.view(np.uint8)[:length]


def _expanded_palette(descriptor: Sequence[int], tags: Dataset) -> Array:
    """pydicom expands a segmented palette only to apply it, so it is applied to every index."""
    palette = Dataset()
    palette.set_original_encoding(False, True)
    palette.RedPaletteColorLookupTableDescriptor = [_length(descriptor) % 2**16, 0, descriptor[2]]
    for name in (f"Segmented{colour}PaletteColorLookupTableData" for colour in _COLOURS):
        setattr(palette, name, _words(tags[name].value, tags).tobytes())
    return np.asarray(apply_color_lut(np.arange(_length(descriptor)), palette))


@dataclass(frozen=True)
class Lut:
    entries: Array
    first: int
    """The input value that maps to the first entry."""
    bits: int

    @classmethod
    def _of(cls, entries: Array, first: int, bits: int, is_signed: bool) -> Self:
        # With implicit VR, or a careless writer, a negative first value arrives as an unsigned one.
        return cls(entries, first - 2**16 if is_signed and first >= 2**15 else first, bits)

    @classmethod
    def from_sequence(cls, sequence: Sequence[Dataset] | None, tags: Dataset, is_signed: bool = False) -> Self | None:
        """The first table of a LUT sequence, if there is one. `is_signed` says whether its input can be negative."""
        if not sequence or sequence[0].get("LUTData") is None:
            return None
        descriptor = sequence[0].LUTDescriptor
        entries = _entries(descriptor, _words(sequence[0].LUTData, tags))
        bits = max(min(descriptor[2], 8 * entries.itemsize), int(entries.max()).bit_length())
        return cls._of(entries, descriptor[1], bits, is_signed)

    @classmethod
    def from_palette(cls, tags: Dataset) -> Self:
        descriptor = tags.get("RedPaletteColorLookupTableDescriptor")
        if descriptor and "RedPaletteColorLookupTableData" in tags:
            tables = (_words(tags[f"{colour}PaletteColorLookupTableData"].value, tags) for colour in _COLOURS)
            entries = np.stack([_entries(descriptor, each) for each in tables], axis=-1)
        elif descriptor and "SegmentedRedPaletteColorLookupTableData" in tags:
            entries = _expanded_palette(descriptor, tags)
        else:
            raise DataError("a DICOM image in PALETTE COLOR has no palette")
        # Writers mix up 8 and 16 bits in the descriptor, and a 16-bit palette that stayed under 256 would be black.
        return cls._of(entries, descriptor[1], 16 if entries.max() > 255 else 8, tags.PixelRepresentation == 1)

    def _places(self, values: Array) -> Array:
        offsets = np.rint(np.nan_to_num(values.astype(np.float32))) - self.first
        return np.asarray(offsets.clip(0, len(self.entries) - 1).astype(np.intp))

    def values(self, inputs: Array) -> NDArray[np.float32]:
        return np.asarray(self.entries.astype(np.float32)[self._places(inputs)])

    def shades(self, inputs: Array) -> Array:
        """The entries for these inputs, from 0 to 1."""
        return np.asarray((self.entries / (2**self.bits - 1))[self._places(inputs)])
