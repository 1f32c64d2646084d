import re
from html.parser import HTMLParser

import pytest

from fedchain.audit.result import Result
from fedchain.cli.report import HELD_OUT, PUBLIC_EVALUATION, page
from fedchain.cli.summary import summary
from tests import samples
from tests.federation import PLAIN, in_a_loop, running
from tests.misbehaviour import misbehaving

MARKUP = "<img src=x onerror=alert(1)>"


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text, self._cell = [], [], "", False
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.rows += [[]] * (tag == "tr")
        self._cell = tag in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._cell:
            self.rows[-1].append(data)
            self._cell = False


@in_a_loop
async def test_the_page_tells_the_result_and_keeps_names_as_text(folder):
    for seed, name in enumerate(["a", "b", "c", "validation", "test"]):
        samples.write_table(folder / f"{name}.csv", 300, seed, classes=("ill", MARKUP))
    with misbehaving("scaling", {"c"}):
        async with running(folder, encryption=PLAIN, quorum=2, rewards={"pool": 1000}) as federation:
            result, _ = await federation.finished()
    read, ((right, missed), (false, found)) = Read(page(result)), result.confusion
    assert [
        MARKUP,
        str(right + missed),
        f"{right / (right + missed):.1%}",
        f"{right / (right + false):.1%}",
    ] in read.rows
    assert ["ill", str(false), str(found)] in read.rows
    rejected = result.hospitals["c"].rejected
    assert rejected >= 2
    assert next(row for row in read.rows if row[0] == "c")[1:5] == [
        "300",
        "300",
        str(result.hospitals["c"].counted),
        str(rejected),
    ]
    assert "c was left out" in read.text
    assert (
        "at most 2.8 times as likely as it would have been had any one patient's records been left blank" in read.text
    )
    assert re.search(r"with another's costs twice as much: ε = (1\.9\d|2), δ = 3\.7e-05", read.text)
    assert [len(each["points"].split()) for tag, each in read.tags if tag == "polyline"] == [5, 5]
    assert not any({"src", "href"} & each.keys() or tag == "script" for tag, each in read.tags)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"privacy": {"enabled": False}, "rounds": 1}, "Privacy was off"),
        ({"evaluation": None, "classes": ["ill", "well"], "rounds": 1}, "may outweigh them"),
        ({"training": {"learningRate": 1000}, "privacy": {"enabled": False}}, "there is no model"),
    ],
)
@in_a_loop
async def test_the_page_says_what_does_not_hold(folder, options, words):
    async with running(folder, **options) as federation:
        assert words in Read(page((await federation.finished())[0])).text


def test_the_words_claim_no_more_than_the_result_shows(runs):
    private = Result.model_validate_json((runs / "sealed/result.json").read_bytes())

    def told(**changes):
        result = private.model_copy(update=changes)
        return summary(result, runs, True), Read(page(result)).text

    assert all(HELD_OUT in each and PUBLIC_EVALUATION in each for each in told())
    assert not any(PUBLIC_EVALUATION in each for each in told(tested_on="HeldOut"))
    trial = {name: each.model_copy(update={"trial": True}) for name, each in private.hospitals.items()}
    assert not any(HELD_OUT in each for each in told(hospitals=trial))
    assert "are charged" in told()[0]
    assert "are charged" not in told(privacy_unit=None)[0]
