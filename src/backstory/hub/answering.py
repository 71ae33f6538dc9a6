"""Mubit's query, answered by quoting. The hub calls no language model, in either mode."""

from backstory.hub import limits, records, searching
from backstory.hub.candidates import RECORDS, Narrowing
from backstory.hub.database import Db, numbers, rows
from backstory.hub.embedding import Model
from backstory.hub.limits import Refused
from backstory.hub.reading import HELD, Held
from backstory.hub.searching import Results
from backstory.hub.tokens import Place
from backstory.index import passages
from backstory.model import events as ev
from backstory.model.display import NO_ANSWER
from backstory.model.mubit import mubit_wire as wire
from backstory.services.searching.search import HYBRID, KEYWORD, MAX_QUERY

_USUAL_LIMIT = 8
_QUOTED = 3
_LATEST = 2**40
# These runs hold copies, so a query on one searches for what they are copies of.
_KINDS_OF_RUN = {wire.PROMPTS: [ev.PROMPT], wire.SUMMARIES: [ev.TITLE], wire.DIFFS: [ev.EDIT]}


def answer(
    db: Db, place: Place, request: wire.QueryRequest, model: Model | None
) -> wire.QueryReply:
    """A project's run covers its sessions' runs. No run is linked to any other project's."""
    if not request.query.strip() or len(request.query) > MAX_QUERY:
        raise Refused(400, f"`query` must have from 1 to {MAX_QUERY:,} characters.")
    limit = min(request.limit, limits.EVIDENCE) if request.limit > 0 else _USUAL_LIMIT
    only = Narrowing(
        place.number,
        records.SESSION + place.run.session if place.run.session else "",
        _KINDS_OF_RUN.get(place.run.prefix, []),
        1000 * min(max(request.min_timestamp, 0), _LATEST),
        1000 * min(max(request.max_timestamp, 0), _LATEST) + 999 * (request.max_timestamp > 0),
        request.entry_types,
    )
    results = searching.search(db, only, request.query, model, limit)
    evidence = _evidence(db, only, results, limit)
    quoted = [] if request.evidence_only else evidence[:_QUOTED]
    answer = "\n\n".join(f"[{n}] {it.content}" for n, it in enumerate(quoted, 1)) or NO_ANSWER
    return wire.QueryReply(
        "" if request.evidence_only else answer,
        evidence,
        list(range(len(quoted))),
        round(float(results.confidence), 3),
        wire.DIRECT if request.mode in (wire.DIRECT, "direct") else wire.ROUTED,
        degraded=not results.is_complete,
        consulted_runs=[str(place.run)],
        routing_summary=HYBRID if results.by_meaning else KEYWORD,
    )


def _evidence(db: Db, only: Narrowing, results: Results, limit: int) -> list[wire.Evidence]:
    """Each record once, with the part of it that has most of the query's words."""
    evidence: dict[tuple[str, str], wire.Evidence] = {}
    for first in range(0, len(results.found), limit):
        some = results.found[first : first + limit]
        held = _records(db, only, [seq for found in some for seq in found.spans[:, 0].tolist()])
        for found in some:
            parts = [
                (held[seq], held[seq].text[start : end or None], end)
                for seq, start, end in found.spans.tolist()
                if seq in held
            ]
            if not parts:
                continue
            record, body, end = max(parts, key=lambda it: len(parts) > 1 and _worth(it[1], results))
            if (key := (record.author, record.upsert_key or record.item)) not in evidence:
                evidence[key] = wire.Evidence(
                    str(record.seq),
                    body if end else _best_part(body, results),
                    record.source,
                    round(found.score, 3),
                    record.run,
                    record.entry_type,
                    record.metadata.decode(),
                    record.item,
                )
            if len(evidence) == limit:
                return list(evidence.values())
    return list(evidence.values())


def _records(db: Db, only: Narrowing, seqs: list[int]) -> dict[int, Held]:
    """Read from `records`, so nothing that has gone from there can be shown."""
    found = rows(
        db,
        f"""SELECT {HELD} FROM records WHERE project = %(project)s
            AND seq = ANY(%(seqs)s::bigint[]) {only.tests(RECORDS)}""",
        seqs=numbers(seqs),
        **only._asdict(),
    )
    return {held.seq: held for held in map(Held._make, found)}


def _worth(body: str, results: Results) -> tuple[float, int]:
    has = set(passages.stems(body))
    return sum(rarity for word, rarity in results.rarities.items() if word in has), len(body)


def _best_part(body: str, results: Results) -> str:
    if len(body) <= passages.CHARACTERS:
        return body
    body = body[: limits.SEARCHED_CHARACTERS]
    parts = (body[start:end] for start, end in passages.pieces(body))
    return max(parts, key=lambda part: _worth(part, results)[0], default="")
