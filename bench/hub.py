#!/usr/bin/env python3
"""Load two hubs with 50 clients on loopback, then kill a hub and PostgreSQL under them.

The events are made up, and so are the passages' vectors. Queries are embedded by the real model.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from hub_events import Prose
from hub_load import BATCH, Client, in_parallel, place_of, plain_inserts, replay, statements_of
from hub_process import HubProcess, wait_for
from machine import Machine
from postgres import Postgres

from backstory.hub import database, embedding
from backstory.hub.app import READERS, WRITERS

CLIENTS, ROUNDS, QUERIES = 50, 5, 50
LARGE, EARLY = "bench/large", "bench/early"
SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "8GB"}
_MADE_UP_VECTORS = """
    WITH pool AS MATERIALIZED (
        SELECT n, ARRAY(SELECT random() - 0.5 FROM generate_series(1, 384 + 0 * n))::halfvec AS it
        FROM generate_series(0, 4998) AS n),
    taken AS (DELETE FROM waiting RETURNING project, id)
    INSERT INTO vectors (project, id, embedding, signs)
    SELECT project, id, it, binary_quantize(it) FROM taken JOIN pool ON n = id % 4999
    ORDER BY project, id"""


def ingest(hub: HubProcess, clients: Sequence[Client], prose: Prose, events: int) -> None:
    """In turns with the plain inserts, so that both meet the table at every size."""
    each = max(1, round(events / (ROUNDS * CLIENTS * BATCH)))
    connections, plain_each = 2 * WRITERS, max(3, each * 2 // 5)
    answered = indexed = plain = 0.0
    for _ in range(ROUNDS):
        for client in clients:
            client.queue(prose, each)
        began = time.perf_counter()
        answered += in_parallel(Client.send, clients)
        hub.wait_until_indexed(seconds=3600)
        indexed += time.perf_counter() - began
        plain += plain_inserts(hub, prose, connections, plain_each)
    sent = ROUNDS * CLIENTS * each * BATCH
    plain_rate = ROUNDS * connections * plain_each * BATCH / plain
    print(f"Ingest of {sent:,} events, {BATCH} a request")
    print(f"  plain batched inserts (COPY)  {plain_rate:7,.0f} a second")
    for label, seconds in (("acknowledged", answered), ("with passages made", indexed)):
        print(f"  {label:28}  {sent / seconds:7,.0f} a second, {sent / seconds / plain_rate:.2f}x")


def embed(hubs: Sequence[HubProcess], client: Client) -> None:
    hubs[0].wait_until_indexed(seconds=3600)
    hubs[0].sql(_MADE_UP_VECTORS)
    hubs[0].sql("VACUUM ANALYZE vectors, waiting")
    for hub in hubs:
        with hub.client("probe", client.project) as probe:
            hub.wait_for_model(probe, client.project)


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def query(
    client: Client, texts: Sequence[str], pool: database.Pool, model: embedding.Model
) -> None:
    hub = client.hubs[0]
    place, through, alone = place_of(hub, client.project), [], []
    with pool.connection() as db:
        for text in texts:
            statements = statements_of(db, place, text, model)
            through.append(1000 * seconds_of(partial(client.query, text)))
            alone.append(1000 * seconds_of(partial(replay, db, statements)))
    [(size, total)] = hub.sql(
        "SELECT count(*) FILTER (WHERE project = %s), count(*) FROM records", place.number
    )
    print(
        f"  {size:9,} of {total:9,} events  {median(through):5.1f} ms "
        f"(95%: {quantiles(through, n=20)[-1]:5.1f}), SQL alone {median(alone):5.1f} ms, "
        f"{median(through) / median(alone):.2f}x"
    )


def query_together(
    clients: Sequence[Client], texts: Sequence[str], pool: database.Pool, model: embedding.Model
) -> None:
    with pool.connection() as db:
        places = [place_of(client.hubs[0], client.project) for client in clients]
        asked = [[statements_of(db, place, text, model) for text in texts] for place in places]

    def alone(queries: Sequence[Sequence[tuple[str, object]]]) -> None:
        for statements in queries:
            with pool.connection(timeout=300) as db:
                replay(db, statements)

    through = in_parallel(lambda client: [client.query(text) for text in texts], clients)
    plain, count = in_parallel(alone, asked), len(clients) * len(texts)
    print(
        f"  {len(clients)} clients at once  {count / through:.0f} a second, "
        f"SQL alone {count / plain:.0f}, {through / plain:.2f}x"
    )


def survive(clients: Sequence[Client], prose: Prose, name: str, outage: Callable[[], None]) -> bool:
    def acknowledged() -> list[str]:
        return [session for client in clients for session in client.acknowledged]

    before, failures = len(acknowledged()), sum(client.failures for client in clients)
    for client in clients:
        client.queue(prose, 2)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(in_parallel, Client.send, clients)
        wait_for(lambda: len(acknowledged()) >= before + CLIENTS // 2, 300)
        outage()
        sending.result()
    query = "SELECT owner, count(*) FROM records GROUP BY project, owner"
    held = dict(clients[0].hubs[0].sql(query))
    wrong = [held.get(f"s:{session}", 0) - BATCH for session in acknowledged()]
    lost, doubled = -sum(n for n in wrong if n < 0), sum(n for n in wrong if n > 0)
    failures = sum(client.failures for client in clients) - failures
    print(
        f"Killed {name}: {failures:,} requests failed and were sent again. Of "
        f"{len(wrong) * BATCH:,} acknowledged events, {lost} are lost and {doubled} doubled."
    )
    return bool(failures) and not lost and not doubled


def restart(server: Postgres | HubProcess) -> None:
    server.kill()
    server.start()


def measure(postgres: Postgres, hubs: Sequence[HubProcess], events: int) -> bool:
    prose, model = Prose(seed=1), embedding.load()
    texts = [prose.text(3 + n % 10) for n in range(QUERIES)]
    # A fifth of the clients share one project, and the rest work in pairs.
    projects = [LARGE if n < CLIENTS // 5 else f"bench/team-{n // 2}" for n in range(CLIENTS)]
    clients = [Client(hubs, project, n) for n, project in enumerate(projects)]
    early = Client(hubs, EARLY, CLIENTS)
    early.queue(prose, 25)
    early.send()
    with database.pool(postgres.url(), 2 * READERS) as pool:
        embed(hubs, early)
        print("Queries, before the load")
        query(early, texts, pool, model)
        ingest(hubs[0], clients, prose, events)
        embed(hubs, early)
        print("Queries")
        for client in (early, clients[-1], clients[0]):
            query(client, texts, pool, model)
        query_together(clients, texts[:4], pool, model)
    hubs[0].sql("CHECKPOINT")  # Or recovery would replay the whole load.
    outages = {"a hub": partial(restart, hubs[0]), "PostgreSQL": partial(restart, postgres)}
    survived = [survive(clients, prose, name, outage) for name, outage in outages.items()]
    return all(survived)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--model", type=Path, help="a folder; the default model is downloaded")
    given, began = parser.parse_args(), time.perf_counter()
    with tempfile.TemporaryDirectory() as home, Postgres(Path(home, "db"), **SETTINGS) as postgres:
        env = Machine(Path(home)).env
        if given.model:
            env["BACKSTORY_EMBEDDING_MODEL"] = str(given.model.resolve())
        os.environ.clear()
        os.environ.update(env)
        hubs = [HubProcess(postgres.url(), env, "--no-embedding") for _ in range(2)]
        with hubs[0], hubs[1]:
            survived = measure(postgres, hubs, given.events)
    print(f"The run took {time.perf_counter() - began:.0f} s on {os.cpu_count()} cores.")
    raise SystemExit(not survived)


if __name__ == "__main__":
    main()
