"""Gathering what Codaph's users sent to a Mubit service, until each session can be read whole."""

from collections.abc import Iterator
from typing import NamedTuple

from backstory.model.mubit import codaph, mubit_activity
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit.codaph import Envelope
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.mubit.mubit_wire import Entry
from backstory.model.retelling import Retold
from backstory.model.stamps import read_stamp
from backstory.store.mubit_state import MubitState, Span

_DERIVED = (codaph.SUMMARY, codaph.DIFF_PART)


class _Arrival(NamedTuple):
    envelope: Envelope
    created: int
    """When it was stored, if it is from the list. 0 if it is from a timeline."""


class CodaphArrivals:
    def __init__(self, state: MubitState, from_start: bool) -> None:
        self.state, self.from_start = state, from_start
        self.keys: set[str] = set()
        """Of those that are new."""
        self._sessions: dict[str, dict[str, _Arrival]] = {}
        self._grown: set[str] = set()

    def add(self, id_: str, metadata: Metadata, entry: Entry | None, earlier: bool = False) -> bool:
        """Returns whether it is new. An `earlier` one is kept only if its session has grown."""
        if id_.startswith(records.ID_PREFIX) or (
            earlier and metadata.session_id not in self._grown
        ):
            return False
        if (envelope := codaph.envelope(mubit_activity.envelope(id_, metadata))) is None:
            return False
        key = f"codaph {entry.run_id} {entry.id}" if entry else f"codaph {id_}"
        created = max(1, read_stamp(entry.created_at)) if entry else 0
        self._sessions.setdefault(envelope.session_id, {})[key] = _Arrival(envelope, created)
        if is_new := self.from_start or not self.state.held([key]):
            self._grown.add(envelope.session_id)
            self.keys.add(key)
        return is_new

    def continued(self) -> dict[str, int]:
        """The sessions of which an earlier pull had the start, and when that was stored."""
        spans = {} if self.from_start else {s: self.state.span(s) for s in self._grown}
        return {session: span.created for session, span in spans.items() if span and span.created}

    def sessions(self) -> Iterator[Retold]:
        """Also notes how far each goes."""
        for session in sorted(self._grown):
            arrivals = list(self._sessions[session].values())
            envelopes = _identified(arrivals)
            times = [
                int(e.ts.timestamp() * 1000) for e in envelopes if e.event_type not in _DERIVED
            ]
            stored = [arrival.created for arrival in arrivals if arrival.created]
            if known := self.state.span(session):
                if known.first < min(times, default=known.first + 1):
                    # They stand in for missing edits, and these edits are only out of sight.
                    envelopes = [e for e in envelopes if e.event_type not in _DERIVED]
                times, stored = [*times, *known[1:]], [*stored, *filter(None, known[:1])]
            if times:
                self.state.set_span(session, Span(min(stored, default=0), min(times), max(times)))
            yield from codaph.sessions_in(envelopes)


def _identified(arrivals: list[_Arrival]) -> list[Envelope]:
    """Mubit's list may not give an item's id. Its twin in the timeline has it, with less text."""
    ids: dict[str, dict[str, None]] = {}
    for envelope, _ in arrivals:
        if envelope.event_id:
            ids.setdefault(_likeness(envelope), {})[envelope.event_id] = None
    seen: dict[str, int] = {}
    for envelope, _ in arrivals:
        if not envelope.event_id:
            likeness = _likeness(envelope)
            number = seen[likeness] = seen.get(likeness, -1) + 1
            made_up = records.digest(f"{likeness} {number}".encode())
            envelope.event_id = [*ids.get(likeness, ()), *[made_up] * (number + 1)][number]
    return _of_first_senders(arrivals)


def _of_first_senders(arrivals: list[_Arrival]) -> list[Envelope]:
    """The longer of two copies counts, which must not let one person rewrite another's."""
    actors: dict[str, str | None] = {}
    for envelope, _ in sorted(arrivals, key=lambda it: (not it.created, it.created)):
        actors.setdefault(envelope.event_id, envelope.actor_id)
    return [envelope for envelope, _ in arrivals if envelope.actor_id == actors[envelope.event_id]]


def _likeness(envelope: Envelope) -> str:
    words = [
        envelope.text(name).strip()[:100] for name in ("type", "text", "prompt", "snapshot_id")
    ]
    return ascii((envelope.ts, envelope.event_type, words, envelope.item.get("part_index")))
