"""Sums are exact or refused, under every scheme."""

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tenseal import sealapi

from fedchain.aggregation import headroom
from fedchain.aggregation.carriers import CIPHERS, carrier_for, ckks
from fedchain.aggregation.carriers.seal import DEGREE
from fedchain.aggregation.encoding import BadUpdate
from fedchain.aggregation.gathering import SpooledSum, Sum
from fedchain.aggregation.task_key import TaskKey
from fedchain.api.task import MAX_HOSPITALS
from fedchain.blob import CHUNK, Blob, framed
from fedchain.errors import FedChainError
from fedchain.identity.envelope import Opener
from tests.rounds import SCHEMES, carrier, decoded, sent, total_of

ONE = {"a": 1}


def extremes(encoding):
    """Every pairing of the largest, the least and small codes in neighbouring fields of a slot."""
    values = np.array([encoding.limit, -encoding.limit, 0, 1, -1], np.int32)
    return np.random.default_rng(0).choice(values, encoding.codes)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("bits", [None, 8, 4])
@pytest.mark.parametrize("hospitals", [3, 23, 24, 350, 360, MAX_HOSPITALS])
def test_a_full_group_of_extreme_values_adds_up_exactly(scheme, bits, hospitals):
    """One ciphertext is added to itself, so that its noise grows in step: far worse than different ones' would."""
    way = carrier(scheme, 50_000, hospitals=hospitals, compression={"bits": bits})
    codes = extremes(way.encoding)
    content, ceiling = sent(way, codes=codes), way.encoding.limit
    for one, total, expected in zip(way.parts(content, ceiling), way.parts(content, ceiling), way.spans, strict=True):
        for bit in f"{hospitals:b}"[1:]:
            way.add(total, way.load(way.dump(total), expected.stop - expected.start, hospitals * ceiling))
            if bit == "1":
                way.add(total, one)
        opened = way.open(total, hospitals)[: expected.stop - expected.start]
        np.testing.assert_array_equal(opened, hospitals * codes[expected].astype(np.int64))


@given(st.integers(1, MAX_HOSPITALS))
def test_the_worst_noise_and_the_carries_fit_any_group(hospitals):
    modulus = CIPHERS["BFV"].context().first_context_data().parms().coeff_modulus()[0].value()
    noise = hospitals * 21.5 * 2**headroom.PLAIN_BITS / modulus
    guard = headroom.guard_bits(hospitals)
    assert round(noise) < 2**guard / 2 if guard else noise < 0.5
    encoding = carrier("None", 1, hospitals=hospitals).encoding
    assert encoding.limit >= 2**13
    assert hospitals * encoding.limit < 2 ** (encoding.width - 1) <= 2 ** (min(32, headroom.slot_bits(hospitals)) - 1)


def test_a_group_beyond_the_headroom_is_refused():
    with pytest.raises(FedChainError, match="at most 100,000 hospitals"):
        headroom.guard_bits(MAX_HOSPITALS + 1)


@pytest.mark.parametrize("cipher", CIPHERS.values())
def test_the_parameters_give_128_bit_security(cipher):
    bits = cipher.context().key_context_data().total_coeff_modulus_bit_count()
    assert bits <= sealapi.CoeffModulus.MaxBitCount(DEGREE, sealapi.SEC_LEVEL_TYPE.TC128)


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=15)
@given(size=st.integers(1, 40_000), hospitals=st.integers(1, 500), bits=st.sampled_from([None, 8, 4]))
def test_any_codes_come_back_within_the_stated_size(scheme, size, hospitals, bits):
    way = carrier(scheme, size, hospitals=hospitals, compression={"bits": bits})
    limit = way.encoding.limit
    codes = np.random.default_rng(size).integers(-limit, limit, way.encoding.codes, np.int32, endpoint=True)
    total = total_of(way, [(sent(way, codes=codes), ONE)])
    assert total.size <= way.max_bytes
    np.testing.assert_array_equal(decoded(way, total, 1), codes)


@pytest.mark.parametrize(
    ("scheme", "bits", "most"), [("None", 8, 0.26), ("None", 4, 0.13), ("BFV", None, 1.02), ("BFV", 8, 0.53)]
)
def test_an_update_is_as_small_as_promised(scheme, bits, most):
    way = carrier(scheme, 1_000_000, hospitals=5, compression={"bits": bits})
    assert sent(way, np.zeros(1_000_000, np.float32)).size <= most * 4_000_000


SIZE = 270_000


def with_frames(content, change):
    return Blob.of(framed(change(list(content.frames()))))


