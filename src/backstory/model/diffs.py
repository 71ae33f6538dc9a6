"""An edit's text is the hunks of a unified diff, with no file header."""

NO_NEWLINE = "\\ No newline at end of file"


def whole_file(content: str, sign: str) -> str:
    """The hunk that adds ("+") or removes ("-") all of `content`."""
    if not content:
        return ""
    body = content.removesuffix("\n")
    count = body.count("\n") + 1
    ranges = f"-0,0 +1,{count}" if sign == "+" else f"-1,{count} +0,0"
    ending = "" if content.endswith("\n") else f"\n{NO_NEWLINE}"
    return f"@@ {ranges} @@\n{sign}" + body.replace("\n", f"\n{sign}") + ending


def replacement(old: str, new: str) -> str:
    """A hunk for text replaced at an unknown place, hence with no line numbers."""
    import difflib

    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    lines = difflib.unified_diff(before, after, lineterm="", n=len(before) + len(after))
    return "\n".join(["@@", *list(lines)[3:]])


def hunks_of(patch: str) -> str:
    """Drop whatever precedes the first hunk."""
    start = 0 if patch.startswith("@@") else patch.find("\n@@") + 1 or len(patch)
    return patch[start:].removesuffix("\n")


def line_counts(hunks: str) -> tuple[int, int]:
    """Lines added and lines removed."""
    return hunks.count("\n+"), hunks.count("\n-")
