"""`recall`: the few things that an agent should be told about a prompt, or nothing."""

import math
from collections.abc import Iterator, Sequence, Set
from datetime import UTC, date, datetime
from itertools import chain, permutations
from pathlib import Path

from msgspec import Struct, field

from backstory.index.catalogue import Filters
from backstory.learning import evidence_words, extraction_prose, observations
from backstory.model import events as ev
from backstory.model.display import counted
from backstory.model.knowledge.graph import Entity
from backstory.model.names import short_entity, short_session
from backstory.model.quoting import quoted, tokens_in
from backstory.model.steering import is_content_free
from backstory.services import background, scoping
from backstory.services.knowledge import digesting, standing
from backstory.services.project import Project
from backstory.services.recalling import injections
from backstory.services.searching import relevance, search
from backstory.services.searching.candidates import SNIPPET, Hit
from backstory.services.searching.relevance import Evidence
from backstory.services.searching.search import Found, Query

TOKENS = 700

_MOST_INSIGHTS, _MOST_ITEMS = 3, 5
_DIGEST_SESSIONS = 6
_PROMPT = 2000
_NO_ROOM = "no room"
_SAID = (ev.PROMPT, ev.ANSWER)
_RELATED, _NEAR_BEST, _IN_CLEAR_SESSION = 0.75, 0.65, 0.8
_PINNED, _STALE = 0.1, -0.1


class Item(Struct):
    id: str
    kind: str
    text: str
    actor: str
    project: str
    sessions: list[str]
    day: date
    stale: str | None = None


class Weighed(Struct):
    """Why one candidate was or was not used."""

    id: str
    kind: str
    words: float
    meaning: float | None
    relevance: float
    verdict: str


class Recall(Struct):
    items: list[Item] = field(default_factory=list)
    markdown: str = ""
    reason: str = ""
    weighed: list[Weighed] = field(default_factory=list)


def recall(cwd: Path, prompt: str, session: str | None = None) -> Recall:
    """`session` is the agent's own: it is told nothing twice, and nothing from itself."""
    scope = scoping.for_agent(cwd)
    if not scope:
        return Recall(reason="This folder is not in a repository that is set up.")
    background.learn_if_no_worker(scope[0])
    result = choose(scope, prompt, session, injections.told(session))
    if result.items:
        result.markdown = _markdown(result.items)
        ids = [(item.project, item.kind, item.id) for item in result.items]
        injections.log(scope[0], session, ids, tokens_in(result.markdown))
    return result


def choose(
    scope: Sequence[Project],
    prompt: str,
    session: str | None,
    told: Set[str],
    by_meaning: bool = True,
) -> Recall:
    """The items alone. It changes nothing."""
    if is_content_free(prompt):
        return Recall(reason="The prompt names no subject.")
    prompt, result = prompt[:_PROMPT].replace('"', " ").replace("“", " "), Recall()
    turns, lessons = (
        _look(scope, Query(prompt, Filters(kinds=kinds), limit, snippet=0, by_meaning=by_meaning))
        for kinds, limit in ((_SAID, 16), ((ev.KNOWLEDGE,), 8))
    )
    best = max((evidence.relevance for _, evidence in turns), default=0)
    on_topic = relevance.is_on_topic([evidence for _, evidence in turns])
    clear = {
        found.hit.session for found, evidence in turns if on_topic and evidence.relevance >= 0.9
    }
    # Once the history is known to have the subject, its runners-up need less.
    bar = max(_RELATED, _NEAR_BEST * best) if on_topic else math.inf
    for item, weighed in chain(
        _digests(scope, prompt),
        _insights(lessons, clear, result),
        _observations(turns, bar, result),
    ):
        if item.id in told or session in item.sessions:
            weighed.verdict = "this session knows it"
        elif (
            len(result.items) == _MOST_ITEMS or tokens_in(_markdown([*result.items, item])) > TOKENS
        ):
            weighed.verdict = _NO_ROOM
        else:
            result.items.append(item)
    looked_in = ", ".join(dict.fromkeys(project.id for project in scope))
    result.reason = f"{counted(len(result.items), 'item')} from {looked_in}."
    return result


def _look(scope: Sequence[Project], query: Query) -> list[tuple[Found, Evidence]]:
    found, kinds = search.search(scope, query).found, query.filters.kinds
    among = sum(lookup.keywords.count(kinds) for lookup in {each.lookup for each in found})
    # Knowledge is a second chance to be wrong, so it is held to a bar as if there were more of it.
    among *= 8 if ev.KNOWLEDGE in kinds else 1
    return [(each, relevance.evidence(each.lookup, each.candidate, among)) for each in found]


def is_muted(project: Project, hit: Hit) -> bool:
    muted = standing.muted()
    if hit.kind != ev.KNOWLEDGE:
        return standing.is_muted_work(project, hit.session or "", hit.actor, muted)
    entity = project.index.catalogue.entity(hit.id)
    return entity is not None and standing.is_muted(entity, muted)


def _weigh(
    found: Found, evidence: Evidence, kind: str, bar: float, result: Recall
) -> Weighed | None:
    verdict = "told" if evidence.relevance >= bar else "too weak"
    verdict = "muted" if verdict == "told" and is_muted(found.project, found.hit) else verdict
    meaning = None if evidence.meaning is None else round(evidence.meaning, 2)
    weighed = Weighed(
        found.hit.id, kind, round(evidence.words, 2), meaning, round(evidence.relevance, 2), verdict
    )
    result.weighed.append(weighed)
    return weighed if verdict == "told" else None


