"""The bundle's offline check, and the REST API."""

import asyncio
import json
import shutil
from dataclasses import replace

import aiohttp
import pytest
from openapi_spec_validator import validate

from fedchain.audit import bundle
from fedchain.audit.history import History
from fedchain.audit.tables import TABLES
from fedchain.audit.verify import Audit
from fedchain.cli import audit as audit_commands
from fedchain.cli.output import print_rows
from fedchain.errors import FedChainError
from fedchain.identity.authority import Authority, fingerprint
from fedchain.identity.credentials import Role, load_key
from fedchain_chaincode.signatures import sign
from tests import samples
from tests.federation import in_a_loop, running


@pytest.fixture(scope="module", params=["BFV", "None"])
def finished(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    samples.write_tables(folder)

    async def train():
        async with running(folder, rewards={"pool": 5000}, encryption={"scheme": request.param}) as federation:
            await federation.finished()
            bundle.save(folder / "out", await federation.files())
        return folder / "out", federation.authority

    return asyncio.run(train())


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "out")


def failures(folder, authority=None):
    return {check.name: check.words for check in Audit(folder, authority).checks() if not check.holds}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def reseal(folder, credentials):
    history = History.model_validate_json((folder / bundle.HISTORY_FILE).read_bytes())
    signature = sign(load_key(credentials.key), bundle.Sealed.of(history))
    seal = bundle.Seal(
        authority=credentials.authority.decode(), certificate=credentials.certificate.decode(), signature=signature
    )
    (folder / bundle.SEAL_FILE).write_text(seal.model_dump_json())


def test_an_untouched_bundle_holds_and_names_the_authority_that_it_trusted(finished):
    folder, authority = finished
    assert failures(folder, authority.root.certificate) == failures(folder / "audit") == {}
    completed = samples.fedchain("audit", "verify", folder)
    assert completed.returncode == 0
    assert fingerprint(authority.root.certificate) in completed.stdout


def move_a_coin(history):
    history["settlement"]["payouts"]["a"] += 1
    history["settlement"]["payouts"]["b"] -= 1


def swap_rounds(history):
    history["rounds"][1:3] = history["rounds"][2:0:-1]


CHANGES = {
    "a receipt": (lambda h: h["submissions"][2]["receipts"][0]["receipt"].update(steps=1), "receipts", "a in round 2"),
    "a dropped receipt": (lambda h: h["submissions"][2]["receipts"].pop(), "rounds", "round 2"),
    "a payout": (move_a_coin, "payouts", "a is paid"),
    "the refund": (lambda h: h["settlement"].update(refunded=7), "payouts", "refund should be 0"),
    "a hospital's size": (lambda h: h["members"][0].update(examples=10**6), "rounds", "number of examples"),
    "a dropped round": (lambda h: h["rounds"].pop(2), "rounds", "round 4 stands where round 3 should"),
    "a dropped last round": (lambda h: h["rounds"].pop(), "rounds", "round 5 is missing"),
    "reordered rounds": (swap_rounds, "rounds", "round 3 stands where round 2 should"),
    "a checkpoint": (
        lambda h: h["rounds"][1]["outcome"].update(checkpoint=h["rounds"][0]["checkpoint"]),
        "rounds",
        "round ",
    ),
    "a total's members": (lambda h: h["rounds"][0]["total"]["members"].pop(), "rounds", "round 1"),
    "the model's hash": (lambda h: h["standing"].update(model="0" * 64), "model", "not the model"),
}


@pytest.mark.parametrize(("change", "check", "words"), CHANGES.values(), ids=CHANGES)
def test_one_change_is_caught_even_if_the_coordinator_signs_it(finished, copy, change, check, words):
    edit(copy / bundle.HISTORY_FILE, change)
    assert "not what the coordinator signed" in failures(copy)["seal"]
    reseal(copy, finished[1].issue(Role.COORDINATOR, "cardio"))
    assert "seal" not in failures(copy)
    assert words in failures(copy)[check]


