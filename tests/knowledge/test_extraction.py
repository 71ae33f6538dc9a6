"""What a session teaches with no model, and above all what it does not."""

import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from insights import read_transcript

import backstory
from backstory.agents import transcripts
from backstory.learning.extraction import Draft, insights_in
from backstory.model import events as ev
from backstory.model.events import Event

CAUSE = "The root cause was that `load_rates` cached the table forever, so invoices used old taxes."
GUESS = "The issue is that `load_rates` caches the table forever, so invoices use old taxes."
FIXED = "Fixed: `load_rates` now refreshes the table hourly, and invoices get new taxes."
NO_MODULE = "ModuleNotFoundError: No module named 'shop'"

_ids = count()


def event(kind: str, text: str = "", **fields: Any) -> Event:
    return Event(f"{next(_ids):016x}", kind, ev.EPOCH, text=text, **fields)


def prompt(text: str) -> Event:
    return event(ev.PROMPT, text)


def answer(text: str) -> Event:
    return event(ev.ANSWER, text)


def run(command: str, error: str = "") -> list[Event]:
    call = event(ev.CALL, tool="Bash", args={"command": command})
    return [call, event(ev.RESULT, error, call=call.id, failed=bool(error))]


def edit(path: str, old: str, new: str) -> Event:
    return event(ev.EDIT, f"@@\n-{old}\n+{new}", path=path, change="update")


def kinds(events: Iterable[Event]) -> list[str]:
    return [draft.kind for draft in insights_in(events)]


def only(events: Iterable[Event]) -> Draft:
    [draft] = insights_in(events)
    return draft


def test_the_sample_sessions_each_teach_one_thing() -> None:
    folder = Path(backstory.__file__).parent / "cli/sample/alice"
    sessions = filter(None, map(read_transcript, transcripts.at_paths([folder])))
    drafts = {draft.kind: draft for draft in (only(events) for _, events in sessions)}
    assert drafts["dead-end"].text == (
        "Drop the Redis lock, because it expires on failover. "
        "Use the provider's idempotency key instead."
    )
    assert drafts["dead-end"].files == ["shop/refunds.py"]
    assert drafts["decision"].text.startswith("I set the backoff to 7 seconds, because")
    assert drafts["decision"].files == ["shop/payments.py"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("No, don't use a Redis lock. We tried that last year and it expired.", "dead-end"),
        ("We decided against GraphQL because caching is too hard.", "dead-end"),
        ("We're going with SQS because nobody here can operate Kafka.", "decision"),
        ("The staging DB is reset every night, so never keep fixtures there.", "convention"),
        ("Don't use moment here, it bloats the bundle", "dead-end"),
        ("no, don’t use threads. They deadlock the driver.", "dead-end"),
        ("Don't use floats for money: rounding loses cents", "dead-end"),
        ("Do not use Celery here, the broker drops messages under load.", "dead-end"),
        ("We tried websockets and it failed because the proxy drops idle links", "dead-end"),
        ("We tried sharding by tenant. It was too slow for reports.", "dead-end"),
        ("We tried pgbouncer last year but prepared statements stopped working", "dead-end"),
        ("Polling won't work because the vendor bills each request.", "dead-end"),
        ("Always run migrations inside a transaction", "convention"),
        ("Never log card numbers.", "convention"),
        ("Never use pickle.", "convention"),
        ("Add the endpoint. From now on, keep handlers free of SQL.", "convention"),
        ("We use pnpm, not npm.", "convention"),
        ("No, use pnpm instead of npm in this repo.", "convention"),
        ("Don't edit schema.ts by hand, it is generated", "convention"),
        ("Use UTC in the scheduler because daylight saving skips jobs.", "decision"),
        ("We chose Postgres over Mongo because reports need joins.", "decision"),
        ("Heads up: the sandbox API silently truncates amounts above 9999.", "gotcha"),
        ("You need to run `make protos` before the tests, otherwise imports fail.", "how-to"),
    ],
)
def test_a_person_states_a_lesson(text: str, kind: str) -> None:
    assert kinds([prompt(text)]) == [kind]


