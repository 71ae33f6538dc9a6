"""What an event put into files: a recorded edit, or text that a shell command plainly wrote."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.events import Event

DIFF: Final = "diff"
"""Its added lines are new."""
RESTATED: Final = "restated"
"""Its added lines may have been there already, as when a file is overwritten."""
SUBSTITUTION: Final = "substitution"
"""Its one removed and one added line are parts of lines, replaced wherever they were."""

_TYPED_BY_PERSON = "user_shell"
_PATH = r"""("[^"\n]{1,500}"|'[^'\n]{1,500}'|[^\s;&|<>()'"]{1,500})"""
_OPENING = r"""(?<!<)<<-? ?\\?['"]?(\w+)"""
_TARGET = rf"(?:(?<![\d&>])(>>?)|\btee( -a| --append)? ) *{_PATH}"
_ECHO = rf"""\b(?:echo|printf)(?: -\w+| ['"]%s\\n['"])? ('[^']*'|"[^"]*") *(>>?) *{_PATH}"""
_SED = (
    r"""\b(?:sed|perl)(?: -\w+)*? -p?i\S*(?: ''| "")?(?: -\w+)* (['"])s([/|#])"""
    r"((?:\\.|(?!\2)[^\\\n])+)\2((?:\\.|(?!\2)[^\\\n])+)\2g?\1 ([^;&|\n]+)"
)
_FILE_NAME = r"""['"]([\w./@ -]{1,200}\.\w{1,8})['"]"""
_MOST_FILES = 20


class Write(NamedTuple):
    path: str
    hunks: str
    form: str = DIFF


def command_of(args: Any) -> str:
    """The shell command in a tool call's arguments, if there is one."""
    command = args.get("command") or args.get("cmd") if isinstance(args, dict) else None
    if isinstance(command, list) and command and all(isinstance(part, str) for part in command):
        command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else " ".join(command)
    return command if isinstance(command, str) else ""


def bare_command(args: Any) -> str:
    """The command's start, without a `cd` before it or the redirection of its errors."""
    return re.sub(r" 2>&1| 2>/dev/null|^cd \S+ && ", "", command_of(args)[:1000]).strip()


def writes_of(event: Event) -> list[Write]:
    if event.kind == ev.EDIT:
        overwrites = event.change == "update" and event.text.startswith("@@ -0,0 ")
        return [Write(event.path, event.text, RESTATED if overwrites else DIFF)]
    command = command_of(event.args)
    may_write = "<<" in command or "i " in command or ">" in command.replace("2>", "")
    if not may_write or event.tool == _TYPED_BY_PERSON:
        return []
    entered = re.match(rf"\s*cd {_PATH} *(?:&&|;|\n)", command)
    folder = posixpath.join(event.cwd, entered[1].strip("'\"") if entered else "")
    return [
        write._replace(path=_placed(write.path, folder))
        for write in _in_command(command)
        if not write.path.startswith("/dev/")
    ]


def _placed(word: str, folder: str) -> str:
    """What follows a variable is all that is known of the path."""
    path = posixpath.normpath(posixpath.join(folder, word.strip("'\"")))
    slash = path.find("/", variable) if (variable := max(map(path.rfind, "$~"))) >= 0 else 0
    return path[max(slash, 0) :]


def _in_command(command: str) -> Iterator[Write]:
    rest, rows = [], iter(command.split("\n"))
    for row in rows:
        rest.append(row)
        if "<<" in row and (opening := re.search(_OPENING, row)):
            body = []
            for inner in rows:
                if inner.strip() == opening[1]:
                    break
                body.append(inner)
            yield from _in_document(row, "\n".join(body) + "\n")
    outside = "\n".join(rest)
    for text, arrow, path in re.findall(_ECHO, outside):
        yield _content(path, text[1:-1].replace("\\n", "\n") + "\n", appended=arrow == ">>")
    for _, _, old, new, paths in re.findall(_SED, outside):
        old, new = (re.sub(r"\\[b<>]|\\(?=\W)", "", part) for part in (old, new))
        for path in re.findall(_PATH, paths)[:_MOST_FILES]:
            yield Write(path, f"@@\n-{old}\n+{new}", SUBSTITUTION)


def _in_document(head: str, body: str) -> Iterator[Write]:
    """`head` is the line that opens the here-document."""
    if re.search(r"\b(?:git apply|patch)\b(?![./])", head):
        yield from (Write(path, hunks) for path, hunks in diffs.files_in(body))
    elif re.search(r"\b(?:cat|tee)\b", head):
        for arrow, appends, path in re.findall(_TARGET, head):
            yield _content(path, body, appended=arrow == ">>" or bool(appends))
    elif re.search(r"\bpython[\d.]*\b", head) and "write" in body:
        # A script that replaces text quotes the old as well as the new.
        pieces = re.split("'''|\"\"\"", body)
        texts = [
            text
            for before, text in zip(pieces[::2], pieces[1::2], strict=False)
            if not re.search(r"(?i)(?:old\w* *=|\.replace\()\s*r?$", before[-40:])
        ]
        hunks = "\n".join(diffs.whole_file(text + "\n", "+") for text in texts)
        paths = dict.fromkeys(re.findall(_FILE_NAME, "\n".join(pieces[::2])) if texts else ())
        yield from (Write(path, hunks, RESTATED) for path in list(paths)[:_MOST_FILES])


def _content(path: str, text: str, appended: bool) -> Write:
    return Write(path, diffs.whole_file(text, "+"), DIFF if appended else RESTATED)
