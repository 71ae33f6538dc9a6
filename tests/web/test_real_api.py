"""The API under schemathesis, and its reference in Chromium."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from web_support import serving

pytestmark = pytest.mark.real

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,unsupported_method,ignored_auth"
)


@pytest.fixture
def served(alice):
    (alice.repo / "pay.py").write_text("BACKOFF_SECONDS = 7\n")
    alice.chat("s1").prompt("Slow the retries").edit("pay.py", "x", "BACKOFF_SECONDS = 7")
    alice.init()
    alice.note("Retries back off", "--session", "s1")
    with serving(alice) as running:
        yield running


def test_schemathesis_finds_no_fault(served, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{served.origin}/openapi.json",
    ]
    command += "--header", f"Authorization: Bearer {served.token}", "--checks", CHECKS
    command += "--seed", "10", "--max-examples", "25", "--generation-database", "none"
    # Teams are edited last and alone, or `sync` would clone from whatever address was made up.
    for which in ("--exclude-operation-id", "--include-operation-id"):
        done = subprocess.run(
            [*command, which, "edit_teams"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_reference_works_offline(served):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.goto(served.url.replace("/?", "/docs?"))
        assert page.url == f"{served.origin}/docs"
        page.get_by_text("Find the repositories on this machine").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("acme/shop")
    assert all(url.startswith(served.origin) for url in asked)
    assert not complaints