FAULTS = {
    "junk": (lambda good, scheme: Blob(b"junk"), "shape"),
    "nothing": (lambda good, scheme: Blob(b""), "header"),
    "cut": (lambda good, scheme: Blob(good.read()[:-1]), "shape"),
    "a frame less": (lambda good, scheme: with_frames(good, lambda frames: frames[:-1]), "shape"),
    "a frame more": (lambda good, scheme: with_frames(good, lambda frames: [*frames, frames[-1]]), "shape"),
    "a short frame": (
        lambda good, scheme: with_frames(good, lambda frames: [*frames[:-1], frames[-1][8:]]),
        "plain|length",
    ),
    "a bad last frame": (
        lambda good, scheme: with_frames(good, lambda frames: [*frames[:-1], b"\xff" * len(frames[-1])]),
        "plain|malformed",
    ),
    **{
        word: (
            lambda good, scheme, change=change: sent(
                carrier(scheme, **{"size": SIZE, "hospitals": 3} | change),
                np.ones(change.get("size", SIZE), np.float32),
            ),
            f"another {word}",
        )
        for word, change in {
            "key": {"key": "other"},
            "round": {"round": 2},
            "shape": {"size": 5},
            "task": {"task": "u"},
        }.items()
    },
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("spoil", "words"), FAULTS.values(), ids=FAULTS)
def test_a_bad_update_is_refused_and_leaves_the_sum_alone(scheme, spoil, words):
    way = carrier(scheme, SIZE, hospitals=3)
    good, total = sent(way, np.ones(SIZE, np.float32)), Sum(way)
    bad = spoil(good, scheme)
    for _ in range(2):
        before = total.encoded().digest
        with pytest.raises(BadUpdate, match=words):
            total.add(bad, ONE)
        assert total.encoded().digest == before
        total.add(good, ONE)


@pytest.mark.parametrize(
    "codes",
    [np.ones(6, np.float32), np.full(6, -(2**31), np.int32), np.full(6, 2**23 + 1, np.int32)],
    ids=["type", "least integer", "beyond its share"],
)
def test_the_edge_checks_plain_values(codes):
    way = carrier("None", 6, largest=2)
    with pytest.raises(BadUpdate):
        Sum(way).add(Blob.of(way.joined([safetensors.numpy.save({"codes": codes})])), ONE)


@pytest.mark.parametrize("scheme", CIPHERS)
def test_a_foreign_key_or_a_miscounted_total_shows_when_it_is_opened(scheme):
    ours, theirs = (carrier(scheme, 6, name, hospitals=2) for name in ("ours", "theirs"))
    good, foreign = (sent(way, np.ones(6, np.float32)) for way in (ours, theirs))
    for parts in ([good, foreign], [good]):
        with pytest.raises(BadUpdate, match="not the sum of 2 updates"):
            decoded(ours, total_of(ours, [(each, ONE) for each in parts]), 2)


@pytest.mark.parametrize("scheme", CIPHERS)
def test_no_two_ciphertexts_are_alike_and_two_that_cancel_break_nothing(scheme):
    way = carrier(scheme, 6, hospitals=3)
    first, second = (sent(way, codes=np.arange(6, dtype=np.int32)) for _ in range(2))
    assert first.digest != second.digest
    (negated,) = way.parts(first, 0)
    sealapi.Evaluator(way.context()).negate_inplace(negated)
    total = total_of(way, [(each, ONE) for each in (first, Blob.of(way.joined([way.dump(negated)])), second)])
    assert decoded(way, total, 1).tolist() == list(range(6))


def test_ckks_floods_its_error_before_anything_is_shared():
    """At a half, where rounding alone would show the sign of the ciphertext's error, the result is a fair coin."""
    way = carrier("CKKS", DEGREE - 1)
    total = sent(way, codes=np.full(DEGREE - 1, 0.5))
    first, second = decoded(way, total, 1), decoded(way, total, 1)
    assert 0.45 < np.mean(first == second) < 0.55
    error = 3.24 * np.sqrt(DEGREE * MAX_HOSPITALS / 2) / way.scale
    assert ckks.FLOOD / error > 2**56


@given(st.sampled_from([0, 1, CHUNK, CHUNK + 1]), st.randoms())
@settings(max_examples=20)
def test_sealed_content_is_the_same_everywhere_and_any_change_shows(size, random):
    key, content = TaskKey("t"), np.random.default_rng(size).bytes(size)
    sealed = key.seal(Blob(content))
    assert sealed.digest == TaskKey("t", key.secret).seal(Blob(content)).digest
    assert key.unseal(sealed, "it").read() == content
    flipped = bytearray(sealed.read())
    flipped[random.randrange(len(flipped))] ^= 1
    spoilt = [
        (key, Blob(bytes(flipped))),
        (key, with_frames(sealed, lambda frames: frames[:-1])),
        (TaskKey("t"), sealed),
        (TaskKey("u", key.secret), sealed),
    ]
    for reader, damaged in spoilt:
        with pytest.raises(FedChainError, match="not sealed with the task's key"):
            reader.unseal(damaged, "it")


def test_an_envelope_opens_only_for_its_reader_its_task_and_its_key():
    key, reader = TaskKey("t"), Opener.new()
    envelope = key.wrap(reader.public_key)
    assert TaskKey.unwrap("t", key.fingerprint, ["00", TaskKey("t").wrap(reader.public_key), envelope], reader) == key
    assert not TaskKey.unwrap("t", key.fingerprint, [envelope], Opener.new())
    assert not TaskKey.unwrap("u", key.fingerprint, [envelope], reader)
    assert not key.wrap("A" * 43 + "=")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sum_that_is_kept_on_disk_equals_one_in_memory_and_a_bad_update_changes_neither(scheme):
    way = carrier(scheme, 20_000, hospitals=3)
    updates = [sent(way, np.random.default_rng(seed).normal(size=20_000).astype(np.float32)) for seed in range(3)]
    spooled = SpooledSum(carrier_for(way.encoding))
    for update in updates:
        spooled.add(update, {"a": 1})
        with pytest.raises(BadUpdate):
            spooled.add(Blob(update.read()[:-9]), {"b": 1})
    assert spooled.encoded().digest == total_of(way, [(each, {"a": 1}) for each in updates]).digest
