"""What can be checked of the docs without a cluster. `make e2e` runs their commands."""

import re
import shlex

import click
import pytest

from fedchain.api.manifests import load
from fedchain.cli.main import PROGRAMS
from fedchain.premises.policy import read_policy
from tests.manual import PAGES, blocks


def test_the_manifests_and_policies_are_valid(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "yaml")]
    for start, read in (("apiVersion", lambda file: load([file])), ("datasets:", read_policy)):
        examples = [text for text in texts if text.startswith(start)]
        assert examples
        for text in examples:
            (tmp_path / "example.yaml").write_text(text)
            read(tmp_path / "example.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    for program, rest in re.findall(r"(?:^|`)(fedchain|kubectl fedchain) ([a-z][^`\n#]*)", text, re.MULTILINE):
        command, words = PROGRAMS[program], shlex.split(rest)
        while isinstance(command, click.Group) and words and words[0].isalpha() and words[0].islower():
            command = command.commands[words.pop(0)]
        known = {
            each
            for one in (command, *getattr(command, "commands", {}).values())
            for option in one.params
            for each in option.opts
        }
        assert {word for word in words if word.startswith("--")} <= known, rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