@pytest.mark.parametrize(
    "text",
    [
        "continue",
        "Never mind, carry on with the parser tests",
        "Drop it, because it expires on failover.",
        "Don't do that, it breaks the nightly build",
        "That won't work because the vendor bills each request.",
        "Should we drop the Redis lock because it expires on failover?",
        "Maybe drop the Redis lock, because it expires on failover.",
        "Don't commit yet, because I want to read the diff",
        "Remove the unused import because the linter complains",
        "Use option 2 because the first needs a migration",
        "I tried the login page and it failed with a blank screen",
        "Always fails on the second upload of a file",
        "# Plan\n\nAlways run migrations inside a transaction.",
        "```\nNever log card numbers.\n```",
        "> Never log card numbers.",
        "Never call sleep in handlers. Consider using a timer.",
    ],
)
def test_a_prompt_that_teaches_nothing(text: str) -> None:
    assert kinds([prompt(text)]) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CAUSE, ["gotcha"]),
        ("## Root cause\n\n`parse_day` read local time, so exports skipped Sundays.", ["gotcha"]),
        ("I kept `orjson` pinned because newer wheels need a later glibc.", ["decision"]),
        ("I tried `executemany` but dropped batching because SQLite locks readers.", ["dead-end"]),
        (CAUSE.replace("was that", "is probably that"), []),
        ("The problem was that it cached the `rates` table forever, so taxes went stale.", []),
        ("Let me switch to `orjson` because the standard parser is slow on exports.", []),
        ("The bug was a typo in `load_rates`, so invoices used the wrong tax table.", []),
        (f"{GUESS} Let me check the callers.", []),
        ("The issue is that this test skips `login`, so the cart cookie stays empty.", []),
        ("Exports use `csv` rather than `pandas` because cold starts matter.", ["decision"]),
        ("Added the export endpoint and its tests. Everything passes.", []),
    ],
)
def test_closing_answers(text: str, expected: list[str]) -> None:
    assert kinds([prompt("Look at invoices"), answer(text)]) == expected


@pytest.mark.parametrize("kind", [ev.NOTE, ev.REASONING, ev.RESULT, ev.TITLE])
def test_machine_text_teaches_nothing(kind: str) -> None:
    assert kinds([event(kind, f"Never log card numbers. {CAUSE}")]) == []


def test_a_diagnosis_counts_once_the_closing_answer_bears_it_out() -> None:
    start = [prompt("Taxes are wrong"), answer(GUESS), *run("pytest")]
    assert only([*start, answer(FIXED)]).event is start[1]
    assert kinds(start) == []
    assert kinds([*start, answer("Done. I renamed the currency column.")]) == []
    assert kinds([*start, answer("That didn't help."), *run("pytest"), answer(FIXED)]) == []


@pytest.mark.parametrize(
    "later",
    [
        [prompt("No, that's wrong")],
        [prompt("It still fails in staging")],
        [prompt("Go on"), answer("I was wrong about `load_rates`.")],
    ],
)
def test_an_overturned_cause_is_not_drawn(later: list[Event]) -> None:
    assert kinds([prompt("Taxes are wrong"), answer(CAUSE), *later]) == []


def test_a_person_can_change_their_mind() -> None:
    first = prompt("Use Redis for sessions because lookups are quick.")
    assert kinds([first, answer("Done."), prompt("Actually, go back to Postgres")]) == []
    assert kinds([first, answer("Done."), prompt("Remove Redis from the sessions code")]) == []
    second = prompt("Drop Redis for sessions, because it loses logins on restart.")
    assert only([first, answer("Done."), second]).event is second


def test_the_anchor_stays_as_the_session_grows() -> None:
    rule = prompt("Never log card numbers, because auditors read the payment logs.")
    echo = answer("I changed `audit_log` to hide card numbers because auditors read payment logs.")
    assert only([rule, echo, prompt("Thanks"), answer("Welcome.")]).event is only([rule]).event


