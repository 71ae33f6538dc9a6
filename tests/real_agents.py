"""Running the real agent CLIs in the rig, as one of the tests' people."""

import json
import os
import subprocess
from pathlib import Path

RIG = Path(__file__).with_name("rig")
BIN = RIG / "node_modules/.bin"
AGENTS = ("claude", "codex", "gemini", "opencode", "copilot")


class RealAgent:
    def __init__(self, person, name):
        self.person, self.name = person, name
        self.env = {"BACKSTORY_EMBEDDING_MODEL": "off"}
        (person.home / ".rig-home").touch()
        self.shell("true")  # Writes the settings that point it at the scripted model.

    def turn(self, prompt, steps=None, arguments=(), cwd=None, raw=False):
        """Returns the requests that reached the model. With no steps, the rig's own five."""
        home = self.person.home
        log, script = home / "requests.jsonl", home / "script.json"
        log.unlink(missing_ok=True)
        script.write_text(json.dumps(steps))
        env = {
            "PATH": os.environ["PATH"],
            "AGENT_ENV": " ".join(f"{name}={value}" for name, value in self.env.items()),
            "MOCK_SCRIPT": str(script) if steps else "",
            "RIG_RAW": "1" * raw,
            "RIG_TIMEOUT": "240",
        }
        command = [RIG / "run_agent.sh", self.name, cwd or self.person.repo, home, prompt]
        self.done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def shell(self, command, steps=None):
        return self.turn(command, steps, raw=True)


def bodies(requests):
    """What each step of the script was asked, as text."""
    return [json.dumps(request["body"]) for request in requests if request.get("step")]
