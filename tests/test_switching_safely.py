"""What other tools' files must never bring back, double or send."""

from copies import coding_log, specstory
from test_switching import ALPHA, BETA, summary


def test_a_log_in_two_folders_is_read_once(alice):
    coding_log(alice.repo / ".coding", "alice", ALPHA, BETA)
    coding_log(alice.repo / ".specstory", "alice", ALPHA)
    alice.init()
    assert summary(alice) == [("alpha plan", "alice", 2)]


def test_specstorys_dialect_is_read_under_a_logs_name(alice):
    path = specstory(alice.repo, "s1", ALPHA)
    path.rename(path.with_name("2026-03-02_1000-1100_cb5f6c.md"))
    alice.init()
    assert summary(alice) == [("alpha plan", "alice", 1)]
