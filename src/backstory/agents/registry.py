"""The agents that Backstory reads."""

from backstory.agents.base import Reader
from backstory.agents.claude import Claude
from backstory.agents.codex import Codex
from backstory.agents.gemini import Gemini

AGENTS: dict[str, type[Reader]] = {agent.name: agent for agent in (Codex, Gemini, Claude)}
