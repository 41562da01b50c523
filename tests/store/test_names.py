"""Names as people type them: in a search, and for a group."""

import pytest

from streamer.store import open_store
from streamer.store.archive import export_speakers, import_speakers
from streamer.store.schema import MIGRATIONS
from tests.store.people import fails_with, save, sql

NAMES = ["Łukasz", "Søren  Ærø", "Seán O\N{RIGHT SINGLE QUOTATION MARK}Brien", "D'Arcy", "李雷", "Li"]


def found(store, search):
    return [speaker.name for speaker in store.speakers.page(search=search).speakers]


def test_a_name_is_found_as_a_plain_keyboard_types_it(store):
    for name in NAMES:
        save(store, name)
    searches = ["lukasz ", "soren aero", " o'brien", "d\N{RIGHT SINGLE QUOTATION MARK}arcy", "李", "li"]
    assert [found(store, search) for search in searches] == [[name] for name in NAMES]


def test_an_upgrade_folds_the_stored_names_again(store, location, monkeypatch):
    save(store, "Łukasz", groups=["fraud"])
    sql(store, "UPDATE speakers SET folded = 'łukasz'")
    sql(store, "UPDATE speaker_groups SET folded = ''")
    monkeypatch.setattr("streamer.store.schema.MIGRATIONS", [*MIGRATIONS, "SELECT 1"])
    with open_store(location) as upgraded:
        assert found(upgraded, "lukasz") == ["Łukasz"]
        with fails_with("similar_group"):
            upgraded.groups.add("FRAUD", [], actor="test")


@pytest.mark.parametrize(("first", "second"), [("fraud", "Fraud"), ("Équipe", "équipe")])
def test_a_group_is_not_split_by_letter_case(store, first, second):
    save(store, "alice", groups=[first])
    with fails_with("similar_group", f"named {first} already"):
        store.groups.add(second, ["alice"], actor="test")
    with fails_with("similar_group"):
        save(store, "bob", watchlists=[second])
    assert [group.name for group in store.groups.all()] == [first]
    assert found(store, "bob") == []


def test_groups_that_an_older_release_split_are_imported_whole(store, tmp_path):
    store.groups.add("fraud", [], actor="test")
    sql(store, "INSERT INTO speaker_groups VALUES ('Fraud', 1, 'fraud')")
    save(store, "alice", groups=["fraud", "Fraud"])
    file, options = tmp_path / "speakers.export", {"actor": "test", "progress": lambda *_: None}
    export_speakers(store, file, "a long enough passphrase", **options)
    with open_store(tmp_path / "other.db") as other:
        import_speakers(other, file, "a long enough passphrase", **options)
        assert other.groups.all() == store.groups.all()
