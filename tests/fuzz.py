"""Coverage-guided fuzzing: `pip install atheris`, then `python tests/fuzz.py -max_total_time=600`.

An input's first byte chooses the parser. libFuzzer takes the flags, and saves what fails.
"""

import random
import sys

import atheris

with atheris.instrument_imports(include=["backstory"]):
    import mangling

PARSERS = list(mangling.PARSERS)


def mutate(data, most, seed):
    rng = random.Random(seed)
    if not data or rng.random() < 0.05:
        number = rng.randrange(len(PARSERS))
        return bytes([number]) + rng.choice(mangling.PARSERS[PARSERS[number]])[: most - 1]
    rest = atheris.Mutate(data[1:], most - 1) if seed % 2 else mangling.mangled(data[1:], rng)
    return data[:1] + rest[: most - 1]


def attempt(data):
    if data:
        mangling.parse(PARSERS[data[0] % len(PARSERS)], data[1:])


if __name__ == "__main__":
    flags = [sys.argv[0], "-max_len=32768", "-timeout=10", *sys.argv[1:]]
    atheris.Setup(flags, attempt, custom_mutator=mutate)
    atheris.Fuzz()
