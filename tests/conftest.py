import os
import signal
from functools import partial

import pytest
import scripted_llm
from support import Person

KEPT = ("PATH", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test can see the real user's agents, settings or git configuration."""
    home = tmp_path_factory.mktemp("home").resolve()
    for name in list(os.environ):
        if name not in KEPT and not name.startswith(("PYTEST_", "HF_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("BACKSTORY_WORKER", "0")
    monkeypatch.setenv("BACKSTORY_EMBEDDING_MODEL", "off")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def alice(scratch_home):
    return Person(scratch_home)


@pytest.fixture
def remote(tmp_path):
    return tmp_path.resolve() / "shop-history.git"


@pytest.fixture
def bob(tmp_path):
    return Person(tmp_path.resolve() / "bob", "bob")


@pytest.fixture
def team(alice, bob, remote):
    """Both are linked, and both hold Alice's session `s1`."""
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.link(remote)
    alice.push()
    bob.link(remote)


@pytest.fixture
def long_session(alice, monkeypatch):
    """Sixty turns in many small files and chapters. A subagent works in turns 10 and 25."""
    from backstory.model import layout
    from backstory.services.browsing import chapters
    from backstory.services.capturing import importing
    from backstory.services.project import project_at

    alice.init()
    monkeypatch.setattr(layout, "ROLL_AT", 9000)
    monkeypatch.setattr(chapters, "LEAST_BYTES", 5000)
    chat, helper = alice.chat("long"), alice.chat("long")
    helper.path, helper.count = chat.path.with_suffix("") / "subagents/agent-a1.jsonl", 10_000
    helper.path.parent.mkdir(parents=True)
    helper.line = partial(helper.line, isSidechain=True, agentId="a1")
    for number in range(60):
        chat.prompt(f"ask {number}").shell(f"echo {number}", f"said {number} " * 40)
        if number in (8, 9, 45):
            chat.edit("own.py", "a", f"b{number}")
        if number in (10, 25):
            helper.now = chat.now
            chat.now = helper.prompt(f"help {number}").edit("helped.py", "a", "b").now
    importing.import_sessions([project_at(alice.repo)])


def pytest_configure():
    """A shell's `&` has Ctrl-C ignored, which the commands that tests interrupt would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """A test spends a third of its time waiting for the disk or another process."""
    return min(2 * (os.cpu_count() or 1), 16)


def pytest_addoption(parser):
    parser.addoption("--seeds", default="1,2", help="Seeds for the random tests.")
    parser.addoption("--kills", type=int, default=3, help="Kills of each command.")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "seed", [int(s) for s in metafunc.config.getoption("seeds").split(",")]
        )


@pytest.fixture(scope="session")
def model_cache(pytestconfig):
    """The default embedding model, downloaded once into pytest's cache."""
    from huggingface_hub import hf_hub_download

    cache = pytestconfig.cache.mkdir("huggingface")
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, cache_dir=cache)
    return cache


@pytest.fixture
def with_model(alice, model_cache):
    del alice.env["BACKSTORY_EMBEDDING_MODEL"]
    alice.env["HF_HUB_CACHE"] = str(model_cache)


@pytest.fixture
def llm():
    with scripted_llm.serve() as server:
        yield server
        server.shutdown()