def _insights(
    lessons: list[tuple[Found, Evidence]], clear: set[str | None], result: Recall
) -> list[tuple[Item, Weighed]]:
    """A lesson is short, and leaves much of its subject to the session that taught it."""
    chosen = []
    for found, evidence in lessons:
        if entity := found.project.index.catalogue.entity(found.hit.id):
            evidence.relevance += _PINNED * entity.is_pinned
            bar = 1 if clear.isdisjoint(entity.sources) else _IN_CLEAR_SESSION
            # Finding out reads files and may run git, and can only count against it.
            stale = standing.why_stale(found.project, entity) if evidence.relevance >= bar else None
            evidence.relevance += _STALE * bool(stale)
            if weighed := _weigh(found, evidence, entity.kind, bar, result):
                chosen.append((item_of(found.project, entity, stale), weighed))
    chosen.sort(key=lambda pair: (bool(pair[0].stale), -pair[1].relevance))
    for _, weighed in chosen[_MOST_INSIGHTS:]:
        weighed.verdict = _NO_ROOM
    _mark_reversed([item for item, _ in chosen[:_MOST_INSIGHTS]])
    return chosen[:_MOST_INSIGHTS]


def _mark_reversed(items: Sequence[Item]) -> None:
    """Words alone are too little to retire a decision, so the agent gets both, and a hint."""
    for old, new in permutations(items, 2):
        is_later = old.project == new.project and old.day < new.day
        if is_later and old.kind == evidence_words.DECISION and not old.stale:
            thrown_out = evidence_words.dropped(new.text) - evidence_words.dropped(old.text)
            if len(thrown_out & extraction_prose.terms(old.text)) >= 2:
                old.stale = f"seems reversed on {new.day}"


def item_of(project: Project, entity: Entity, stale: str | None = None) -> Item:
    day = ev.moment_of(entity.written).astimezone().date()
    text, sources = observations.gist(entity.text, 600), list(entity.sources)
    return Item(entity.id, entity.kind, text, entity.actor, project.id, sources, day, stale)


def _observations(
    turns: list[tuple[Found, Evidence]], bar: float, result: Recall
) -> Iterator[tuple[Item, Weighed]]:
    """The best turn of each session. Reading one is slow, so it stops once the answer is full."""
    offered: set[str | None] = set()
    for found, evidence in turns:
        hit = found.hit
        if hit.session in offered:
            continue
        weighed = _weigh(found, evidence, "observation", bar, result)
        if not weighed or not (pair := digesting.turns_from(found.project, hit.id)):
            continue
        # Told without its sequel, a turn that was then rejected would recommend the dead end.
        turn, objections = pair[0], [t for t in pair[1:] if evidence_words.rejects(t.intent)]
        if any(standing.was_overruled(found.project, t) for t in (turn, *objections)):
            weighed.verdict = "a person retired or corrected what it taught"
            continue
        parts = [f"Asked: {observations.gist(turn.intent, 160)}"] if turn.intent else []
        passage = found.lookup.keywords.snippet(hit.kind, hit.snippet, SNIPPET)[0]
        passage = observations.gist(passage, 180)
        if passage[1:40] not in turn.intent + turn.result:
            parts.append(f"On the way: {passage}")
        parts += [f"Changed: {', '.join(turn.files[:3])}"] if turn.files else []
        parts += [f"Result: {observations.gist(turn.result, 180)}"] if turn.result else []
        parts += [f"They then objected: {observations.gist(t.intent, 180)}" for t in objections]
        day = turn.ts.astimezone().date()
        offered.add(hit.session)
        text = " | ".join(parts)
        yield (
            Item(turn.id, "observation", text, turn.actor, hit.project, [turn.session], day),
            weighed,
        )
        if len(result.items) == _MOST_ITEMS or weighed.verdict == _NO_ROOM:
            return


def _digests(scope: Sequence[Project], prompt: str) -> list[tuple[Item, Weighed]]:
    """Only for a question about a time, such as "what did we do yesterday?"."""
    cues = search.cues_of([project.index for project in scope], prompt)
    if not cues.is_relative or not is_content_free(cues.rest()):
        return []
    start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in cues.periods[-1])
    chosen: list[tuple[Item, Weighed]] = []
    for digest in digesting.digests(scope, start, end, most_sessions=20):
        if len(chosen) == 2:
            break
        projects = [project for project in scope if project.id == digest.project]
        firsts: dict[str, tuple[str, observations.Observation]] = {}
        for topic in digest.topics:
            for turn in topic.observations:
                wanted = turn.session not in firsts and turn.actor in (cues.actors or [turn.actor])
                if wanted and not any(standing.was_overruled(p, turn) for p in projects):
                    firsts[turn.session] = topic.name, turn
        if not firsts:
            continue
        shown = list(firsts.values())[:_DIGEST_SESSIONS]
        text = "; ".join(f"{name}: {observations.gist(turn.intent, 90)}" for name, turn in shown)
        if more := len(firsts) - len(shown):
            text += f"; and {counted(more, 'more session')}"
        people, sessions = dict.fromkeys(turn.actor for _, turn in shown), list(firsts)
        item = Item(
            f"{digest.project}@{digest.day}",
            "digest",
            text,
            ", ".join(people),
            digest.project,
            sessions,
            digest.day,
        )
        chosen.append((item, Weighed(item.id, "digest", 1, None, 1, "told")))
    return chosen


def _markdown(items: Sequence[Item]) -> str:
    return quoted(map(line_of, items))


def line_of(item: Item) -> str:
    source = (
        f"session {short_session(item.sessions[0])}"
        if item.sessions
        else f"knowledge {short_entity(item.id)}"
    )
    facts = [item.kind, item.actor, str(item.day), item.project, source]
    facts += [f"stale: {item.stale}"] if item.stale else []
    return " ".join(f"- [{', '.join(facts)}] {item.text}".split())
