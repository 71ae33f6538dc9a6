"""The agents that Backstory reads: its own, and those of other packages."""

from backstory.agents import plugins
from backstory.agents.base import Reader
from backstory.agents.claude import Claude
from backstory.agents.codex import Codex
from backstory.agents.copilot import Copilot
from backstory.agents.cursor import Cursor
from backstory.agents.gemini import Gemini
from backstory.agents.opencode import OpenCode

AGENTS: dict[str, type[Reader]] = {
    agent.name: agent for agent in (Codex, Gemini, Copilot, OpenCode, Cursor, Claude)
}
plugins.add_to(AGENTS)
