#!/usr/bin/env python3
"""Score `backstory search` and `backstory recall` on a labelled set: retrieval.py SET.json

A set is {"projects": [{"sessions": {id: {date, turns}}, "queries": [{q, gold}],
"off_topic": [text]}]}. The last line printed is the figures, as JSON percentages.
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from machine import Json, Machine

CONTENT_FREE = [
    "yes",
    "continue",
    "commit this",
    "fix tests",
    "go ahead",
    "run the tests",
    "looks good, thanks",
    "try again",
    "ok do it",
    "/clear",
]


def score(projects: list[Json]) -> dict[str, float]:
    marks: dict[str, list[float]] = defaultdict(list)
    for project in projects:
        with tempfile.TemporaryDirectory() as home:
            machine = Machine(Path(home))
            repo = machine.checkout("project")
            for session, chat in project["sessions"].items():
                machine.write_chat(repo, session, chat["date"], chat["turns"])
            machine.init_local(repo)
            machine.run(repo, "backstory", "import")
            machine.run(repo, "backstory", "index")
            texts = [query["q"] for query in project["queries"]]
            golds = [set(query["gold"]) for query in project["queries"]]

            answers = machine.ask_each(repo, texts, "search", "--by", "session", "--limit", "5")
            for gold, answer in zip(golds, answers, strict=True):
                found = [hit["session"] for hit in answer["hits"]][:5]
                marks["recall@5"].append(len(gold & set(found)) / len(gold))
                marks["hit@1"].append(bool(gold & set(found[:1])))

            if not project.get("off_topic"):
                continue
            for gold, answer in zip(golds, machine.ask_each(repo, texts, "recall"), strict=True):
                cited = [session for item in answer["items"] for session in item["sessions"]]
                sources = set(list(dict.fromkeys(cited))[:5])
                marks["spoke_on_topic"].append(bool(answer["items"]))
                marks["recalled_right_session"].append(bool(gold & sources))
            for name, prompts in (
                ("spoke_off_topic", project["off_topic"]),
                ("spoke_on_content_free", CONTENT_FREE),
            ):
                marks[name] += [bool(a["items"]) for a in machine.ask_each(repo, prompts, "recall")]
    return {name: round(100 * mean(values), 1) for name, values in marks.items()}


if __name__ == "__main__":
    print(json.dumps(score(json.loads(Path(sys.argv[1]).read_text())["projects"])))
