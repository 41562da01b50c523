"""Opting out, expiry, and what the audit log keeps."""

import pytest

from tests.store.people import fails_with, names, save, sql


def actions(store, *name, **filters):
    return [entry.action for entry in store.audit.entries(*name, **filters)][::-1]


def test_opting_out_erases_the_voice_and_blocks_the_name_until_opting_in(store, other_worker):
    save(store, "alice")
    for name in ("alice", "alice", "never enrolled"):
        assert store.opt_outs.add(name, actor="test")
    assert sql(store, "SELECT * FROM recordings") == sql(store, "SELECT * FROM speaker_keys") == []
    for name in ("alice", "never enrolled"):
        for mode in ("new", "replace"):
            with fails_with("opted_out", "opt-in"):
                save(other_worker, name, mode=mode)
    store.opt_outs.remove("alice", actor="test")
    with fails_with("not_opted_out"):
        store.opt_outs.remove("alice", actor="test")
    save(other_worker, "alice")
    assert actions(store, "alice") == ["enroll", "opt_out", "opt_in", "enroll"]


def test_voices_expire_without_an_accept_but_not_from_a_watch_list(store):
    for name in ("accepted", "rejected"):
        save(store, name)
    save(store, "mallory", watchlists=["fraud"])
    sql(store, "UPDATE speakers SET used_at = used_at - 31 * 86400")
    save(store, "new")
    store.audit.record("verify", "accepted", actor="test", verdict="accept")
    store.audit.record("verify", "rejected", actor="test", verdict="reject")
    assert [store.speakers.expire(days, actor="test") for days in (32, 30)] == [0, 1]
    assert names(store) == ["accepted", "mallory", "new"]
    assert actions(store, "rejected")[-1] == "expire"
    with fails_with("bad_request"):
        store.speakers.expire(0, actor="test")


@pytest.mark.parametrize("how", ["at once", "later", "opting out"])
def test_a_forgotten_name_leaves_entries_that_still_count(store, how):
    save(store, "alice", consent="form of alice")
    save(store, "bob")
    store.audit.record("verify", "alice", actor="test", verdict="accept", call_id="alice-1")
    store.audit.record("verify", "bob", actor="test", call_id="b", watchlist_match="alice")
    if how == "later":
        store.speakers.delete("alice", actor="test")
    if how == "opting out":
        store.opt_outs.add("alice", forget=True, actor="test")
    else:
        store.speakers.delete("alice", forget=True, actor="test")
    # Calls that were open meanwhile.
    store.audit.record("verify", "alice", actor="test", had_voice=True, call_id="alice-2")
    store.audit.record("verify", "bob", actor="test", had_voice=True, watchlist_match="alice")
    assert "alice" not in repr(sql(store, "SELECT * FROM audit"))
    verified = store.audit.entries(action="verify")[::-1]
    assert [entry.name for entry in verified] == [None, "bob", None, "bob"]
    assert verified[0].details == {"verdict": "accept", "name_forgotten": True}
    assert verified[1].details == {"call_id": "b", "watchlist_match_forgotten": True}
    with fails_with("unknown_speaker"):
        store.speakers.delete("nobody", forget=True, actor="test")


def test_the_log_is_searched_by_either_name_call_action_and_date(store):
    save(store, "mallory")
    store.audit.record("watchlist_hit", "alice", actor="test", call_id="c1", watchlist_match="mallory")
    store.audit.record("verify", "alice", actor="test", call_id="c2")
    sql(store, "UPDATE audit SET at = 1000000000.5 WHERE action = 'verify'")  # 2001-09-09T01:46:40Z
    assert actions(store, "mallory") == ["enroll", "watchlist_hit"]
    assert actions(store, call_id="c1") == actions(store, "alice", action="watchlist_hit") == ["watchlist_hit"]
    for moment in ("2001-09-09", "2001-09-09T01:46:40Z", "2001-09-09 03:46:40+02:00"):
        assert actions(store, since=moment, until=moment) == ["verify"]
    assert actions(store, until="2001-09-08") == []
    assert actions(store, "alice", since="2001-09-10") == ["watchlist_hit"]
    with fails_with("bad_request", "2026-03-31"):
        store.audit.entries(since="9/9/2001")


def test_claims_on_a_name_without_a_voice_count_until_it_has_one(store):
    store.attempts.begin("alice", limit=1, enrolled=False)
    store.attempts.begin("alcie", limit=1, window=-1, enrolled=False)
    with fails_with("locked"):
        store.attempts.begin("alice", limit=1, enrolled=False)
    store.attempts.prune()
    assert sql(store, "SELECT name FROM attempts") == [("alice",)]
    save(store, "alice")
    assert store.attempts.count("alice") == 0


def test_a_setting_is_there_for_every_worker(store, other_worker):
    assert other_worker.settings.get("model") is None
    for value in ("one", "two"):
        store.settings.set("model", value, actor="test")
        assert other_worker.settings.get("model") == value
