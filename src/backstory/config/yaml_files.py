"""YAML files that people edit by hand, and that we edit without losing their comments."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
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
    value = _plain(parse(path, data), [100_000])
    files.replace(cache, msgspec.msgpack.encode((data, value)), durable=False)
    return value


def parse(path: Path, data: bytes) -> Any:
    """The document with its comments and line numbers."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if len(data) > MAX_BYTES:
        raise BadSettings(f"{path} is over 1 MiB.", hint="Is it the right file?")
    try:
        return YAML().load(data.replace(b"\r\n", b"\n") if b"\0" not in data else data)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        cause = getattr(error, "problem", None) or error
        raise BadSettings(f"{where}: {cause}.", hint="Correct it. Indent with spaces.") from None


@contextmanager
def edited(path: Path) -> Iterator[Any]:
    from ruamel.yaml import YAML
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
        writer = YAML()
        writer.indent(mapping=2, sequence=4, offset=2)
        writer.width = 4096
        writer.dump(document, output)
        files.replace(path.resolve(), output.getvalue())


def _plain(value: Any, budget: list[int]) -> Any:
    budget[0] -= 1
    if budget[0] < 0:
        raise BadSettings("A YAML file expands to over 100,000 values.", hint="Remove its aliases.")
    if isinstance(value, dict):
        return {str(key): _plain(item, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, budget) for item in value]
    return value if value is None or type(value) in (bool, int) else str(value)
