import pytest

from streamer.datasets.batches import read_batch
from streamer.datasets.manifests import read_manifest
from streamer.datasets.tables import TableError

CLEAN = "path,speaker,start\na.wav,José,1.5\nsub/b.wav,Bob,\n"


@pytest.fixture
def write(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a.wav", "sub/b.wav"):
        (tmp_path / name).touch()

    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1.5", "1,500"),
        CLEAN.replace("1.5", "15E-01"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("sub/", "path,speaker,start\nsub\\"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=,\nCallers; January\n\n" + CLEAN,
        '"Speaker"," PATH ",Notes,Start\n"José","a.wav","one, ""two""\nthree",1.5\nBob,sub/b.wav',
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(write, tmp_path, text):
    assert [(entry.path, entry.speaker, entry.start) for entry in read_manifest(write(text))] == [
        (tmp_path / "a.wav", "José", 1.5),
        (tmp_path / "sub/b.wav", "Bob", 0),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named path or speaker"),
        ("path,name\na.wav,Bob", "no column named speaker"),
        ("path,speaker\n", "no rows"),
        ("path,speaker,Speaker\na.wav,a,b", "line 1: two columns are named speaker"),
        ("path,speaker\n\na.wav,", "line 3: the speaker is empty"),
        ("path,speaker\na.wav,Smith, Bob", "line 2: there are more cells"),
        ('path,speaker\na.wav,"Ann\na.wav,Bob', "line 2: a quote is not closed"),
        ("path,speaker\nc.wav,Bob", "line 2: there is no file .*c.wav"),
        ("path,speaker\na\0.wav,Bob", "line 2"),
        ("path,speaker,start\na.wav,Bob,nan", "line 2: start 'nan' is not a number"),
        ("path,speaker\na.wav,J Doe\na.wav,j\xa0doe", "line 3: is j doe the J Doe of line 2"),
        ("path\tspeaker\tend\na.wav\tBob\t1,250", "decimal or a thousands comma"),
        ("path,speaker,start,end\na.wav,Bob,3,2", "not after start"),
        ("path,speaker,channel\na.wav,Bob,0", "counted from 1"),
    ],
)
def test_a_faulty_manifest_gets_a_message_that_names_the_cause(write, text, message):
    with pytest.raises(TableError, match=message):
        read_manifest(write(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_way_out(write, encoding):
    with pytest.raises(TableError, match="CSV UTF-8"):
        read_manifest(write(CLEAN, encoding))


def test_a_folder_names_speakers_by_file_or_subfolder(tmp_path):
    for name in ("Ann.WAV", "._Ann.WAV", "notes.txt", "J. Doe/1.mp3", "J. Doe/may/2.m4a", ".trash/old.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {person.name: [excerpt.path.name for excerpt in person.excerpts] for person in read_batch(tmp_path)}
    assert found == {"Ann": ["Ann.WAV"], "J. Doe": ["1.mp3", "2.m4a"]}