TESTIMONY = {
    "a closing less": (
        lambda h: h["rounds"][0]["outcome"].update(closings=h["rounds"][0]["outcome"]["closings"][:1]),
        "a majority",
    ),
    "a closing twice": (
        lambda h: h["rounds"][0]["outcome"].update(closings=h["rounds"][0]["outcome"]["closings"][:1] * 2),
        "signs twice",
    ),
    "an old closing": (
        lambda h: h["rounds"][1]["outcome"].update(closings=h["rounds"][0]["outcome"]["closings"]),
        "did not close",
    ),
    "a forged closing": (lambda h: h["rounds"][0]["outcome"]["closings"][0].update(signature="00"), "signature"),
    "a round's score": (lambda h: h["rounds"][0]["outcome"]["validation"].update(confusion=[[9, 0], [0, 9]]), "median"),
    "the test score": (lambda h: h["standing"]["test"].update(confusion=[[9, 0], [0, 9]]), "median"),
    "an envelope": (lambda h: h["handovers"][0]["handover"]["envelopes"].update(a="00"), "signature"),
    "a small total": (lambda h: h["task"].update(minGroup=4), "at least 4"),
}


@pytest.mark.parametrize("finished", ["BFV"], indirect=True)
@pytest.mark.parametrize(("change", "words"), TESTIMONY.values(), ids=TESTIMONY)
def test_the_contract_takes_an_encrypted_outcome_only_on_the_hospitals_word(copy, change, words):
    edit(copy / bundle.HISTORY_FILE, change)
    assert words in failures(copy)["rounds"]


@pytest.mark.parametrize("name", [bundle.MODEL_FILE, bundle.CHECKPOINT_FILE])
def test_one_bit_of_the_model_is_caught(copy, name):
    content = bytearray((copy / name).read_bytes())
    content[-1] ^= 1
    (copy / name).write_bytes(content)
    completed = samples.fedchain("audit", "verify", copy)
    assert completed.returncode == 1
    assert f"FAILED model     {name}" in completed.stdout


@pytest.mark.parametrize("name", [each for each in bundle.FILES if each != bundle.FROZEN_FILE])
@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_text("{")], ids=["missing", "cut"]
)
def test_a_missing_or_damaged_file_is_named(copy, name, damage):
    damage(copy / name)
    try:
        words = " ".join(failures(copy).values())
    except FedChainError as error:
        words = str(error)
    assert name in words


def test_a_copy_of_the_bundle_beside_the_model_hides_nothing(copy):
    shutil.copytree(copy / "audit", copy, dirs_exist_ok=True)
    (copy / bundle.MODEL_FILE).write_bytes(b"forged")
    edit(copy / bundle.RESULT_FILE, lambda result: result.update(refunded=1))
    assert failures(copy).keys() == {"model", "result"}
    shutil.rmtree(copy / "audit")
    assert failures(copy).keys() == {"model", "result"}


def test_an_empty_authority_is_not_taken_for_none(copy):
    assert "not a PEM certificate" in failures(copy, b"")["seal"]


@pytest.mark.parametrize(
    "change", [lambda h: h["task"].update(terms="{}"), lambda h: h["standing"]["test"]["confusion"].append([1, 1])]
)
def test_a_senseless_history_fails_its_checks_without_a_crash(copy, change):
    edit(copy / bundle.HISTORY_FILE, change)
    assert failures(copy).keys() >= {"seal", "result"}


@pytest.mark.parametrize(
    ("words", "table", "task"),
    [
        ("", "tasks", None),
        ("-o json", "tasks", None),
        ("-n rounds ecg", "contributions", "ecg"),
        ("--round=1 ecg", "contributions", "ecg"),
        ("-ojson -n x rounds ecg", "rounds", "ecg"),
    ],
)
def test_the_audit_command_takes_its_options_anywhere(monkeypatch, words, table, task):
    asked = []
    monkeypatch.setattr(audit_commands, "_show", lambda name, _, **options: asked.append((name, options.get("task"))))
    audit_commands.cluster_audit.main(words.split(), standalone_mode=False)
    assert asked == [(table, task)]


