"""A store in format 1 opens whole, in every later version. The sample is never written again."""

import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "samples"
WRITER = "e4263a12080ba0cfee513ca169a4a113"


@pytest.fixture(params=["format-1", "format-1-split"])
def sample(request, tmp_path):
    """The second has the first's shared graph in parts, less the empty ones."""
    for name in ("format-1", request.param):
        shutil.copytree(SAMPLES / name, tmp_path / "sample", dirs_exist_ok=True)
    return tmp_path / "sample"


def check_shared(person, own_sessions=(), own_notes=()):
    actors = {id_: session["actor"] for id_, session in person.sessions().items()}
    shared = {"refunds": "alice", "a1b2c3d4e5f60718": "alice", "invoices": "bob"}
    assert actors == shared | dict.fromkeys(own_sessions, "alice")
    assert person.sessions()["a1b2c3d4e5f60718"]["parent"] == "refunds"
    said = [(e["kind"], e["text"]) for e in person.events("refunds") if e.get("text")]
    assert said[:3] == [
        ("prompt", "Why do refunds run twice?"),
        ("reasoning", "The retry may not be idempotent."),
        ("result", "1 failed"),
    ]
    assert said[-1] == ("answer", "The backoff is now 7 seconds. The code was [REDACTED:custom].")
    assert "+BACKOFF = 7" in person.run("diff", "refunds").stdout
    assert person.found("Numbered", "--keyword")[0] == "invoices"
    notes = {entity["text"]: entity for entity in person.ask("kb", "list")["entities"]}
    decision, dead_end = "Refunds are idempotent by order id", "A Redis lock expires on failover"
    assert notes.keys() == {decision, dead_end, *own_notes}
    assert (notes[decision]["kind"], notes[decision]["sources"]) == ("decision", ["refunds"])
    assert len(person.ask("kb", "show", notes[decision]["id"])["relations"]) == 1
    total = person.ask("usage")["total"]
    assert (total["calls"], total["input"], total["output"]) == (6, 60, 30)
    person.chat("mistake").prompt("Pasted by mistake")
    person.run("import")
    assert "mistake" not in person.sessions()
    assert person.ask("doctor")["ok"]


def test_its_writer_opens_it(alice, sample):
    shutil.copytree(sample, alice.store)
    (alice.repo / ".git/backstory-writer").write_text(WRITER)
    alice.init()
    check_shared(alice, ["draft"], ["Keep the résumé to one page"])
    assert "draft" not in alice.git("ls-files", cwd=alice.store)


def test_a_teammate_joins_it(bob, tmp_path, remote, sample):
    shutil.copytree(sample, work := tmp_path / "work", ignore=shutil.ignore_patterns("var"))
    for command in ("init", "add .", "commit -m History"):
        bob.git(*command.split(), cwd=work)
    bob.git("clone", "--bare", work, remote)
    bob.link(remote)
    check_shared(bob)
