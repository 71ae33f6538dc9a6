"""Telling a prompt that only steers an agent from one that says what the work is."""

import re

# Words that steer an agent, and are the same whatever the work is about.
_STEERING = frozenset(
    """a again agree ahead all alright also an and another any anything apply are as be before
    both branch build can carry change changes check cleanup code commit continue cool correct
    could create did do does done else error errors everything fail failed failing failure failures
    fine finish first fix fixed fixes for from go going good got great help hello hey hi how i idea
    if implement in is issue issues it its just keep last let lets lgtm like lint linter ll look
    looks main make me merge more much my need new next nice no nope not now of off ok okay on once
    one open option our pass perfect plan please pr proceed push re remaining rest resume retry
    revert review right run s same say seems should so sound sounds start step still stop sure t
    test tests thank thanks that the them then there these thing things think this those time to
    too try undo up us very wait want was we well what why with work working works would wrong yeah
    yep yes you your after since until
    been changed doing happen happened has have were who worked""".split()
)


def is_content_free(prompt: str) -> bool:
    """Whether it could be typed about any work at all, like "continue" or "fix the tests"."""
    text = prompt[:2000].strip().lower()
    if re.fullmatch(r"/[\w:-]+", text):
        return True
    return all(word[0] in _STEERING or word[0].isdigit() for word in re.finditer(r"\w+", text))
