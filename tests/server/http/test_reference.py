"""The API's reference: its examples run, and it explains what comes back."""

import json
import os
import subprocess

from tests.parts import clip, program, wav_bytes
from tests.server.http.api import TOKEN


def shell(api, command, folder):
    program("curl")
    settings = {"STREAMER_URL": f"http://{api.address}", "STREAMER_TOKEN": TOKEN, "no_proxy": "*"}
    return json.loads(subprocess.check_output(command, shell=True, cwd=folder, env=os.environ | settings))


def example(api, path):
    return api.get("/openapi.json").json["paths"][path]["post"]["x-codeSamples"][0]["source"]


def test_the_examples_run_and_every_field_of_a_result_is_explained(api, tmp_path):
    (tmp_path / "voice.wav").write_bytes(wav_bytes(clip("alice", "call")))
    result = shell(api, example(api, "/speakers/{name}/verify"), tmp_path)
    assert result["speaker"] == "alice"
    fields = api.get("/openapi.json").json["components"]["schemas"]["Judgment"]["properties"]
    assert [name for name in result if "description" not in fields[name]] == [], "add them to glossary.py"
    claim = example(api, "/calls/{id}/claim").replace("CALL_ID", result["call_id"])
    assert shell(api, claim, tmp_path)["code"] == "call_finished"


def test_a_file_that_curl_sent_as_text_is_told_the_right_option(api, tmp_path):
    whole, command = wav_bytes(clip("alice", "call")), example(api, "/speakers/{name}/verify")
    (tmp_path / "voice.wav").write_bytes(whole)
    assert "use --data-binary" in shell(api, command.replace("--data-binary", "-d"), tmp_path)["message"]
    (tmp_path / "voice.wav").write_bytes(whole[:30])
    assert "cut short" in shell(api, command, tmp_path)["message"]
