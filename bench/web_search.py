#!/usr/bin/env python3
"""Time keyword search over HTTP beside agentsview's, on the same generated transcripts.

Both servers search every repository, and give the best passage of ten sessions. They take turns,
and no query is asked twice. Both run in a scratch HOME, and can reach only loopback.
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path
from statistics import mean, median
from urllib.parse import quote

import make_corpus
import peer
import web
from speed import Backstory, hardware
from timing import leave_network


def queries(truth: dict, count: int) -> dict[str, list[str]]:
    """Words are drawn as often as the corpus uses them."""
    chance = random.Random(truth["seed"])
    sentences = make_corpus.Text(chance).sentences

    def runs(length: int, shape: str = "{}") -> list[str]:
        found: dict[str, None] = {}
        while len(found) < count:
            words = chance.choice(sentences)
            words = words[: len(words) // 2]  # The corpus joins halves of sentences.
            start = chance.randrange(len(words))
            run = words[start : start + length]
            if len(run) == length and all(map(str.isalpha, run)) and max(map(len, run)) > 3:
                found[shape.format(" ".join(run).lower())] = None
        return list(found)

    rare = [needle["word"] for needle in truth["needles"] if needle["kind"] == "prompt"]
    return {
        "A rare word": rare[:count],
        "One word": runs(1),
        "Two words": runs(2),
        "Five words": runs(5),
        "A quoted phrase": runs(3, '"{}"'),
    }


def measure(corpus: Path, agentsview: Path, count: int) -> None:
    truth = json.loads((corpus / "truth.json").read_text())
    ours, theirs = Backstory(corpus), peer.Agentsview(corpus / "home", agentsview)
    for tool in (ours, theirs):
        if not tool.state():
            tool.set_up()
            tool.import_all(changed=len(truth["sessions"]))
    asked = queries(truth, count)
    os.sync()  # Nobody pays for the pages that the imports left dirty.
    print("| Query | Queries | Median | agentsview | Ratio | Mean | agentsview | Ratio |")
    print("|---|" + "--:|" * 7)
    with theirs.serving(), web.serving(ours.machine, corpus / "home") as client:
        tools = [
            (client, "/api/v1/search?keyword=true&by=session&limit=10&q=", "hits"),
            (web.Client(peer.PORT), "/api/v1/search?limit=10&q=", "results"),
        ]
        for each, path, _ in tools:
            each.timed("GET", path + "warming")
        everything = []
        for kind, texts in asked.items():
            pairs = []
            for number, text in enumerate(texts):
                order = tools[::-1] if number % 2 else tools
                done = {key: each.timed("GET", path + quote(text)) for each, path, key in order}
                if done["results"][1]["results"] and not done["hits"][1]["hits"]:
                    raise SystemExit(f"Only agentsview found {text!r}")
                # A search that finds nothing does less work.
                if done["results"][1]["results"]:
                    pairs.append((done["hits"][0], done["results"][0]))
            show(kind, pairs)
            everything += pairs
        show("All", everything)
    print(f"\n{hardware()}. A ratio above 1 favours Backstory.")


def show(kind: str, pairs: list[tuple[float, float]]) -> None:
    sides = [[1000 * seconds for seconds in side] for side in zip(*pairs, strict=True)]
    cells = []
    for summary in (median, mean):
        ours, theirs = map(summary, sides)
        cells += f"{ours:.1f} ms", f"{theirs:.1f} ms", f"{theirs / ours:.2f}"
    print(f"| {kind} | {len(pairs)} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=float, default=500, help="the corpus's size")
    parser.add_argument("--seed", type=int, default=1, help="the corpus's random seed")
    parser.add_argument("--queries", type=int, default=60, help="of each kind")
    parser.add_argument("--agentsview", default="agentsview", metavar="PATH")
    parser.add_argument("--keep", type=Path, help="a folder to keep the corpus and indexes in")
    args = parser.parse_args()
    agentsview = peer.find(args.agentsview)
    leave_network()
    os.environ["BACKSTORY_EMBEDDING_MODEL"] = "off"
    with tempfile.TemporaryDirectory(prefix="backstory-bench-") as scratch:
        corpus = (args.keep or Path(scratch)).resolve()
        if not (corpus / "truth.json").exists():
            make_corpus.generate(corpus, args.mb, args.seed, 5)
        measure(corpus, agentsview, args.queries)


if __name__ == "__main__":
    main()
