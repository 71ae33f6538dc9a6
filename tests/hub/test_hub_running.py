"""Running hubs: the commands, migrations, outages, TLS and the queue for vectors."""

import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest
from hub_items import RUN, SHOP, event, forget, found, ingest, note, plain, post, texts
from hub_process import wait_for
from hub_support import Hub, hub_env
from postgres import Postgres

from backstory.hub import database
from backstory.model.errors import NewerFormat
from backstory.model.mubit import mubit_wire as wire

pytest_plugins = ["hub_support"]
real = pytest.mark.real


def test_without_its_libraries_the_hub_has_help_and_says_what_to_install(alice):
    def run(*arguments):
        hidden = "import sys; sys.modules['psycopg'] = None; from backstory.launch import main"
        command = [sys.executable, "-c", f"{hidden}; main()", "hub", *arguments]
        return subprocess.run(command, env=alice.env, capture_output=True, text=True)

    assert "--port" in run("serve", "--help").stdout
    assert "pip install '.[hub]'" in run("serve").stderr


@pytest.mark.parametrize("url", ["", "hunter2", "postgresql://hub:hunter2@/hub?host=/no/such"])
def test_a_bad_address_is_named_without_its_password(alice, url):
    done = alice.run("hub", "token", "list", code=1, env={database.VARIABLE: url})
    assert database.VARIABLE in done.stderr
    assert "hunter2" not in done.stderr


@real
def test_tokens_are_added_listed_and_revoked(hub, alice):
    def whoami(token):
        headers = {"authorization": f"Bearer {token['token']}"}
        return httpx.get(hub.url + wire.WHOAMI, headers=headers, trust_env=False)

    alice.env[database.VARIABLE] = hub.database_url
    add = ["hub", "token", "add", "bob", "--project", SHOP]
    first, second = alice.ask(*add, "--project", "acme/api"), alice.ask(*add, "--read-only")
    assert whoami(first).json()["projects"] == ["acme/api", SHOP]
    assert whoami(second).json()["access"] == "read"
    assert "colon" in alice.run(*add, "--project", f"{SHOP}:s1", code=2).stderr
    alice.run("hub", "token", "revoke", first["id"])
    assert (whoami(first).status_code, whoami(second).status_code) == (401, 200)
    alice.run("hub", "token", "revoke", "bob")
    assert whoami(second).status_code == 401
    listed = alice.run("hub", "token", "list").stdout
    assert listed.count("revoked") == 2
    assert first["token"] not in listed


@real
def test_migrations_run_once_however_many_start_together(postgres):
    def migrate(steps):
        with psycopg.connect(url, autocommit=True) as db:
            database.migrate(db, steps)
            return database.one(db, "SELECT count(*), to_regclass('later')::text FROM migrations")

    url, steps = postgres.new_database(), database.migrations()
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(migrate, [steps] * 6)) == {(len(steps), None)}
    with pytest.raises(psycopg.DataError):
        migrate([*steps, "CREATE TABLE later ()", "SELECT 1 / 0"])
    assert migrate(steps) == (len(steps), None)
    assert migrate([*steps, "CREATE TABLE later ()"]) == (len(steps) + 1, "later")
    with pytest.raises(NewerFormat):
        migrate(steps)


@real
def test_what_was_acknowledged_outlives_the_hub_the_database_and_a_restore(tmp_path):
    # The hub must overrule this setting, which would let a reply come before the write.
    careless = Postgres(tmp_path / "db", synchronous_commit="off", wal_writer_delay="10s")
    with careless, Hub(careless.url(), hub_env(tmp_path)) as hub:
        ann = hub.client("alice", SHOP)
        ingest(ann, plain("1", "first"))
        hub.kill()
        hub.start()
        ingest(ann, plain("2", "second"))
        careless.kill()
        refused = ann.post(wire.INGEST, json={"run_id": RUN, "items": [plain("3", "third")]})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        careless.start()
        hub.wait_until_healthy()
        assert texts(ann) == ["first", "second"]

        dump = subprocess.check_output([careless.bin / "pg_dump", "-Fc", careless.url()])
        restore = [careless.bin / "pg_restore", "-d", copy := careless.new_database()]
        subprocess.run(restore, input=dump, check=True)
        with Hub(copy, hub_env(tmp_path)) as restored:
            ann.base_url = restored.url
            assert found(ann, "second") == ["second"]


@real
def test_it_serves_https_and_limits_each_tokens_rate(postgres, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True)
    options = "--rate", "2", "--tls-cert", certificate, "--tls-key", key
    trusting = httpx.Client(verify=ssl.create_default_context(cafile=certificate), trust_env=False)
    with Hub(postgres.new_database(), hub_env(tmp_path), *options) as hub:
        assert hub.url.startswith("https://127.0.0.1:")
        first, second = ({"authorization": f"Bearer {hub.token(it, SHOP)}"} for it in "ab")
        asking = (first, first, first, second)
        replies = [trusting.get(hub.url + wire.WHOAMI, headers=it) for it in asking]
        trusting.close()
        hub.process.terminate()
        hub.process.wait(30)
    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert hub.process.returncode == 0
    assert 0 < int(replies[2].headers["retry-after"]) <= 30


@real
def test_any_hub_embeds_what_another_queued(postgres, tmp_path, model_cache):
    url, folder = postgres.new_database(), next(model_cache.glob("*/snapshots/*"))
    env = hub_env(tmp_path) | {"BACKSTORY_EMBEDDING_MODEL": str(folder)}
    question = "how do users sign in?"
    with Hub(url, env, "--no-embedding") as hub:
        ann = hub.client("alice", SHOP)
        ingest(ann, event("Login now goes through OAuth."), note("Invoices round to cents."))
        hub.wait_until_indexed()
        assert post(ann, wire.QUERY, run_id=RUN, query="oauth")["degraded"]
        assert (len(found(ann, "oauth")), found(ann, question)) == (1, [])

        with Hub(url, env):
            hub.wait_until_indexed(embedded=True)
        hub.wait_for_model(ann, SHOP)
        assert found(ann, question) == ["Login now goes through OAuth."]
        assert found(ann, question, run=f"{RUN}:s2") == []

        ingest(ann, event("x" * 690, at=-1))
        hub.wait_until_indexed()
        assert hub.sql("SELECT (SELECT count(*) FROM vectors), count(*) FROM waiting") == [(2, 1)]
        forget(ann, sessions=["s1"])
        assert hub.sql("SELECT (SELECT count(*) FROM vectors), count(*) FROM waiting") == [(1, 0)]

        hub.sql("UPDATE model SET identity = 'another'")
        assert post(ann, wire.QUERY, run_id=RUN, query="cents")["routing_summary"] == "keyword"
        with Hub(url, env, "--no-embedding"):
            wait_for(lambda: hub.sql("SELECT 1 FROM waiting"))
        assert hub.sql("SELECT 1 FROM vectors") == []
        assert found(ann, "cents") == ["Invoices round to cents."]
