import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
import time_machine
from support import Person, reachable
from test_samples import SAMPLES, SCENARIOS, lay_out

from backstory.model.events import Tokens
from backstory.model.usage.replies import Measured
from backstory.services.project import project_at
from backstory.services.usage import metering, usage_files
from backstory.services.usage.pricing import Prices
from backstory.system import wire

HAIKU = "claude-haiku-4-5"
"""$1 for a million tokens in, $5 out, $0.10 from the cache, and $1.25 or for an hour $2 into it."""


def spend(chat, tokens, model=HAIKU, id_=None, **usage):
    message = {"id": id_ or f"msg_{chat.id}_{chat.count}", "model": model, "content": "Done."}
    message["usage"] = {"input_tokens": tokens, **usage}
    return chat.write(chat.line("assistant", message=message))


def inputs(person, by, *flags, **options):
    return {
        row[by]: row["input"] for row in person.ask("usage", "--by", by, *flags, **options)["rows"]
    }


def total(person, *flags, **options):
    return person.ask("usage", *flags, **options)["total"]


def filed(person):
    """What a program that adds up the usage files would find."""
    files = (json.loads(path.read_text()) for path in person.store.glob("kb/usage/*.json"))
    return sum(row["input_tokens"] for file in files for row in file["daily"])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_totals_are_what_the_scripted_model_served(alice, scenario):
    lay_out(alice, scenario)
    alice.init()
    expected = json.loads((SAMPLES / scenario / "expected.json").read_text())["tokens"]
    expected["output"] = expected.pop("output_including_reasoning")
    assert expected.items() <= total(alice).items()
    assert filed(alice) == expected["input"]


def test_prices_equal_the_librarys():
    from genai_prices import Usage, calc_price

    prices = Prices()
    models = (HAIKU, "claude-sonnet-4-5", "claude-opus-4-6", "gpt-5.5", "o3", "gemini-2.5-pro")
    for model in (*models, "deepseek-chat"):
        for day, hour in ((datetime(2025, 3, 1), 3), (datetime(2026, 12, 1), 18)):
            for fresh in (10, 196_000, 196_001, 900_000):
                at = day.replace(hour=hour, tzinfo=UTC)
                usage = Usage(
                    input_tokens=fresh + 4000,
                    cache_read_tokens=3000,
                    cache_write_tokens=1000,
                    cache_write_1h_tokens=400,
                    output_tokens=50,
                )
                listed = calc_price(usage, model, genai_request_timestamp=at).total_price
                ours = prices.rates(model, fresh + 4000, at).cost(
                    Tokens(fresh, 50, 3000, 1000), 400
                )
                assert ours == pytest.approx(float(listed)), (model, at, fresh)


def test_unknown_is_never_zero_and_a_users_price_wins(alice):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 10**6}}
    spend(alice.chat("s1"), 10**6, cache_creation_input_tokens=2 * 10**6, **hour)
    spend(alice.chat("s2"), 10**6, "Home-Brew-7b", cache_read_input_tokens=10**6)
    spend(alice.chat("s3"), 0)
    alice.init()
    report = alice.ask("usage", "--by", "session")
    rows = [(r["session"], r["input"], r["cost_usd"]) for r in report["rows"]]
    assert rows == [("s1", 10**6, 1 + 1.25 + 2), ("s2", 10**6, None), ("s3", None, None)]
    assert (report["total"]["unpriced"], report["total"]["unrecorded"]) == (1, 1)
    shown = alice.run("usage", "--by", "session").stdout
    assert (shown.count("unknown"), "≥ $4.25" in shown, "$0.00" in shown) == (2, True, False)
    assert "estimate at list prices" in shown

    prices = {"home-*": {"input": 2, "output": 9}, "*": {"input": 0, "output": 0}}
    (alice.home / ".backstory/settings.json").write_text(json.dumps({"prices": prices}))
    spend(alice.chat("s3", start="2026-03-05T10:00:00"), 7, id_="late")
    alice.run("import")
    after = total(alice)
    assert (after["cost_usd"], after["unpriced"], after["unrecorded"]) == (4, 0, 0)


def test_days_are_the_readers_own_and_a_call_counts_once_across_midnight(alice):
    chat = spend(alice.chat("s1", start="2026-03-02T18:14:58"), 1)
    spend(chat, 20)
    chat = spend(alice.chat("s2", start="2026-03-02T23:59:58"), 300, id_="grows")
    alice.init()
    assert inputs(alice, "day") == {"2026-03-02": 321}
    spend(chat, 300, id_="grows", output_tokens=9)
    alice.run("import")
    assert inputs(alice, "day") == {"2026-03-02": 21, "2026-03-03": 300}
    nepal = {"TZ": "Asia/Kathmandu"}
    assert inputs(alice, "day", env=nepal) == {"2026-03-02": 1, "2026-03-03": 320}
    assert total(alice, "--until", "2026-03-02", env=nepal)["input"] == 1
    assert total(alice, "--since", "2026-03-02T18:15")["input"] == 320
    assert (total(alice)["input"], filed(alice)) == (321, 321)
    before = {path: path.read_bytes() for path in alice.store.glob("kb/usage/*.json")}
    alice.run("index", "--rebuild")
    assert before == {path: path.read_bytes() for path in alice.store.glob("kb/usage/*.json")}
    alice.run("usage", "--since", "2026-04-01", "--until", "2026-03-01", code=2)
    alice.run("usage", "--by", "colour", code=2)


