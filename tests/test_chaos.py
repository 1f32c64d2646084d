"""The short form of `python -m benchmarks chaos`."""

import pytest

from tests.chaos import ON_EMBEDDED, survive
from tests.federation import in_a_loop


@pytest.mark.slow
@in_a_loop
async def test_one_fault_of_each_kind_changes_no_bit_of_the_model(folder):
    assert await survive(folder, 8, seed=0, is_private=False) == dict.fromkeys(ON_EMBEDDED, 1)
