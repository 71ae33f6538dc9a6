"""What a person's prompt, or the answer that closes a turn, states outright."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from backstory.learning import extraction_prose as prose
from backstory.learning.extraction_prose import has_subject, is_assertion, spoken
from backstory.learning.patterns import pattern

DECISION: Final = "decision"
DEAD_END: Final = "dead-end"
GOTCHA: Final = "gotcha"
CONVENTION: Final = "convention"
HOW_TO: Final = "how-to"


class Finding(NamedTuple):
    kind: str
    text: str


_MAX_TYPED = 1200
_PASTED = pattern(
    r"(?im)^(?:#{1,4} |\+ {2}|@@|diff --git|\w+ severity$|traceback|--- fail|\s{0,8}at \S+:\d)"
    r"|\bconsider \w+ing\b|being continued from|implement the following|\bstopped by hook"
    r"|\b(?:this|some|following) (?:feedback|review|comment)\b|\A(?:<|you are\b)|[⏺⎿❯]"
    # Our own citations, in `brief`, `digest`, `ask` and `recall`.
    r"|\b(?:knowledge|session) [0-9a-f]{8}\b|quoted from this team's history"
)
_FILLER = pattern(
    r"(?i)(?:(?:ok(?:ay)?|yes|yeah|yep|nope|hmm+|ah|oh|so|and|but|also|well|actually|wait|please"
    r"|btw|fyi|note(?: that)?|remember(?: that)?|important)\b[,:!. -]+|no[,:!.] ?|no (?=don't))+"
)
_REASON = pattern(
    r"(?i)\b(?:because|since(?! (?:\d|v\d|then|the last))|otherwise|so that|due to|as it|or else)\b"
    r"|(?:[,;:]| [-—–]) ?(?:(?:it|they)(?:'s|'re)? \w+|we (?:lose|lost|get|got|hit|tried) )"
    r"|(?:, the|:| [-—–]) (?!use |just )(?:\S+ ){1,3}(?:\w+s|are|can't|won't|\w+ed) \w"
)
_REJECTS = pattern(
    r"(?i)(?:let's |we should |we must |we )?(?:drop|revert|ditch|scrap|abandon|roll back|back out"
    r"|get rid of|remove|avoid|decided against|stop using|(?:don't|do not|not|can't"
    r"|cannot|shouldn't) "
    r"(?:use|call|rely on|put|add|cache|store|mock|retry|upgrade|bump|import|enable)) (.+)"
)
_TRIED = pattern(r"(?i)(?:we|i)(?:'ve| have)? (?:already |once )?tried (.+)")
_WONT_WORK = pattern(r"(?i)(.{3,80}) (?:won't|will not|didn't|did not) (?:work|scale)\b")
_WARNS = pattern(r"(?i)(?:heads[ -]up|gotcha|beware|watch out|(?:be )?careful)[,:!-]+ (.{20,})")
_PREREQUISITE = pattern(r"(?i)(?:you |we )?(?:need to|have to|must) (?:run|start|set) (.+)")
_FIRST = pattern(r"(?i)\b(?:before|first|otherwise|after (?:every|each|changing))\b")
_HOUSE_RULE = pattern(r"(?i)\A(?:we use|we prefer|prefer) |\bthis (?:repo|project|codebase)")
_PAST_EFFORT = pattern(r"(?i)\Awe\b|\b(?:because|already|before|last \w+|reverted|too \w+)\b")
_FAILED = pattern(
    r"(?i)\b(?:fail(?:ed|s)|broke|breaks|(?:did|does)(?:n't| not) (?:work|help|scale)|too \w+"
    r"|deadlock\w*|crash\w*|leak\w*|slower|worse|stopped working|reverted|gave up|timed out"
    r"|ran out)\b"
)
_RULE = pattern(
    r"(?i)(?:(?:from now on|going forward|as a rule|in this (?:repo|project|codebase)\w*),? "
    r"(?:we |you )?|(?:make sure (?:to |that )?)?(?:(?:we|you) (?:should "
    r"|must )?)?(?:always|never) "
    r"(?!mind|seen|heard|had|got|\w+(?:[^su]s|[^e]ed)\b)"
    r"|(?:our|the) (?:convention|rule|policy) is (?:to |that )?)(.+)"
)
_STANDING = pattern(
    r"(?i)\b(?:(?:should|must) (?:always|never)|(?:should|must) .{5,80} (?:wherever|everywhere))\b"
)
_CHOOSES = pattern(
    r"(?i)(?:let's |we should |we must |we(?:'re)? |i )?(?:use|keep|prefer|switch to"
    r"|go(?:ing)? with"
    r"|went with|stick (?:with|to)|stay on|pin|chose|decided (?:to|on)|store|set|move) (.+)"
)
_FORBIDS = pattern(r"(?i)(?:don't|do not) (?!worry|bother|know|think|forget|see|\w+ any)\w+ (.+)")
_PREFERS = pattern(r"(?i)\b(?:instead of|rather than)\b|, not \w")
_FOLLOWS_UP = pattern(
    r"(?i)(?:it|they|use|otherwise|because|we(?:'ve)? (?:already )?tried)\b|.*\binstead\b"
)
_EXPLAINS = pattern(r"(?i)(?:it|they|otherwise|because|we(?:'ve)? (?:already )?tried)\b")
_SO = pattern(r"(?i).{15,200}?, so (.+)")
_OF_THE_MOMENT = pattern(
    r"(?i)\b(?:yet(?! because)|today|anymore|for the moment|my|this (?:pr|branch|commit)|we're done"
    r"|unused|not (?:needed|used)|i (?:want|need|don't|just|like|am)|looks? (?:better|nicer)"
    r"|console\.log|(?:debug|print) statements?)\b"
)


def in_prompt(text: str) -> Finding | None:
    if len(text) > _MAX_TYPED or _PASTED.search(text):
        return None
    for sentences in prose.paragraphs(text):
        for at, sentence in enumerate(sentences):
            if not _is_standing(sentence := prose.after(_FILLER, sentence)):
                continue
            rest = list(takewhile(_follows_up, sentences[at + 1 : at + 3]))
            if kind := _kind_of_instruction(sentence, rest):
                if kind == CONVENTION:  # People often give several rules at once.
                    rest += filter(_is_rule, sentences[at + 1 + len(rest) :])
                said = prose.joined([sentence, *rest])
                if prose.terms(said) and said.count(" ") >= 2:
                    return Finding(kind, said)
    return None


def _is_standing(sentence: str) -> bool:
    return is_assertion(sentence) and not _OF_THE_MOMENT.search(spoken(sentence))


def _is_rule(sentence: str) -> bool:
    return _is_standing(sentence) and _acts_on_something(_RULE, sentence)


def _follows_up(sentence: str) -> bool:
    return is_assertion(sentence) and bool(_FOLLOWS_UP.match(sentence))


def _acts_on_something(verb: re.Pattern[str], sentence: str) -> bool:
    match = verb.match(sentence)
    return match is not None and has_subject(match[1])


def _kind_of_instruction(sentence: str, rest: list[str]) -> str:
    whole = spoken(" ".join([sentence, *rest]))
    has_reason = bool(_REASON.search(spoken(sentence)) or (rest and _EXPLAINS.match(rest[0])))
    if _acts_on_something(_TRIED, sentence):
        # "I tried the page and it failed" reports a bug, not an approach given up.
        return DEAD_END if _FAILED.search(whole) and _PAST_EFFORT.search(whole) else ""
    if _acts_on_something(_WARNS, sentence):
        return GOTCHA
    if _acts_on_something(_PREREQUISITE, sentence) and _FIRST.search(whole):
        return HOW_TO if prose.names_something(sentence) else ""
    if _acts_on_something(_RULE, sentence) or (_STANDING.search(whole) and has_subject(sentence)):
        return CONVENTION
    if (so := _SO.match(spoken(sentence))) and has_subject(sentence):
        if _REJECTS.match(so[1]):
            return DEAD_END
        if _RULE.match(so[1]):
            return CONVENTION
    if not has_reason:
        is_habit = _HOUSE_RULE.search(sentence) and _acts_on_something(_CHOOSES, sentence)
        return CONVENTION if is_habit and _PREFERS.search(whole) else ""
    if _acts_on_something(_REJECTS, sentence) or _acts_on_something(_WONT_WORK, sentence):
        return DEAD_END
    if _acts_on_something(_FORBIDS, sentence):
        return CONVENTION
    return DECISION if _acts_on_something(_CHOOSES, sentence) else ""


_CAUSE_CUES = ("cause", "issue", "problem", "bug", "gotcha", "caveat", "it turn")
_CUES = (*_CAUSE_CUES, "since", "otherwise", ", so", "to avoid", "to prevent")
_CAUSE = pattern(
    r"(?i)(?:(?:the )?(?:real |actual |underlying |core )?(?:root cause|cause|issue|problem|bug)"
    r"(?: (?:was|is)(?: that|:)? |: | [-—–] )|(?:gotcha|caveat): |it turn(?:s|ed) out (?:that )?)"
    r"(.+)"
)
_CAUSE_LABEL = pattern(
    r"(?i)(?:the )?(?:root cause|cause|problem|bug|issue)(?: was| found| identified)?:$"
)
_NOT_A_CAUSE = pattern(r"(?i)(?:in|at|on|introduced|fixed|resolved|now|gone|not|real|clear)\b")
_FIX = pattern(r"(?i)(?:the )?(?:fix|solution|workaround)\b|(?:i )?fixed (?:it )?by\b")
_SYMPTOM = pattern(
    r"(?i).{8,}?\b(?:fail(?:s|ed|ing)|crash(?:es|ed)|hangs|hung|broke|breaks|timed out|flaky"
    r"|caused|dropped|los(?:t|es)|(?:was|were|did)(?:n't| not) \w+)\b.{0,90}\bbecause\b"
)
_LIMIT = pattern(
    r"(?i)\b(?:(?:does|do)(?:n't| not) (?:support|respect|allow|honou?r|accept|preserve|follow)"
    r"|(?:can't|cannot) (?:use|import|run|be used|be called)|silently (?:\w+s)"
    r"|only (?:supports|works|accepts|reads|queries|runs|fires))\b"
)
_NAMED_LIMIT = pattern(
    r"(?:The )?(?:`[^`]+`|\w+[A-Z.-]\w+|(?!The |We |You )[A-Z]\w+)(?: \S+)? "
    r"(?:does(?:n't| not) (?:support|respect|allow|honou?r)|(?:can't|cannot) import) "
)
_INVARIANT = pattern(r"(?i)\b(?:must(?! have)|(?:has|have) to (?:be|run|stay|come))\b")
_ON_PURPOSE = pattern(r"(?i)\b(?:intentionally|deliberately|on purpose|by design)\b")
_CHOSE = pattern(
    r"(?i)(?:(?:i|we)(?:'ve)? (?:also )?)?(?:set|chose|used|kept|left|switched|went with|picked"
    r"|pinned|opted|decided|moved|replaced|raised|lowered|increased|reduced|disabled|made|changed"
    r"|capped) (.+)"
)
_GUARDED = pattern(r"(?i)(?:(?:i|we) )?(?:added|set|used|pinned|switched|changed|kept) (.+)")
_GAVE_UP = pattern(r"(?i)(?:(?:i|we) (?:first |initially )?tried|(?:i |we )?reverted) (.+)")
_BECAUSE = pattern(r"(?i)\b(?:because|(?<!been )since(?! the last))\b(?: \S+){3}")
_TO_AVOID = pattern(r"(?i)\bto (?:avoid|prevent)(?: \S+){4}")
_CONSEQUENCE = pattern(r"(?i)\b(?:because|since|otherwise)\b|, so\b")
_MECHANISM = pattern(
    r"(?i)\b(?:because|since|but|so|causing|caused|causes|which|instead of|even|only|missing"
    r"|overwrites|ignores|(?:creates?|created) (?:an? )?(?:import )?(?:cycle|circular|race))\b"
    r"|\b(?:was that|cause:).{1,120}\b(?:was|were) \w+ing\b"
)
_ASIDE = pattern(r" \([^()]*\)")
_ALTERNATIVE = pattern(
    r"(?i)\buse[sd]? .{1,80} (?:instead of|rather than) .{1,80}(?:because|since)"
)
_ITEM_LABEL = pattern(r"[^`:—]{3,40}(?::| [-—–]) (?=[A-Z])")
_LEAD_IN = pattern(r"(?i)(?:however|also|note|so|yeah|yes|but|confirmed)(?:[,:]| -) |but ")
_LINE_NUMBER = pattern(r" (?:on|at) line \d+\b| \(lines? [\d-]+\)|(?<=\.\w\w):~?[\d-]+(?=`)")
_PASSING = pattern(
    r"(?i)\b(?:you|your|you're|my|i (?:was|had|missed|forgot)|typo|unused|lint\w*|pre-existing"
    r"|missing (?:\S+ )?import|syntax error|formatting|whitespace|code duplication|the VM"
    r"|this test|expected (?:value|output)|undefined X_X|shadowing|renamed|is simple"
    r"|unrelated|nolint|reviewer|lines? \d+|(?-i:(?=[a-f]*\d)[0-9a-f]{7,40})|we just"
    r"|would (?:be|help)"
    r"|tests? (?:is|are) (?:\w+ )?failing|(?:tests?|they) (?:still )?expect\w*|assertions?"
    r"|this branch|currently|\d(?:st|nd|rd|th)|comments?|merge conflicts?|(?-i:HEAD's version"
    r"|Kept HEAD))\b"
)
_CONFIRMS = pattern(r"(?i)\b(?:fix(?:ed|es)?|done|pass(?:es|ing)?|resolved|now|works?)\b")
_UNSOLVED = pattern(
    r"(?i)\b(?:still (?:fail|brok|crash|hang)\w*|(?:could|can)(?:n't|'t| ?not) (?:fix|reproduce)"
    r"|did(?:n't| not) (?:help|fix|work))"
)


def in_answer(text: str) -> Finding | None:
    """The first cause in an answer that closes a turn, or else its first other statement."""
    if not _has_cue(text[: prose.MAX_MESSAGE], _CUES):
        return None
    found = _statements(prose.paragraphs(text))
    return max(found, key=lambda pair: pair[0], default=(False, None))[1]


def diagnosis_in(text: str) -> Finding | None:
    """A cause stated in the middle of a turn. It is a guess until something `confirms` it."""
    if not _has_cue(head := text[:2000], _CAUSE_CUES):
        return None
    found = _statements(prose.paragraphs(head))
    return next((finding for is_cause, finding in found if is_cause), None)


def confirms(closing: str, diagnosis: Finding) -> bool:
    closing = closing[:3000]
    shared = len(prose.terms(closing) & prose.terms(diagnosis.text))
    needed = 3 if _CONFIRMS.search(closing) else 5
    return shared >= needed and not _UNSOLVED.search(closing)


def limit_in(remark: str) -> Finding | None:
    """Something that a named tool or package cannot do, which the work then had to go round."""
    if not _has_cue(head := remark[:600], ("n't", "n’t", "not ")):
        return None
    for sentences in prose.paragraphs(head):
        for sentence in sentences:
            sentence = prose.after(_LEAD_IN, sentence)
            if _NAMED_LIMIT.match(sentence) and has_subject(sentence) and _is_lasting(sentence):
                text = prose.joined([sentence])
                if len(prose.terms(text)) >= 6 and prose.names_something(text):
                    return Finding(GOTCHA, text)
    return None


def _has_cue(text: str, cues: tuple[str, ...]) -> bool:
    """A test far quicker than the patterns, none of which can match without it."""
    return any(map(text.lower().__contains__, cues))


def _statements(found: list[list[str]]) -> Iterator[tuple[bool, Finding]]:
    """Each, with whether it gives a cause."""
    for number, sentences in enumerate(found):
        is_labelled = number > 0 and bool(_CAUSE_LABEL.match(found[number - 1][-1]))
        for at, sentence in enumerate(sentences):
            if len(sentence) < 30 or not (is_labelled or _has_cue(sentence, _CUES)):
                continue
            sentence = prose.after(_LEAD_IN, _LINE_NUMBER.sub("", sentence))
            if cause := _cause(sentence, is_labelled and at == 0):
                if not has_subject(cause) or _NOT_A_CAUSE.match(cause):
                    continue
                kind = GOTCHA
                said = list(takewhile(_is_lasting, [sentence, *sentences[at + 1 : at + 4]]))
                if not _MECHANISM.search(spoken(prose.joined(said))):
                    continue
                if not any(map(_FIX.match, said)):
                    said += _fix_in(found[number + 1 : number + 4])
            elif (kind := _kind_of_statement(sentence)) and _is_lasting(sentence):
                said = [sentence]
            else:
                continue
            text = prose.joined(said)
            if text and _is_specific(said[0]):
                yield bool(cause), Finding(kind, text)


def _is_specific(sentence: str) -> bool:
    return len(prose.terms(sentence)) >= (5 if prose.names_something(sentence) else 8)


def _is_lasting(sentence: str) -> bool:
    return is_assertion(sentence) and not _PASSING.search(spoken(sentence))


def _cause(sentence: str, is_labelled: bool) -> str:
    match = _CAUSE.match(sentence)
    return match[1] if match else sentence if is_labelled else ""


def _kind_of_statement(sentence: str) -> str:
    words = _ASIDE.sub("", spoken(sentence))
    has_reason, averts = bool(_BECAUSE.search(words)), bool(_TO_AVOID.search(words))
    if not (averts or _CONSEQUENCE.search(words)):
        return ""
    clause = prose.after(_ITEM_LABEL, sentence)
    if not has_subject(clause):
        return ""
    if has_reason and _acts_on_something(_GAVE_UP, clause):
        return DEAD_END
    if has_reason and _acts_on_something(_CHOSE, clause):
        return DECISION
    if not prose.names_something(clause):
        return ""
    if averts:
        return DECISION if _acts_on_something(_GUARDED, clause) else ""
    if has_reason and (_ON_PURPOSE.search(words) or _ALTERNATIVE.search(words)):
        return DECISION
    if _INVARIANT.search(words):
        return CONVENTION
    return GOTCHA if _LIMIT.search(words) or _SYMPTOM.match(words) else ""


def _fix_in(found: list[list[str]]) -> list[str]:
    firsts = (sentences[0] for sentences in found)
    return [first for first in firsts if _FIX.match(first) and _is_lasting(first)][:1]


_OBJECTION = pattern(
    r"(?i)\A\W{0,3}(?:no(?:pe)?\b(?! (?:need|worries|problem))|wrong\b|not quite|are you sure)"
    r"|\b(?:still (?:fail|brok|see|get|happen|not|do|the same|crash|hang|show|no\b)"
    r"|(?:that's|that is|this is|you're|you are) (?:wrong|incorrect|not (?:it|right|true|the))"
    r"|(?:that|it|this) (?:didn't|did not|doesn't|does not) (?:work|help|fix)"
    r"|same (?:error|problem|issue|failure)|(?:revert|undo) (?:that|this|it|those)\b)"
)
_RETRACTS_WITHIN = 1000
_RETRACTION = pattern(
    r"\b(?:i was (?:wrong|mistaken)|my (?:mistake|(?:earlier|previous) \w+ was)|red herring"
    r"|(?:real|actual|true) (?:root cause|cause|issue|problem|bug)|i mis(?:read|understood|diag\w+)"
    r"|(?:wasn't|was not|isn't|is not) the (?:cause|issue|problem)|scratch that|never ?mind"
    r"|changed my mind|on second thought|after all|(?:go|switch|went|switched) back to"
    r"|(?:put|bring|add) .{1,40} back|revert(?:ed)? (?:the|my|to))\b|\Aactually\b"
)
_ANOTHER_CAUSE = pattern(r"root cause|the (?:issue|problem|bug) (?:is|was)\b|re-examine")


def objects(prompt: str) -> bool:
    """Whether a prompt rejects the answer before it."""
    return bool(_OBJECTION.search(prompt[:300].replace("’", "'")))


def rejects(prompt: str) -> bool:
    """Whether a prompt objects to the work before it, or throws something out with a reason."""
    finding = in_prompt(prompt)
    return objects(prompt) or (finding is not None and finding.kind == DEAD_END)


def retracted(text: str) -> frozenset[str] | None:
    """The terms around the place where a message takes something back, if it does."""
    match = _RETRACTION.search(text[:_RETRACTS_WITHIN].lower())
    return match and prose.terms(text[max(0, match.start() - 150) : match.end() + 250])


def moves_on(text: str) -> bool:
    """Whether its only sign of taking something back is an "actually" before a new subject."""
    head = text[:_RETRACTS_WITHIN].lower()
    return (
        head.startswith("actually") and not _RETRACTION.search(head, 1) and bool(prose.terms(head))
    )


def forbids(text: str) -> bool:
    return text.lower().startswith(("never ", "don't ", "do not ", "we never "))


def dropped(prompt: str) -> frozenset[str]:
    """The terms of what a prompt opens by throwing out."""
    match = _REJECTS.match(prose.after(_FILLER, prompt[:200]))
    return prose.terms(" ".join(match[1].split()[:6])) if match else frozenset()


def doubts(remark: str) -> bool:
    """Whether a remark shows that the diagnosis before it did not settle the matter."""
    head = remark[:_RETRACTS_WITHIN].lower()
    return bool(_RETRACTION.search(head) or _UNSOLVED.search(head) or _ANOTHER_CAUSE.search(head))
