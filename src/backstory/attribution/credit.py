"""Deciding, for each line of a file, which of the writes that could have made it did."""

from collections.abc import Callable, Iterable, Sequence, Set

from backstory.attribution.claims import TELLING, Claim, Evidence, Rank, Window
from backstory.attribution.lines import Lines, keys_of, spans
from backstory.model import diffs


class Credits:
    """The best claim so far to each line. The order in which evidence comes does not matter."""

    def __init__(self, file: Lines, windows: Sequence[Window]) -> None:
        self.file = file
        self.windows = [windows[row] for row in self.file.rows]
        self.claims: dict[int, Claim] = {}

    def better(self, claims: dict[int, Claim]) -> dict[int, Claim]:
        held = self.claims
        return {at: c for at, c in claims.items() if at not in held or c.rank > held[at].rank}

    def take(self, claims: dict[int, Claim]) -> None:
        self.claims |= self.better(claims)

    def substituted(
        self, evidence: Evidence, keys_before: Callable[[Evidence, Iterable[bytes]], Set[bytes]]
    ) -> dict[int, Claim]:
        """Lines that a substitution would have made of ones that the file had before it."""
        [old], [new] = (diffs.signed(evidence.write.hunks, sign) for sign in "-+")
        undone = {
            line: keys_of(text.replace(new, old))[0]
            for line, window in enumerate(self.windows)
            if window.holds(evidence.time) and new in (text := self.file.text(line))
        }
        earlier = keys_before(evidence, undone.values()) if undone else set()
        claim = Claim(Rank(True, evidence.place, True, 0, True, evidence.time), evidence, False)
        return {line: claim for line, key in undone.items() if key in earlier}

    def gaps(self, lines: Iterable[int]) -> list[range]:
        """The stretches of these that nothing accounts for well.

        Those too short to be told from a coincidence are left out.
        """
        starts, claims = self.file.starts, self.claims
        open_ = (line for line in lines if line not in claims or not claims[line].rank.anchored)
        gaps = (range(first, last + 1) for first, last in spans(open_, ()))
        return [gap for gap in gaps if starts[gap.stop] - starts[gap.start] >= TELLING]

    def by_row(self) -> dict[int, Claim]:
        """For all of the file's lines. One with no key goes with the line that it came with."""
        rows, texts = self.file.rows, self.file.texts
        found = {rows[line]: claim for line, claim in self.claims.items()}
        bounds = [-1, *rows, len(texts)]
        for step in (1, -1):
            for line, claim in self.claims.items():
                between = range(rows[line] + step, bounds[line + 1 + step], step)
                if not (between and claim.source):
                    continue
                padding = claim.source[0].padding(claim.source[1], step)
                for row in between:
                    text = texts[row].strip()
                    if text in padding or (text and claim.reflowed and step > 0):
                        found.setdefault(row, claim)
        return found
