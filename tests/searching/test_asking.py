import pytest

QUESTION = "why is the backoff seven seconds?"


@pytest.fixture
def shop(alice):
    alice.chat("s1").prompt("Retries fail").answer(
        "The backoff is seven seconds, to miss the window."
    )
    alice.chat("s2").prompt("Tidy the footer").answer("The footer has three columns now.")
    alice.init()
    return alice


def use(person, llm, *flags, **options):
    person.run("setup", "--llm-url", llm.url, "--llm-model", "tiny", *flags, **options)


def test_with_no_model_it_quotes_and_says_when_it_has_nothing(shop, llm):
    keys = {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": llm.url, "ANTHROPIC_API_KEY": "k"}
    answer = shop.ask("ask", QUESTION, env=keys)
    (cited,) = answer["citations"]
    assert (answer["mode"], cited["actor"], cited["session"], llm.requests) == (
        "quoted",
        "alice",
        "s1",
        [],
    )
    assert "alice, 2026-03-02, answer in session s1" in shop.run("ask", QUESTION).stdout
    assert (
        "Nothing in this history" in shop.run("ask", "who owns the kubernetes cluster now?").stdout
    )
    assert {
        c["session"] for c in shop.ask("ask", "seven columns", "--session", "s2")["citations"]
    } == {"s2"}


@pytest.mark.parametrize(
    ("api", "path", "header"),
    [
        ("openai", "/v1/chat/completions", "Authorization"),
        ("anthropic", "/v1/messages", "x-api-key"),
    ],
)
def test_model_writes_from_the_evidence_alone(shop, llm, api, path, header):
    use(shop, llm, "--llm-api", api, "--llm-key", stdin="sesame\n")
    llm.reply = "Alice chose it to miss the window [1]."
    answer = shop.ask("ask", f"{QUESTION} DB_PASSWORD=hunter2abc", "--session", "s1")
    assert (answer["answer"], answer["citations"][0]["session"]) == (llm.reply, "s1")
    (request,) = llm.requests
    assert (request["path"], request["headers"][header].split()[-1]) == (path, "sesame")
    assert [word in request["body"] for word in ("window", "footer", "hunter2abc")] == [
        True,
        False,
        False,
    ]
    assert [(p.name, p.stat().st_mode & 0o777) for p in shop.holds("sesame")] == [
        ("keys.json", 0o600)
    ]


def test_key_stays_with_the_address_that_it_was_set_for(shop, llm):
    use(shop, llm, "--llm-key", stdin="sesame")
    shop.run("setup", "--llm-url", llm.url + "/other")
    shop.run("ask", QUESTION)
    assert "Authorization" not in llm.requests[0]["headers"]


@pytest.mark.parametrize(
    ("reply", "status"), [("No idea", 200), ("So [7].", 200), ("UNKNOWN", 200), ("x [1]", 500)]
)
def test_bad_answer_falls_back_to_quotes(shop, llm, reply, status):
    use(shop, llm)
    llm.reply, llm.status = reply, status
    answer = shop.ask("ask", QUESTION)
    assert (answer["mode"], answer["answer"], len(answer["notes"])) == ("quoted", None, 1)


def test_daily_cap(shop, llm):
    use(shop, llm, "--llm-daily-tokens", "2500")
    llm.reply = "Because [1]."
    assert [shop.ask("ask", QUESTION)["mode"] for _ in range(3)] == ["written", "written", "quoted"]
    assert (len(llm.requests), "1,000 of 2,500" in shop.run("setup").stdout) == (2, True)


def test_private_session_goes_to_no_model_on_another_machine(shop, llm):
    shop.run("private", "s1")
    # The scripted model stands in as the proxy, so the name is never looked up.
    shop.run("setup", "--llm-url", "http://model.invalid/v1", "--llm-model", "big")
    proxy = {"HTTP_PROXY": llm.url.removesuffix("/v1")}
    assert (shop.ask("ask", QUESTION, env=proxy)["mode"], llm.requests) == ("quoted", [])
    shop.run("ask", "how many columns has the footer?", env=proxy)
    assert len(llm.requests) == 1


def test_model_on_this_machine_is_never_reached_through_a_proxy(shop, llm):
    use(shop, llm)
    llm.reply = "To miss the window[1], as `waits[9]` does [30] times."
    # As a proxy, the same server would be asked for a whole URL.
    proxies = {"HTTP_PROXY": llm.url, "ALL_PROXY": llm.url.replace("http", "socks5")}
    assert shop.ask("ask", QUESTION, env=proxies)["answer"] == llm.reply
    assert [request["path"] for request in llm.requests] == ["/v1/chat/completions"]


@pytest.mark.parametrize("url", ["http://localhost:abc/v1", "http://[::1/v1", "localhost:80"])
def test_bad_address_is_refused(alice, url):
    done = alice.run("setup", "--llm-url", url, "--llm-model", "tiny", code=2)
    assert "an http(s) address" in done.stderr


def test_question_about_a_person_and_a_time(shop):
    chat = shop.chat("s3", start="2026-03-04T10:00:00").prompt("Paginate the invoice list")
    chat.prompt("thanks").prompt("commit it")
    shop.run("import")
    cited = shop.ask("ask", "what did alice change since February 2026?")["citations"]
    assert {c["text"] for c in cited} == {
        "Retries fail",
        "Tidy the footer",
        "Paginate the invoice list",
    }
    assert shop.ask("ask", "what did alice decide about kubernetes?")["mode"] == "none"
    assert shop.ask("ask", "what did dave change in March 2026?")["mode"] == "none"
    cited = shop.ask("ask", "what happened here?", "--session", "s2")["citations"]
    assert "The footer has three columns now." in [c["text"] for c in cited]