def test_teams_projects_and_two_checkouts_of_one(alice, remote):
    api = alice.checkout("api", "git@github.com:acme/api.git")
    second = alice.checkout("shop2", "git@github.com:acme/shop.git")
    spend(alice.chat("s1"), 1)
    spend(alice.chat("s2", api), 20)
    spend(alice.chat("s3", second), 300)
    alice.link(remote)
    alice.push()
    alice.link(remote, cwd=second)
    alice.init(cwd=api)
    (alice.home / ".backstory/teams.yaml").write_text(
        "teams:\n  all: {repos: [~/shop, ~/api]}\n  back: {repos: [~/api]}\n"
    )
    assert inputs(alice, "project") == {"acme/shop": 301}
    assert inputs(alice, "project", cwd=alice.home) == {"acme/shop": 301, "acme/api": 20}
    assert inputs(alice, "team", "--team", "all") == {"all": 321, "back": 20}
    assert total(alice, "--by", "team,agent", "--team", "all")["input"] == 321


def test_months_are_the_sums_of_their_days(alice):
    def months(*flags, zone="UTC"):
        return inputs(alice, "month", *flags, env={"TZ": zone})

    spend(alice.chat("s1", start="2025-12-31T23:00:00"), 1)
    spend(alice.chat("s2", start="2026-01-10T12:00:00"), 20)
    spend(alice.chat("s3", start="2026-02-10T12:00:00"), 300)
    alice.init()
    assert months() == {"2025-12": 1, "2026-01": 20, "2026-02": 300}
    assert months(zone="JST-9") == {"2026-01": 21, "2026-02": 300}
    spend(alice.chat("s4", start="2026-01-20T12:00:00"), 4000)
    alice.run("import")
    assert months("--since", "2026-01-15") == {"2026-01": 4000, "2026-02": 300}
    assert months() == {"2025-12": 1, "2026-01": 4020, "2026-02": 300}
    assert months("--until", "2026-01-15") == {"2025-12": 1, "2026-01": 20}


def change_index(person, statement):
    with closing(sqlite3.connect(person.state / "index/catalogue.db")) as db, db:
        assert db.execute(statement).rowcount


def test_damaged_sums_are_made_again(alice):
    spend(alice.chat("s1"), 7)
    alice.init()
    before = total(alice)
    change_index(alice, "UPDATE sums SET coarse = x'00'")
    assert total(alice) == before


def test_the_worker_adds_up_ahead_of_a_report_here_or_on_everything(alice):
    api = alice.checkout("api", "git@github.com:acme/api.git")
    spend(alice.chat("s1"), 1)
    spend(alice.chat("s2", api), 20)
    alice.init()
    alice.init(cwd=api)
    chore = [sys.executable, "-m", "backstory.chores", wire.CHANGED]
    subprocess.run(chore, env=alice.env, check=True)
    change_index(alice, "DELETE FROM calls")
    assert (total(alice)["input"], total(alice, cwd=alice.home)["input"]) == (1, 21)


def test_totals_travel_when_sessions_do_not(alice, bob, remote):
    hidden = alice.chat("hidden-session")
    hidden.branch = "layoffs"
    spend(hidden.prompt("secret plan"), 1)
    spend(alice.chat("open"), 20)
    alice.link(remote)
    alice.run("private", "hidden")
    assert "kb/usage/" in alice.run("push", "--yes").stdout
    assert alice.ask("push", "--yes")["commit"] is None
    spend(bob.chat("bobs-session"), 300)
    bob.chat(hidden.id).write(hidden.path.read_bytes().replace(bytes(alice.repo), bytes(bob.repo)))
    bob.link(remote, "--share", "knowledge")
    pushed = bob.push()["pushed"]
    assert (pushed["sessions"], len(pushed["usage"]), pushed["unshared_calls"]) == ([], 2, 2)
    alice.run("pull")
    assert inputs(alice, "actor") == {"alice": 21, "bob": 300}
    assert inputs(alice, "branch") == {"layoffs": 1, "main": 20, None: 300}
    assert total(bob)["input"] == 321
    assert "(none) is private sessions" in alice.run("usage", "--by", "session").stdout
    for word in ("hidden-session", "bobs-session", "layoffs", "secret plan"):
        assert word not in reachable(remote)

    bob.git("clean", "-xffd")
    bob.run("sync")
    assert (total(bob)["input"], bob.ask("doctor")["ok"]) == (321, True)
    alice.run("forget", "hidden", "--yes")
    assert alice.holds("layoffs") == []
    bob.run("pull")
    assert inputs(alice, "actor") == inputs(bob, "actor") == {"alice": 20, "bob": 300}