def test_a_changed_result_is_caught(copy):
    edit(copy / bundle.RESULT_FILE, lambda result: result["hospitals"]["a"].update(reward=5000))
    assert failures(copy) == {"result": "result.json differs from the history in hospitals"}


def test_only_the_consortiums_coordinator_can_seal(finished, copy):
    authority = finished[1]
    reseal(copy, Authority.create("cardio").issue(Role.COORDINATOR, "cardio"))
    assert "not issued by" in failures(copy, authority.root.certificate)["seal"]
    reseal(copy, authority.issue(Role.HOSPITAL, "a"))
    assert "not a coordinator" in failures(copy)["seal"]


@in_a_loop
async def test_the_api_pages_the_ledger_for_members_only(tmp_path):
    samples.write_tables(tmp_path)
    async with (
        running(tmp_path, rewards={"pool": 900}) as federation,
        aiohttp.ClientSession(f"https://{federation.audit}") as session,
    ):
        result, _ = await federation.finished()
        issue = federation.authority.issue
        auditor = issue(Role.AUDITOR, "someone")

        async def get(path, credentials=auditor, method="GET", **query):
            async with session.request(
                method, path, params=query, ssl=credentials.tls_context(server=False)
            ) as response:
                return response.status, await (
                    response.json() if response.content_type == "application/json" else response.text()
                )

        async def rows(path, **query):
            found, after = [], ""
            while after is not None:
                _, page = await get(path, limit=2, after=after, **query)
                assert len(page["items"]) <= 2
                found, after = found + page["items"], page["next"]
            return found

        (task,) = await rows("/v1/tasks")
        assert (task["phase"], task["round"], task["accuracy"]) == ("Succeeded", 5, round(result.test.accuracy, 4))
        assert [each["counted"] for each in await rows("/v1/tasks/study/rounds")] == [3] * 5
        assert len(await rows(f"/v1/tasks/{federation.uid}/contributions")) == 15
        assert [each["round"] for each in await rows("/v1/tasks/study/contributions", hospital="b")] == [1, 2, 3, 4, 5]
        assert [each["hospital"] for each in await rows("/v1/tasks/study/contributions", round=3)] == ["a", "b", "c"]
        paid = {each["hospital"]: each["reward"] for each in await rows("/v1/tasks/study/rewards")}
        assert paid == {name: each.reward for name, each in result.hospitals.items()}
        assert [each["reward"] for each in await rows("/v1/hospitals/c/rewards")] == [paid["c"]]
        assert [each["trust"] for each in await rows("/v1/trust")] == [1, 1, 1]
        lineage = await rows("/v1/tasks/study/lineage")
        assert [each["parent"] for each in lineage[1:]] == [each.checkpoint for each in result.rounds[:-1]]

        _, description = await get("/openapi.json")
        validate(description)
        _, page = await get("/")
        assert all(table.path in description["paths"] and table.path in page for table in TABLES.values())

        assert (await get("/v1/tasks/absent/rounds"))[0] == 404
        assert [(await get("/v1/tasks", **bad))[0] for bad in ({"limit": 501}, {"after": "%"}, {"colour": "red"})] == [
            400
        ] * 3
        assert (await get("/v1/tasks", method="POST"))[0] == 405
        callers = [(Role.HOSPITAL, "a"), (Role.HOSPITAL, "former"), (Role.APPLICANT, "a")]
        assert [(await get("/v1/trust", issue(*each)))[0] for each in callers] == [200, 403, 403]
        with pytest.raises(aiohttp.ClientError):
            await get("/", replace(Authority.create("other").issue(Role.AUDITOR, "x"), authority=auditor.authority))


def test_text_stays_text_in_a_table_and_in_csv(capfd):
    rows = [{"why": "=1+1", "by": -2}, {"why": "\x1b[2Jgone", "by": None}]
    print_rows(["why", "by"], rows, "table")
    assert "\x1b" not in capfd.readouterr().out
    print_rows(["why", "by"], rows[:1], "csv")
    assert capfd.readouterr().out == "why,by\n'=1+1,-2\n"
