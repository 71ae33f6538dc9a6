"""Environment variables, each with the names that other tools gave it."""

import os

NAMES = {
    "project": ("BACKSTORY_PROJECT_ID", "MUBIT_PROJECT_ID", "CODAPH_PROJECT_ID"),
    "actor": ("BACKSTORY_ACTOR_ID", "CODAPH_ACTOR_ID"),
    "mubit_endpoint": ("BACKSTORY_MUBIT_ENDPOINT", "MUBIT_ENDPOINT", "MUBIT_HTTP_ENDPOINT"),
    "mubit_key": ("BACKSTORY_MUBIT_API_KEY", "MUBIT_API_KEY", "MUBIT_APIKEY"),
    "run_scope": ("BACKSTORY_MUBIT_RUN_SCOPE", "CODAPH_MUBIT_RUN_SCOPE", "MUBIT_RUN_SCOPE"),
    "auto_link": ("BACKSTORY_AUTO_LINK", "LSL_HISTORY_AUTO"),
    "remote_template": ("BACKSTORY_REMOTE_TEMPLATE", "LSL_HISTORY_REMOTE_TEMPLATE"),
}


def variable(setting: str) -> tuple[str, str] | None:
    """The value, and the name under which it was found."""
    for name in NAMES[setting]:
        if value := os.environ.get(name, "").strip():
            return value, name
    return None
