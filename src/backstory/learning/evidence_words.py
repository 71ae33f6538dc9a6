"""What a person's prompt, or the answer that closes a turn, states outright."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from backstory.learning import extraction_prose as prose
from backstory.learning.extraction_prose import has_subject, is_assertion, spoken

DECISION: Final = "decision"
DEAD_END: Final = "dead-end"
GOTCHA: Final = "gotcha"
CONVENTION: Final = "convention"
HOW_TO: Final = "how-to"


class Finding(NamedTuple):
    kind: str
    text: str


_MAX_TYPED = 1200
_PASTED = re.compile(
    r"(?im)^(?:#{1,4} |\+ {2}|@@|diff --git|\w+ severity$|traceback|--- fail|\s{0,8}at \S+:\d)"
    r"|\bconsider \w+ing\b|being continued from|implement the following|\bstopped by hook"
    r"|\b(?:this|some|following) (?:feedback|review|comment)\b|\A(?:<|you are\b)|[⏺⎿❯]"
)
_FILLER = re.compile(
    r"(?i)(?:(?:ok(?:ay)?|yes|yeah|yep|nope|hmm+|ah|oh|so|and|but|also|well|actually|wait|please"
    r"|btw|fyi|note(?: that)?|remember(?: that)?|important)\b[,:!. -]+|no[,:!.] ?|no (?=don't))+"
)
_REASON = re.compile(
    r"(?i)\b(?:because|since(?! (?:\d|v\d|then|the last))|otherwise|so that|due to|as it|or else)\b"
    r"|(?:[,;:]| [-—–]) ?(?:it|they)(?:'s|'re)? \w+"
)
_REJECTS = re.compile(
    r"(?i)(?:let's |we should |we must |we )?(?:drop|revert|ditch|scrap|abandon|roll back|back out"
    r"|get rid of|remove|avoid|stop using|(?:don't|do not|not|can't|cannot|shouldn't) "
    r"(?:use|call|rely on|put|add|cache|store|mock|retry|upgrade|bump|import|enable)) (.+)"
)
_TRIED = re.compile(r"(?i)(?:we|i)(?:'ve| have)? (?:already |once )?tried (.+)")
_FAILED = re.compile(
    r"(?i)\b(?:fail(?:ed|s)|broke|breaks|(?:did|does)(?:n't| not) (?:work|help|scale)|too \w+"
    r"|deadlock\w*|crash\w*|leak\w*|slower|worse|reverted|gave up|timed out|ran out)\b"
)
_RULE = re.compile(
    r"(?i)(?:(?:from now on|going forward|as a rule|in this (?:repo|project|codebase)\w*),? "
    r"(?:we |you )?|(?:(?:we|you) (?:should |must )?)?(?:always|never) (?!mind|seen|heard|had|got)"
    r"|(?:our|the) (?:convention|rule|policy) is (?:to |that )?)(.+)"
)
_STANDING = re.compile(
    r"(?i)\b(?:(?:should|must) (?:always|never)|(?:should|must) .{5,80} (?:wherever|everywhere))\b"
)
_CHOOSES = re.compile(
    r"(?i)(?:let's |we should |we must |we |i )?(?:use|keep|prefer|switch to|go with|went with"
    r"|stick (?:with|to)|stay on|pin|chose|decided (?:to|on)|store|set|move) (.+)"
)
_FORBIDS = re.compile(
    r"(?i)(?:don't|do not) (?!worry|bother|know|think|forget|see|\w+ any)\w+ (.+)"
)
_PREFERS = re.compile(r"(?i)\b(?:instead of|rather than)\b|, not \w")
_FOLLOWS_UP = re.compile(r"(?i)(?:it|they|use|otherwise|because)\b|.*\binstead\b")
_EXPLAINS = re.compile(r"(?i)(?:it|they|otherwise|because)\b")
_OF_THE_MOMENT = re.compile(
    r"(?i)\b(?:yet|today|anymore|for the moment|my|this (?:pr|branch|commit)|we're done"
    r"|unused|not (?:needed|used)|i (?:want|need|don't|just))\b"
)


def in_prompt(text: str) -> Finding | None:
    if len(text) > _MAX_TYPED or _PASTED.search(text):
        return None
    for sentences in prose.paragraphs(text):
        for at, sentence in enumerate(sentences):
            if filler := _FILLER.match(sentence):
                sentence = sentence[filler.end() :]
            if not is_assertion(sentence) or _OF_THE_MOMENT.search(spoken(sentence)):
                continue
            rest = list(takewhile(_follows_up, sentences[at + 1 : at + 3]))
            if kind := _kind_of_instruction(sentence, rest):
                said = prose.joined([sentence, *rest])
                if len(prose.terms(said)) >= 3:
                    return Finding(kind, said)
    return None


def _follows_up(sentence: str) -> bool:
    return is_assertion(sentence) and bool(_FOLLOWS_UP.match(sentence))


def _kind_of_instruction(sentence: str, rest: list[str]) -> str:
    def is_about_something(pattern: re.Pattern[str]) -> bool:
        match = pattern.match(sentence)
        return match is not None and has_subject(match[1])

    whole = spoken(" ".join([sentence, *rest]))
    has_reason = bool(_REASON.search(spoken(sentence)) or (rest and _EXPLAINS.match(rest[0])))
    if is_about_something(_TRIED):
        return DEAD_END if _FAILED.search(whole) else ""
    if is_about_something(_RULE) or (_STANDING.search(whole) and has_subject(sentence)):
        return CONVENTION
    if not has_reason:
        is_habit = sentence.lower().startswith(("we use ", "we prefer ", "prefer "))
        return CONVENTION if is_habit and _PREFERS.search(whole) else ""
    if is_about_something(_REJECTS):
        return DEAD_END
    if is_about_something(_FORBIDS):
        return CONVENTION
    return DECISION if is_about_something(_CHOOSES) else ""


_CAUSE = re.compile(
    r"(?i)(?:(?:the )?(?:real |actual |underlying |core )?(?:root cause|cause|issue|problem|bug)"
    r"(?: (?:was|is)(?: that|:)? |: | [-—–] )|(?:gotcha|caveat): )(.+)"
)
_CAUSE_LABEL = re.compile(
    r"(?i)(?:the )?(?:root cause|cause|problem|bug|issue)(?: was| found| identified)?:$"
)
_FIX = re.compile(r"(?i)(?:the )?(?:fix|solution|workaround)\b|(?:i )?fixed (?:it )?by\b")
_SYMPTOM = re.compile(
    r"(?i)(.{8,}?)\b(?:fail(?:s|ed|ing)|crash(?:es|ed)|hangs|hung|broke|breaks|timed out|flaky"
    r"|caused|(?:wasn't|weren't|was not|were not|didn't|did not) \w+)\b.{0,90}\b(?:because|by an?)\b"
)
_CHOSE = re.compile(
    r"(?i)(?:(?:i|we) (?:also )?)?(?:set|chose|used|kept|left|switched|went with|picked|pinned|opted"
    r"|decided|moved|replaced|raised|lowered|increased|reduced|disabled|made|changed) (.+)"
)
_GAVE_UP = re.compile(r"(?i)(?:(?:i|we) (?:first |initially )?tried|(?:i |we )?reverted) (.+)")
_BECAUSE = re.compile(r"(?i)\b(?:because|since)\b(?: \S+){4}")
_MECHANISM = re.compile(
    r"(?i)\b(?:because|but|so|caus\w+|which|when|instead|only|never|without|before|after|while"
    r"|\w+n't|not)\b"
)
_PASSING = re.compile(
    r"(?i)\b(?:you|your|you're|my|i (?:was|had|missed|forgot)|typo|unused|lint\w*|pre-existing"
    r"|unrelated|nolint|reviewer|lines? \d+|(?-i:(?=[a-f]*\d)[0-9a-f]{7,40}))\b"
)


def in_answer(text: str) -> Finding | None:
    found = prose.paragraphs(text)
    for finding in _statements(found):
        if len(prose.terms(finding.text)) >= 7 and not _PASSING.search(spoken(finding.text)):
            return finding
    return None


def _statements(found: list[list[str]]) -> Iterator[Finding]:
    for number, sentences in enumerate(found):
        is_labelled = number > 0 and bool(_CAUSE_LABEL.match(found[number - 1][-1]))
        for at, sentence in enumerate(sentences):
            claim = _claim(sentence, is_labelled and at == 0)
            if claim is None or not has_subject(claim[1]) or not is_assertion(sentence):
                continue
            kind = claim[0]
            said = [sentence]
            if kind == GOTCHA:
                said += takewhile(is_assertion, sentences[at + 1 : at + 4])
                if not any(map(_FIX.match, said)):
                    said += _fix_in(found[number + 1 : number + 4])
            text = prose.joined(said)
            if kind != GOTCHA or (prose.names_something(text) and _MECHANISM.search(text)):
                yield Finding(kind, text)


def _claim(sentence: str, is_labelled: bool) -> tuple[str, str] | None:
    """The kind of thing that a sentence claims, and the clause that must name its subject."""
    if match := _CAUSE.match(sentence):
        return None if match[1].startswith(("in ", "at ", "on ")) else (GOTCHA, match[1])
    if is_labelled:
        return GOTCHA, sentence
    words = spoken(sentence)
    if not _BECAUSE.search(words):
        return None
    if match := _GAVE_UP.match(sentence):
        return DEAD_END, match[1]
    if match := _CHOSE.match(sentence):
        return DECISION, match[1]
    return (GOTCHA, sentence) if _SYMPTOM.match(words) else None


def _fix_in(found: list[list[str]]) -> list[str]:
    firsts = (sentences[0] for sentences in found)
    return [first for first in firsts if _FIX.match(first) and is_assertion(first)][:1]


_OBJECTION = re.compile(
    r"(?i)\A\W{0,3}(?:no(?:pe)?\b(?! (?:need|worries|problem))|wrong\b|not quite|are you sure)"
    r"|\b(?:still (?:fail|brok|see|get|happen|not|do|the same|crash|hang|show|no\b)"
    r"|(?:that's|that is|this is|you're|you are) (?:wrong|incorrect|not (?:it|right|true|the))"
    r"|(?:that|it|this) (?:didn't|did not|doesn't|does not) (?:work|help|fix)"
    r"|same (?:error|problem|issue|failure)|(?:revert|undo) (?:that|this|it|those)\b)"
)
_RETRACTION = re.compile(
    r"(?i)\b(?:i was (?:wrong|mistaken)|my (?:mistake|(?:earlier|previous) \w+ was)|red herring"
    r"|(?:real|actual|true) (?:root cause|cause|issue|problem|bug)|i mis(?:read|understood|diag\w+)"
    r"|(?:wasn't|was not|isn't|is not) the (?:cause|issue|problem)|scratch that|never ?mind"
    r"|changed my mind|on second thought|after all|(?:go|switch|went|switched) back to"
    r"|(?:put|bring|add) .{1,40} back|revert(?:ed)? (?:the|my|to))\b|\Aactually\b"
)


def objects(prompt: str) -> bool:
    """Whether a prompt rejects the answer before it."""
    return bool(_OBJECTION.search(prompt[:300].replace("’", "'")))


def retracted(text: str) -> frozenset[str] | None:
    """The terms around the place where a message takes something back, if it does."""
    match = _RETRACTION.search(text[:1000])
    return match and prose.terms(text[max(0, match.start() - 150) : match.end() + 250])