def test_a_private_session_is_unrecorded_only_until_its_usage_comes(alice, bob, remote):
    late = spend(alice.chat("late"), 0)
    spend(alice.chat("never"), 0)
    alice.link(remote, "--share", "knowledge")
    alice.push()
    bob.link(remote)
    assert (total(bob)["unrecorded"], total(bob)["input"]) == (2, None)
    spend(late, 5)
    alice.push()
    bob.run("pull")
    assert total(alice) == total(bob)
    assert (total(bob)["unrecorded"], total(bob)["input"]) == (1, 5)
    for session in ("late", "never"):
        alice.run("forget", session, "--yes")
    bob.run("pull")
    assert alice.ask("usage")["rows"] == bob.ask("usage")["rows"] == []
    assert '"ts"' not in "".join(p.read_text() for p in bob.store.glob("kb/usage/*/*/*"))


def test_a_ledger_that_was_cut_short_loses_no_call(alice):
    alice.init()
    for tokens in (1, 2):
        with time_machine.travel("2026-03-01 12:00 +0000"):
            metering.record_own(project_at(alice.repo), Measured(tokens=Tokens(tokens)))
        usage_files.take_in_spool(project_at(alice.repo))
        (ledger,) = alice.store.glob("kb/usage/*/*/*")
        ledger.write_bytes(ledger.read_bytes()[:-20])
    alice.run("index")
    assert total(alice)["input"] == 3


def test_pulled_files_speak_only_for_their_writer(alice, bob, remote, tmp_path):
    spend(alice.chat("s1"), 1)
    alice.link(remote, "--share", "knowledge")
    alice.push()
    eve = Person(tmp_path / "eve", "eve")
    clone = eve.home / "clone"
    eve.git("clone", remote, clone)
    (totals,), (ledger,) = clone.glob("kb/usage/*.json"), clone.glob("kb/usage/*/*/*")
    writer, other = totals.stem, "e" * 32
    header, call = ledger.read_text().splitlines()
    raised = json.loads(call) | {"id": "0" * 16, "tokens": {"input": 999}}
    lines = [json.dumps(raised | {"actor": "eve"}), json.dumps(raised | {"tokens": -1}), "{"]
    theirs = ledger.with_name(ledger.name.replace(writer, other))
    theirs.write_text("\n".join([header.replace(writer, other), *lines, ""]))
    ledger.write_text(f"{header}\n{json.dumps(raised)}\n")
    shutil.copy(totals, totals.with_stem(other))
    totals.write_text(totals.read_text().replace('"input_tokens":1,', '"input_tokens":999,'))
    eve.git("add", ".", cwd=clone)
    eve.git("commit", "-m", "Raise", cwd=clone)
    eve.git("push", cwd=clone)
    assert alice.ask("pull")["problems"][f"kb/usage/{other}.json"] == "it speaks for another writer"
    assert (inputs(alice, "actor"), filed(alice)) == ({"alice": 1}, 1)


def test_our_own_calls_and_injected_tokens_get_a_row(alice, llm):
    spend(alice.chat("s1").prompt("Why does the walrus tusk crack in the cold?"), 1)
    alice.init()
    alice.run("setup", "--llm-url", llm.url, "--llm-model", HAIKU)
    alice.run("ask", "why does the walrus tusk crack?")
    told = alice.ask("recall", "why does the walrus tusk crack?")["markdown"]
    report = alice.ask("usage", "--by", "agent")
    assert inputs(alice, "agent") == {"backstory": 400, "claude": 1}
    assert report["own"]["cost_usd"] == pytest.approx((400 + 100 * 5) / 1e6)
    assert len(told) / 6 < report["injected_tokens"] < len(told) / 2
    alice.git("clean", "-xffd")
    assert alice.ask("usage", "--by", "agent") == report


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(alice):
    names = ["=1+1", "\t@SUM(A1)", 'a,"b"\n;-2', "\x1b[2Jmodel"]
    for number, name in enumerate(names):
        spend(alice.chat(f"s{number}"), 9 - number, name)
    alice.init()
    rows = csv.DictReader(io.StringIO(alice.run("usage", "--by", "model", "--csv").stdout))
    assert [(row["model"], row["input"], row["cost_usd"]) for row in rows] == [
        ("'=1+1", "9", ""),
        ("'@SUM(A1)", "8", ""),
        ('a,"b" ;\'-2', "7", ""),
        ("\ufffd[2Jmodel", "6", ""),
    ]
    assert "\x1b" not in alice.run("usage", "--by", "model").stdout


def test_one_person_on_two_machines_adds_up_and_old_usage_stays(alice, remote, tmp_path):
    laptop = Person(tmp_path.resolve() / "laptop")
    spend(alice.chat("s1", start="2020-01-02T10:00:00"), 1)
    spend(laptop.chat("s2"), 20)
    for machine in (alice, laptop):
        machine.link(remote)
        machine.push()
    alice.run("pull")
    assert (inputs(alice, "actor"), filed(alice)) == ({"alice": 21}, 21)
