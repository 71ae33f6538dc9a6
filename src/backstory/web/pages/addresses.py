"""All that a page shows follows from its address, so every state has a link."""

from urllib.parse import parse_qsl, quote, unquote, urlencode


class Address:
    def __init__(self, text: str) -> None:
        self.text = text
        self.path, _, query = text.partition("?")
        self.section, _, rest = self.path[1:].partition("/")
        self.id = unquote(rest)
        self.values = dict(parse_qsl(query))

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def number(self, name: str) -> int:
        """0 if it is not one."""
        return int(self[name]) if self[name].isdecimal() and len(self[name]) < 10 else 0

    def listed(self, name: str, default: str = "") -> list[str]:
        return [value for value in (self[name] or default).split(",") if value]

    def changed(self, **values: str | int | None) -> str:
        """Unless it is given, the position in a list is dropped."""
        return to(self.path, **self.values | {"start": None} | values)


def to(path: str, /, **values: str | int | None) -> str:
    query = urlencode(
        {name: value for name, value in values.items() if value}, safe="/", errors="replace"
    )
    return f"{path}?{query}" if query else path


def session(project: str, id_: str, **values: str | int | None) -> str:
    """A session that edited several repositories has a part in each."""
    return to(f"/sessions/{quote(id_, safe='')}", project=project, **values)


def entity(id_: str) -> str:
    return to("/knowledge", id=id_)


def blame(project: str, path: str, line: int | None = None) -> str:
    return to("/code", project=project, file=path, line=line)
