"""YAML files that people edit by hand, and that we edit without losing their comments."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.system import files
from backstory.system.locks import Lock

MAX_BYTES = 2**20


def load(path: Path) -> Any:
    """Plain values. They are cached, because the YAML library takes longer to load than a pull."""
    data = files.read(path)
    if not data:
        return None
    cache = home() / "cache" / f"{path.name}.msgpack"
    try:
        source, value = msgspec.msgpack.decode(files.read(cache))
        if source == data:
            return value
    except (msgspec.DecodeError, TypeError, ValueError):
        pass
    value = plain(parse(path, data))
    files.replace(cache, msgspec.msgpack.encode((data, value)), durable=False)
    return value


def parse(path: Path, data: bytes) -> Any:
    """The document with its comments and line numbers."""
    from ruamel.yaml.error import YAMLError

    if len(data) > MAX_BYTES:
        raise BadSettings(f"{path} is over 1 MiB.", hint="Is it the right file?")
    try:
        # The library keeps a CR in comments. In UTF-16, these two bytes are something else.
        return _yaml().load(data.replace(b"\r\n", b"\n") if b"\0" not in data else data)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        at = getattr(error, "position", None)
        line = mark.line if mark else None if at is None else data.count(b"\n", 0, at)
        where = str(path) if line is None else f"{path}, line {line + 1}"
        cause = getattr(error, "problem", None) or getattr(error, "reason", error)
        hint = "Correct it. Indent with spaces, and save it as UTF-8."
        raise BadSettings(f"{where}: {cause}.", hint=hint) from None


def _yaml() -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class AsTyped(VersionedResolver):
        """`007` and `1.10` are names here, not numbers."""

        def add_version_implicit_resolver(self, version: Any, tag: Any, *rest: Any) -> None:
            if not tag.endswith((":int", ":float", ":timestamp")):
                super().add_version_implicit_resolver(version, tag, *rest)

    yaml = YAML()
    yaml.Resolver, yaml.width = AsTyped, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


@contextmanager
def edited(path: Path) -> Iterator[Any]:
    from ruamel.yaml.comments import CommentedMap

    with Lock(made_home() / "yaml.lock").held():
        data = files.read(path)
        document = parse(path, data)
        # The library drops the comments of a document that has nothing else.
        output = io.BytesIO()
        if document is None:
            document = CommentedMap()
            output.write(data.rstrip() + b"\n" if data.strip() else b"")
        yield document
        _loosen_empties(document)
        _yaml().dump(document, output)
        tidy = _with_comments_in_place(data, output.getvalue())
        with suppress(BadSettings):
            if plain(parse(path, tidy)) == plain(document):
                output = io.BytesIO(tidy)
        files.replace(path.resolve(), output.getvalue())


def _loosen_empties(node: Any) -> None:
    """The library writes an emptied collection below its comment, unindented, which is no YAML."""
    for key, value in list(node.items()) if isinstance(node, dict) else ():
        _loosen_empties(value)
        if value in ({}, []) and getattr(value, "ca", None) and not value.fa.flow_style():
            node[key] = [] if isinstance(value, list) else {}
            node.ca.items.pop(key, None)


def _with_comments_in_place(old: bytes, new: bytes) -> bytes:
    """The library ties a comment to the item above it, and deletes or moves the two together."""
    from difflib import SequenceMatcher

    before, after = old.splitlines(), new.splitlines()
    lost = Counter(line.strip() for line in before) - Counter(line.strip() for line in after)
    lines: list[bytes] = []
    for change, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
        at = len(lines)
        while change == "insert" and at and _heads_the_next(lines[at - 1], after[c]):
            at -= 1
        lines[at:at] = after[c:d]
        if change != "equal":
            lines += [x for x in before[a:b] if x.lstrip().startswith(b"#") and lost[x.strip()]]
    return b"\n".join(lines) + b"\n"


def _heads_the_next(line: bytes, added: bytes) -> bool:
    indent = len(added) - len(added.lstrip())
    return not line.strip() or (line.lstrip().startswith(b"#") and line.index(b"#") < indent)


def plain(document: Any) -> Any:
    return _plain(document, [100_000])


def _plain(value: Any, budget: list[int]) -> Any:
    budget[0] -= 1
    if budget[0] < 0:
        raise BadSettings("A YAML file expands to over 100,000 values.", hint="Remove its aliases.")
    if isinstance(value, dict):
        return {str(key): _plain(item, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, budget) for item in value]
    return value if value is None or type(value) in (bool, int) else str(value)
