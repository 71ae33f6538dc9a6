"""Three people and three real agents, from the built wheel, with the worker and the model on."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from hooks_support import eventually, processes
from real_agents import RealAgent, bodies
from support import Person, reachable

pytestmark = pytest.mark.real

ASKED = "Cache the cart in Redis"
CODE = "def load_cart(user):\n    return database.carts.find(owner=user.id)\n"
LESSON = "I tried caching the cart in Redis, but it did not work because eviction dropped carts."


@pytest.fixture
def program(tmp_path):
    """In an environment of its own, which borrows this one's libraries."""
    top, folder = Path(__file__).parents[2], tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "build", "-w", "-o", tmp_path, top], check=True)
    venv.create(folder, symlinks=True)
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "backstory" not in library.name:
            (next(folder.glob("lib/*/site-packages")) / library.name).symlink_to(library)
    install = "-m", "pip", "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl")
    subprocess.run([folder / "bin/python", *install], check=True)
    return folder / "bin/backstory"


def test_three_people_share_take_back_and_leave(program, model_cache, remote, tmp_path, request):
    def run(person, *arguments):
        command = [program, *arguments, "--json"]
        done = subprocess.run(command, cwd=person.repo, env=person.env, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def arrive(name, agent):
        person = Person(tmp_path.resolve() / name, name)
        del person.env["BACKSTORY_WORKER"], person.env["BACKSTORY_EMBEDDING_MODEL"]
        person.agent = RealAgent(person, agent)
        person.agent.env = {"HF_HUB_CACHE": str(model_cache), "HF_HUB_OFFLINE": "1"}
        person.env |= person.agent.env
        request.addfinalizer(lambda: run(person, "uninstall", "--all"))
        run(person, "init", "--remote", remote)
        return person

    alice = arrive("alice", "claude")
    alice.agent.turn(ASKED, [{"write": {"path": "cart.py", "text": CODE}}, {"say": LESSON}])
    eventually(lambda: run(alice, "kb", "list")["entities"])
    run(alice, "push", "--yes")

    bob = arrive("bob", "codex")
    trusting = ["--dangerously-bypass-hook-trust"]
    (told,) = bodies(bob.agent.turn("Add a Redis cache for carts", [{"say": "No."}], trusting))
    assert "eviction dropped carts" in told
    run(bob, "push", "--yes")

    zoe = arrive("zoë", "copilot")
    eventually(lambda: run(zoe, "status")["search"] == "hybrid")
    assert "eviction" in str(run(zoe, "ask", "why not Redis for the cart?")["citations"])
    (zoe.repo / "cart.py").write_text(CODE)
    line = run(zoe, "blame", "cart.py")["lines"][0]
    assert (line["actor"], line["prompt"]) == ("alice", ASKED)
    brief = run(zoe, "handoff", line["session"])["brief"]
    assert "eviction" in bodies(zoe.agent.turn(brief, [{"say": "Carrying on."}]))[0]
    run(zoe, "push", "--yes")

    assert run(alice, "forget", line["session"], "--yes")["remote_state"] == "rewritten"
    assert "eviction" not in reachable(remote)
    for person in (alice, bob, zoe):
        run(person, "pull")
        assert {s["actor"] for s in run(person, "sessions")["sessions"]} == {"bob", "zoë"}
        assert run(person, "doctor")["ok"]
        run(person, "uninstall")
        eventually(lambda person=person: not processes(person), 10)
        assert person.holds("eviction") == []
        settings = (*person.home.glob(".*/*.json"), *person.home.glob("**/hooks/*"))
        ours = [path for path in settings if b"backstory-hook" in path.read_bytes()]
        assert ours == [person.home / ".backstory/installed.json"]
