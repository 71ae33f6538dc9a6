"""Gemini CLI through the proxy. Only a login by API key takes another address."""

from backstory.agents import gemini_hooks
from backstory.agents.proxying import GEMINI, CannotProxy, Start, at, is_on, json_in
from backstory.system import files

_BASE = "GOOGLE_GEMINI_BASE_URL"


def set_up(start: Start) -> None:
    folder, address = gemini_hooks.folder(start.env, start.home), start.env.get(_BASE)
    layers = [json_in(top / "settings.json") for top in (start.cwd / ".gemini", folder)]
    logins = {str(at(layer, "security", "auth", "selectedType") or "") for layer in layers} - {""}
    # With no login chosen, setting the variable would choose one.
    if not (logins or address) or not logins <= {"gemini-api-key", "gateway"}:
        raise CannotProxy("its settings do not choose a login by API key.")
    sandboxes = [start.env.get("GEMINI_SANDBOX"), *(at(s, "tools", "sandbox") for s in layers)]
    if any(map(is_on, sandboxes)) or {"-s", "--sandbox"} & set(start.arguments):
        raise CannotProxy("its sandbox cannot reach this machine's loopback.")
    for top in () if address else (*start.folders(), folder.parent):
        for path in (top / ".gemini/.env", top / ".env"):
            if path.is_file() and _BASE.encode() in files.read(path):
                raise CannotProxy(f"{path} sets {_BASE}. Export it instead.")
    start.env[_BASE] = start.via(address or GEMINI)
