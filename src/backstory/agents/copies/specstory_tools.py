"""A tool call as SpecStory shows it, which differs for each agent and each tool."""

import html
import re

from backstory.agents.copies.telling import Telling
from backstory.model import diffs, edits
from backstory.model.edits import Edit

_RESULT = r"(?m)^(?:```text$|\*\*(?:Result|Error):\*\*|Result:)"
_FAILED = (
    r"<tool_use_error>|\A(?:Error|Failed|The user doesn't want|Permission (?:to|for) )"
    r"|apply_patch verification failed|patch rejected|(?:Exit code:?|exited with code) [1-9]"
)
_MARKED_FAILED = r"(?im)^\*\*(?:Error:|Apply failed)\*\*|^Status: \*\*(?:error|cancel|reject|fail)"
_CONFIRMED = (
    r"\A(?:The file (.+?) has been |File created successfully at: (.+?)(?: \(file state.*)?$"
    r"|Applied \d+ edits? to (.+?):|Successfully \w+ .*?file: (.+?)(?: \(\d.*|\.)?$)"
)
_NAMED = (
    r"(?:Edit file:|Apply patch for|Create file:) *(.+?)\s*$|\A\s*`(.+?)`"
    r"|^(?:Path|File|- (?:file_?[pP]ath|path|target_file)): `(.+?)`|^--- (.+)\n\+\+\+ "
)
_PATCHED = r"(?m)^\*\*(Add|Update|Modify|Delete): `(.+)`\*\*$"


def is_bare_edit(text: str) -> bool:
    """A session that SpecStory carried over to another agent has only its tools' bodies."""
    ending = r"```text\n(?:The file .+ has been|File created successfully at:) .*\n```\s*\Z"
    return text.lstrip().startswith("```") and bool(re.search(ending, text))


def take(told: Telling, block: str) -> None:
    tag = re.match(r'<tool-use data-tool-type="(\w*)" data-tool-name="([^"\n]*)">', block)
    body = block[tag.end() if tag else 0 :].removesuffix("</tool-use>").strip()
    named = re.search(r"Tool use: \*\*(.+?)\*\*", body[:500])
    body = body.replace(named[0], "", 1) if named else body
    summary = ""
    if boxed := re.match(r"(?s)\s*<details>\s*<summary>(.*?)</summary>", body):
        summary = html.unescape(boxed[1]).strip(" •\n")
        body = body[boxed.end() :].removesuffix("</details>")
    tool = tag[2] if tag else named[1] if named else "tool"
    writes = bool(
        edits.change_made_by(tool)
        or (tag and tag[1] == "write")
        or "patch" in tool.lower()
        or summary.startswith("Edit file:")
        or re.match(_PATCHED, body)
        or is_bare_edit(body)
    )
    asked, output = _halves(body.strip("\n"), writes)
    failed = bool(re.search(_MARKED_FAILED, body) or re.search(_FAILED, output[:300]))
    asked = f"{summary}\n{asked}".strip()
    if writes and (made := _edits(tool, asked, output)):
        args = {"file_path": made[0].path} if not failed else {"input": asked}
        told.call(tool, args, output, failed, made)
    elif (tag and tag[1] == "shell") or re.search(r"(?i)bash|shell|command|terminal", tool):
        command = _command(asked)
        made = edits.patched(command, "") if "Success. Updated" in output else []
        told.call(tool, {"command": command}, output, failed, made)
    else:
        told.call(tool, {"input": asked} if asked else None, output, failed)


def _halves(body: str, writes: bool) -> tuple[str, str]:
    """What was asked, and what came back. The half that holds a file may hold any marker."""
    marks = [mark.start() for mark in re.finditer(_RESULT, body)]
    told = (at for at in marks if re.search(_CONFIRMED, _bare(body[at : at + 2000]), re.M))
    if writes and (confirmations := list(told)):
        at = confirmations[-1]
    elif marks and not (writes and re.search(_PATCHED, body)):
        at = marks[-1 if writes else 0]
    else:  # A plain fence, alone or after another.
        plain = [m.start(1) for m in re.finditer(r"(?:\A|```\n+|`\n\n)(`{3,})\n(?=.)", body)]
        if writes and not re.search(_PATCHED, body) and plain == [0]:
            plain = plain if re.search(f"{_CONFIRMED}|{_FAILED}", _bare(body), re.M) else []
        if not plain:
            return (body, "") if writes or body.startswith("`") else ("", body)
        at = plain[-1 if writes else 0]
    return body[:at], _bare(body[at:])


def _bare(text: str) -> str:
    """Without its label and its fence."""
    text = re.sub(r"\A(?:\*\*\w+:\*\*|Result:)", "", text).strip()
    if text.startswith("```"):
        text = text.partition("\n")[2].rstrip("`")
    return text.strip("\n")


def _fenced(text: str) -> str:
    """From the first fence to the last."""
    fences = list(re.finditer(r"(?m)^`{3,}.*\n?", text))
    return text[fences[0].end() : fences[-1].start()].replace("\\```", "```") if fences else ""


def _command(asked: str) -> str:
    if command := _fenced(asked):
        return command.rstrip("\n")
    quoted = re.search(r"(?m)^`(.*)`$|Run command: (.*)", asked)
    return (quoted[1] or quoted[2] or "") if quoted else asked


def _edits(tool: str, asked: str, output: str) -> list[Edit]:
    _, *sections = re.split(_PATCHED, asked)
    if sections:
        lines = [edits.BEGIN]
        for verb, path, rest in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            lines += [f"*** {verb.replace('Modify', 'Update')} File: {path}"]
            lines += _fenced(rest).splitlines()
        return edits.patched("\n".join(lines), "")
    if edits.BEGIN in asked:
        return edits.patched(asked, "")
    found = re.search(_CONFIRMED, output, re.M) or re.search(_NAMED, asked[:2000], re.M)
    if not found or not (path := next(filter(None, found.groups()), "")):
        return []
    change = edits.change_made_by(tool) or "update"
    patches = re.findall(r"(?ms)^```diff\n(.*?)\n```$", asked) if change != "add" else []
    if "**Chunk 1**" in asked:  # Cursor puts a space after each sign, and escapes the line.
        hunks = re.sub(r"(?m)^([-+ ]) ", r"\1", html.unescape("\n".join(patches)))
        return [Edit(path, change, hunks)]
    if patches and patches[0].startswith(("-", "+", "@@")):
        hunks = re.sub(r"\A--- .*\n\+\+\+ .*\n", "", "\n".join(patches))
        return [Edit(path, change, hunks if hunks.startswith("@@") else f"@@\n{hunks}")]
    if re.match("The file |Successfully overwrote", output):
        change = "update"
    content = _fenced(asked).rstrip("\n") if change != "delete" else ""
    return [Edit(path, change, diffs.whole_file(content and f"{content}\n", "+"))]
