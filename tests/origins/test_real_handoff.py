"""Each real CLI takes over a session, and its edits are traced to their prompt."""

import pytest
from real_agents import AGENTS, RealAgent, bodies

pytestmark = pytest.mark.real

CODE = "def backfill(orders):\n    return [order.key for order in orders]\n"


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_takes_over(alice, name):
    agent = RealAgent(alice, name)
    alice.chat("s1").prompt("Backfill the zanzibar orders").answer("The quokka table is first.")
    alice.init()
    steps = [{"write": {"path": "backfill.py", "text": CODE}}, {"say": "Done."}]
    first, _ = bodies(agent.turn(alice.ask("handoff", "s1")["brief"], steps))
    assert "quokka" in first
    alice.run("import")
    [heir] = (session for session in alice.sessions().values() if session["id"] != "s1")
    assert (heir["parent"], heir["relation"], heir["prompts"]) == ("s1", "handoff", 0)
    assert "quokka" not in str(alice.events(heir["id"]))
    lines = alice.ask("blame", "backfill.py")["lines"]
    assert {(line["agent"], line["prompt"]) for line in lines} == {
        (name, "Backfill the zanzibar orders")
    }
