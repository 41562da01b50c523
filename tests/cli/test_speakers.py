import pytest

from streamer.store import open_store
from tests.store.people import save


@pytest.fixture(autouse=True)
def people(cli):
    with open_store() as store:
        for name in ("alice", "bob", "Zoë"):
            save(store, name, consent="form 7")
        store.attempts.begin("alice")


def names(cli, *options):
    return [speaker["name"] for speaker in cli("speakers", "list", "--json", *options).objects]


def test_listing_searching_and_deleting(cli, monkeypatch):
    monkeypatch.setattr("streamer.store.speakers.MAX_PAGE", 2)
    assert [line.split()[0] for line in cli("speakers", "list").out.splitlines()] == ["NAME", "alice", "bob", "Zoë"]
    assert names(cli, "--search", "zoe") == ["Zoë"]
    assert names(cli, "--offset", 1, "--limit", 1) == ["bob"]
    assert cli("speakers", "delete", "bob").out == "Erased bob.\n"
    cli("speakers", "show", "bob").assert_error("No speaker is named bob")


def test_show_counts_attempts_until_unlock(cli):
    assert "form 7" in cli("speakers", "show", "alice").out
    assert cli("speakers", "--json", "show", "alice").objects[0]["attempts"] == 1
    cli("speakers", "unlock", "alice")
    assert cli("speakers", "show", "alice", "--json").objects[0]["attempts"] == 0
    assert "unlock" in cli("speakers", "audit", "--limit", 1).out


def test_groups(cli):
    assert cli("speakers", "group", "fraud", "alice", "bob", "--watchlist").out == "fraud has 2 members.\n"
    cli("speakers", "ungroup", "fraud", "alice")
    assert cli("speakers", "groups", "--json").objects == [{"name": "fraud", "watchlist": True, "size": 1}]
    cli("speakers", "delete-group", "fraud")
    assert cli("speakers", "groups", "--json").objects == []


def test_export_and_import(cli, tmp_path, monkeypatch):
    file, other = tmp_path / "speakers.export", tmp_path / "other.db"
    cli("speakers", "export", file).assert_error("STREAMER_PASSPHRASE")
    monkeypatch.setenv("STREAMER_PASSPHRASE", "short")
    cli("speakers", "export", file).assert_error("at least 12")
    monkeypatch.setenv("STREAMER_PASSPHRASE", "a long enough passphrase")
    assert cli("speakers", "export", file).status == 0
    cli("speakers", "export", file).assert_error("exists")
    monkeypatch.delenv("STREAMER_PASSPHRASE")
    (tmp_path / "passphrase.txt").write_bytes(b"\xef\xbb\xbfa long enough passphrase\r\n")
    cli("speakers", "import", file, "--store", other, "--passphrase-file", tmp_path / "passphrase.txt")
    assert names(cli, "--store", other) == ["alice", "bob", "Zoë"]


def test_a_backup_still_opens_after_the_key_is_rotated(cli, tmp_path):
    assert cli("speakers", "backup", tmp_path / "copy.db").status == 0
    assert cli("speakers", "rotate-key").status == 0
    assert names(cli) == names(cli, "--store", tmp_path / "copy.db") == ["alice", "bob", "Zoë"]
    (tmp_path / "store" / "store.key").unlink()
    cli("speakers", "list").assert_error("store.key is missing")


def test_delete_says_erased_only_when_it_is(cli, monkeypatch):
    monkeypatch.setattr("streamer.store.sqlite.SCRUB_SECONDS", 0)
    with open_store() as store, store.database.transaction() as reading:
        reading.value("SELECT 1 FROM audit")
        assert cli("speakers", "delete", "bob").out == "Deleted bob, but the erasure is not finished.\n"
        cli("speakers", "scrub").assert_error("another program is reading")
    assert cli("speakers", "scrub").status == 0


def test_opting_out_and_searching_the_audit_log(cli):
    assert cli("speakers", "opt-out", "alice").out == "alice has opted out. Their voice is deleted.\n"
    cli("speakers", "show", "alice").assert_error("alice has opted out")
    (entry,) = cli("speakers", "audit", "--json", "--action", "opt_out", "--since", "2020-01-01").objects
    assert entry["name"] == "alice"
    cli("speakers", "delete", "bob", "--forget")
    assert "bob" not in cli("speakers", "audit").out
    cli("speakers", "audit", "--until", "yesterday").assert_error("not a date")
    cli("speakers", "opt-in", "alice")
    assert cli("speakers", "opt-outs", "--json").objects == []
