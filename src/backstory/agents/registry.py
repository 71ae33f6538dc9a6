"""The agents that Backstory reads."""

from backstory.agents.base import Reader
from backstory.agents.claude import Claude
from backstory.agents.codex import Codex
from backstory.agents.copilot import Copilot
from backstory.agents.gemini import Gemini
from backstory.agents.opencode import OpenCode

AGENTS: dict[str, type[Reader]] = {
    agent.name: agent for agent in (Codex, Gemini, Copilot, OpenCode, Claude)
}
