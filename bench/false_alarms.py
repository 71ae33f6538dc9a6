"""Print what redaction would remove from a folder, so that each hit can be judged.

    python bench/false_alarms.py FOLDER [--suffix .py] [--quiet]

The output shows the removed text. If the folder holds real secrets, so does the output.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory.model.events import REDACTED
from backstory.model.redaction.redact import Redactor

TRANSCRIPTS = (".jsonl", ".json", ".md")
OPAQUE_KEYS = {"signature", "thoughtSignature", "encrypted_content", "reasoningOpaque"}
BLOB = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/=_-]{2000,}")
MARKER = re.compile(re.escape(REDACTED) + r":(\w+)\]")
CONTEXT = 50


def strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string that Backstory could keep, with the key it is under."""
    if isinstance(value, str):
        if key not in OPAQUE_KEYS and not BLOB.fullmatch(value):
            yield key, value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from strings(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from strings(child, key)


def read(path: Path) -> Iterator[tuple[str, str]]:
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix not in (".json", ".jsonl"):
        yield "", text
        return
    for record in text.split("\n") if path.suffix == ".jsonl" else [text]:
        try:
            decoded = json.loads(record)
        except ValueError:
            decoded = record
        for key, string in strings(decoded):
            yield key, string.encode(errors="replace").decode()


def changes(before: str, after: str) -> Iterator[tuple[str, str, str]]:
    """The kind, removed text and context of each replacement. Redaction keeps lines aligned."""
    for old, new in zip(before.split("\n"), after.split("\n"), strict=True):
        if old == new:
            continue
        first, *rest = MARKER.split(new)
        start = len(first)
        for index in range(0, len(rest), 2):
            kind, kept = rest[index : index + 2]
            end = len(old) - len(kept) if index + 2 == len(rest) else old.find(kept, start + 1)
            removed = old[start:end]
            if not MARKER.fullmatch(removed):
                left, right = old[max(0, start - CONTEXT) : start], old[end : end + CONTEXT]
                yield kind, removed, f"{left}⟦{removed[:100]}⟧{right}".strip()
            start = end + len(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description="Print what redaction would remove.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suffix", action="append", help="read these files, not transcripts")
    parser.add_argument("--quiet", action="store_true", help="print only the totals")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")

    redactor = Redactor()
    hits: Counter[tuple[str, str]] = Counter()
    files = count = size = 0
    seconds = 0.0
    for path in sorted(options.folder.rglob("*")):
        if path.suffix not in (options.suffix or TRANSCRIPTS) or not path.is_file():
            continue
        found = list(read(path))
        started = time.process_time()
        for _, text in found:
            redactor.text(text)
        seconds += time.process_time() - started
        files += 1
        count += len(found)
        for key, text in found:
            size += len(text.encode())
            (redacted,) = redactor.value({key: text}).values()
            for kind, removed, context in changes(text, redacted):
                if not hits[kind, removed] and not options.quiet:
                    print(f"{kind}\t{path.relative_to(options.folder)}\t{key}\t{context!r}")
                hits[kind, removed] += 1

    print(f"{files} files, {count} strings, {size / 1e6:.1f} MB, {seconds:.3f} CPU s in text()")
    print(f"{hits.total()} redactions, {len(hits)} distinct")
    for kind, distinct in Counter(kind for kind, _ in hits).most_common():
        print(f"  {kind}: {distinct}")


if __name__ == "__main__":
    main()