def test_what_made_a_command_work() -> None:
    failed = run("pytest -q", f"collecting\n{NO_MODULE}\nmore output")
    assert only([*failed, *run("PYTHONPATH=src pytest -q")]).text == (
        "`pytest -q` failed with \"No module named 'shop'\". `PYTHONPATH=src pytest -q` works."
    )
    installed = only([*failed, *run("ls"), *run("uv sync"), *run("pytest -q")])
    assert (installed.kind, installed.text[-20:]) == ("how-to", "Run `uv sync` first.")
    assert kinds([*failed, *run("pytest -q")]) == []
    assert kinds([*failed, *run("pytest -q | tail")]) == []
    assert kinds([*failed, edit("a.py", "x", "y"), *run("pytest -q -x")]) == []
    assert kinds([*run("pytest", "AssertionError"), *run("pytest -k other")]) == []


def test_an_edit_reverted_after_a_failure() -> None:
    tried = [edit("db.py", "POOL = 5", "POOL = 50"), *run("pytest", "Error: too many clients")]
    undone = [edit("db.py", "POOL = 50", "POOL = 5"), *run("pytest")]
    draft = only([*tried, *undone])
    assert (draft.kind, draft.files, draft.event) == ("dead-end", ["db.py"], undone[0])
    assert "`POOL = 50`" in draft.text
    assert kinds([tried[0], *undone]) == []
    assert kinds([answer("Breaking it temporarily to check the test."), *tried, *undone]) == []


def test_a_named_file_gets_its_full_path() -> None:
    rule = prompt("Don't edit schema.ts by hand, it is generated")
    assert only([edit("web/schema.ts", "a", "b"), rule]).files == ["web/schema.ts"]
    assert only([edit("/tmp/schema.ts", "a", "b"), rule]).files == []


@pytest.mark.parametrize("unit", ["a", " ", "`", "[", "a.", "a/", "failed ", "x\n", CAUSE + " "])
def test_huge_texts_are_quick(unit: str) -> None:
    text = unit * (20_000_000 // len(unit))
    events = [prompt(text), answer(text), *run(text, text), answer(text)]
    events += [edit("a.py", text, ""), prompt("Go on"), answer(f"{CAUSE}\n{text}")]
    start = time.process_time()
    insights_in(events)
    assert time.process_time() - start < 1


@given(
    st.lists(
        st.tuples(
            st.sampled_from(ev.KINDS),
            st.lists(st.sampled_from([CAUSE, GUESS, FIXED, "Never ", "\n"]) | st.text()),
        )
    )
)
def test_drafts_are_short_and_have_their_own_anchors(parts: list[tuple[str, list[str]]]) -> None:
    drafts = insights_in(event(kind, " ".join(texts)) for kind, texts in parts)
    assert len({draft.event.id for draft in drafts}) == len(drafts)
    assert all(0 < len(draft.text) <= 400 and len(draft.files) <= 3 for draft in drafts)


def test_tool_output_and_cut_code_are_never_quoted() -> None:
    failed = run("make test", "FATAL: connection refused for jane@bank.example")
    assert "jane" not in only([*failed, *run("make test DB=local")]).text
    long = f"TENANT = '{'k' * 120}'"
    broke = [edit("a.py", "x = 1", long), *run("pytest", "Error: row of jane")]
    assert only([*broke, edit("a.py", long, "x = 1"), *run("pytest")]).text == (
        "Changing `x = 1` to 1 line in a.py made `pytest` fail, and was reverted."
    )


def test_rules_outlive_unrelated_prompts() -> None:
    money = "Never use floats for money because rounding loses cents."
    weights = "Never use floats for weights because rounding loses grams."
    events = [prompt(money), prompt("Actually, run the tests first."), prompt(weights)]
    assert [draft.text for draft in insights_in(events)] == [money, weights]
    several = "Always use UTC in the database. Never log card numbers."
    assert only([prompt(several)]).text == several


def test_a_pasted_brief_teaches_nothing() -> None:
    bullet = "- Drop the Redis lock, because it expires on failover.\n"
    assert not insights_in([prompt(f"{bullet}  alice, 2026-11-05, knowledge db822439\nAgreed")])
