"""The console in a real Chromium, whose microphone is a WAV file."""

import re
import signal
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from wyoming.asr import Transcript

from streamer.demo import clip_path
from streamer.store import Draft, open_store
from tests.parts import CLIP_RATE, clip, program, wav_bytes
from tests.server.home import Home
from tests.server.http.api import GATEWAY_TOKEN, SECRETS, TOKEN, Api, finish, speak, speaker_path, start
from tests.server.rig import new_id, pcm, wait_until

MARKUP = '<img src=x onerror="alert(1)">'
PHONE = {"width": 360, "height": 700}
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    """Chromium reads this file again whenever a page opens the microphone."""
    return tmp_path_factory.mktemp("microphone") / "input.wav"


@pytest.fixture(scope="module")
def browser(microphone):
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=fake)


@pytest.fixture
def visit(browser):
    """Opens a view, signed in by the link. It must throw no error, break no policy, and load nothing from elsewhere."""
    context, faults = browser.new_context(permissions=["microphone"], has_touch=True), []

    def visit(api, view="Try it"):
        page, home = context.new_page(), f"http://{api.address}/"
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(f"{home}#token={TOKEN}")
        page.get_by_role("link", name=view).click()
        expect(page).to_have_title(f"{view} · streamer")
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture
def add_speakers(api):
    """Speakers who are only listed need no voice. Their groups are removed afterwards."""

    def add(*names, groups=()):
        with open_store(api.store) as store:
            for name in names:
                store.speakers.save(Draft(name, bytes(16000), groups=groups), actor="test")

    before = [group["name"] for group in api.get("/groups").json["groups"]]
    yield add
    with open_store(api.store) as store:
        for group in store.groups.all():
            if group.name not in before:
                store.groups.delete(group.name, actor="test")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def at(path):
    return lambda url: urlsplit(url).path == path


def hold_back(page, path):
    """The requests for this path, which wait until the test lets them go on."""
    held = []
    page.route(at(path), lambda route: held.append(route))
    return held


def wait_in(page, condition):
    wait_until(lambda: page.wait_for_timeout(10) or condition())


def double_tap(page, first, second=None):
    """The second tap comes as soon as its target shows, whether or not that is ready for it."""
    first.tap()
    (second or first).tap(force=True)


def choose_file(page, name, content):
    with page.expect_file_chooser() as chooser:
        button(page, "Choose a file").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def talk(page, microphone, name, samples):
    microphone.write_bytes(wav_bytes(samples))
    page.get_by_label("Claim to be").fill(name)
    button(page, "Talk").click()


def fits(page):
    return page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")


# Enrolling and verifying


def test_a_voice_is_enrolled_accepted_and_refused_as_someone_else(visit, api, microphone):
    page = visit(api)
    microphone.write_bytes(wav_bytes(clip("alice", "enroll")))
    page.get_by_label("Name", exact=True).fill("synthetic")
    page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", re.compile(r"^[1-4]\d$"))
    page.keyboard.press("Enter")
    expect(page.locator("#enroll-note")).to_contain_text("nothing is stored")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "0")
    assert api.get("/speakers/synthetic").status == 404
    page.keyboard.press("Enter")
    expect(page.locator("#enroll-note")).to_contain_text("synthetic is enrolled")
    assert api.get("/speakers/synthetic").json["speech_seconds"] > 5

    microphone.write_bytes(wav_bytes(clip("alice", "call")))
    page.keyboard.press("Enter")
    expect(page.locator("#verify-verdict")).to_have_text("Accepted")
    page.keyboard.press("Enter")
    expect(button(page, "Talk")).to_be_visible()
    expect(page.locator("#verify-verdict")).to_have_text("Accepted")
    accept_above = api.get("/calls?search=synthetic").json["calls"][0]["boundaries"][1]
    expect(page.get_by_role("img", name=f"accepts above {accept_above:+.1f}")).to_be_visible()

    page.get_by_label("Claim to be").fill("bob")
    expect(page.locator("main")).not_to_contain_text("Accepted")
    button(page, "Talk").click()
    expect(page.locator("#verify-verdict")).to_have_text("Rejected")
    expect(page.locator("#verify-note")).to_contain_text("Confirm the caller's identity another way.")
    button(page, "Sign out").click()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Claim to be")).to_be_empty()
    expect(page.locator("#verify-verdict")).to_be_empty()


def test_silent_tries_warn_of_the_lock_and_can_lift_it(visit, api, microphone):
    page = visit(api)
    for warning in ("After 2 more tries", "After 1 more try", "alice is locked until"):
        talk(page, microphone, "alice", np.zeros(CLIP_RATE))
        expect(page.get_by_text("Listening. Say anything.")).to_be_visible()
        button(page, "Stop").click()
        expect(page.locator("#verify-lock")).to_contain_text(warning)
    listing = visit(api, "Speakers")
    expect(listing.get_by_role("row").filter(has_text="Locked")).to_contain_text("alice")
    button(page, "Talk").click()
    expect(page.locator("#verify-note")).to_contain_text("The name is locked")
    expect(page.locator("main")).not_to_contain_text(re.compile(r"streamer speakers|\dT\d"))
    button(page, "Unlock").click()
    wait_in(page, lambda: not api.get("/speakers/alice").json["locked"])


def test_a_file_is_enrolled_and_a_weak_voice_is_replaced(visit, api):
    page, speech = visit(api, "Speakers"), clip("carol", "enroll")
    button(page, "Enroll a speaker").click()
    page.get_by_label("Name", exact=True).fill("synthetic ")
    page.get_by_label("Consent reference").fill("form 7")
    note = page.locator("#enroll-note")
    choose_file(page, "notes.txt", b"no audio\n")
    expect(note).to_contain_text("notes.txt is not an audio file")
    choose_file(page, "long.wav", bytes(3_000_000))
    expect(note).to_contain_text("The file is too large")
    choose_file(page, "short.wav", wav_bytes(speech[: 5 * CLIP_RATE]))
    expect(note).to_contain_text("synthetic is enrolled. There is little speech")
    assert int(page.get_by_role("progressbar").get_attribute("aria-valuenow")) < 80

    choose_file(page, "call.wav", wav_bytes(np.column_stack([speech, np.resize(clip("bob", "enroll"), len(speech))])))
    button(page, "Replace it").click()
    page.get_by_role("dialog", name="Replace the voice of synthetic?").get_by_role("button", name="Replace").click()
    button(page, "Left").click()
    expect(note).to_contain_text("also matches carol")
    stored = api.get("/speakers/synthetic").json
    assert stored["speech_seconds"] == pytest.approx(api.get("/speakers/carol").json["speech_seconds"], abs=0.5)
    assert stored["consent"] == "form 7"
    expect(page.locator("#speaker-rows")).to_contain_text("synthetic")


# Calls


def test_a_live_call_is_listed_and_opens_by_keyboard(visit, api):
    page = visit(api, "Live calls")
    with api.socket() as socket:
        start(socket, claim="bob", call_id="<b>watched")
        speak(socket, pcm("bob"))
        row = page.get_by_role("row").filter(has_text="<b>watched")
        expect(row).to_contain_text("Accepted")
        expect(row.locator("polyline")).to_be_visible()
        row.get_by_role("button", name="bob").press("Enter")
        details = page.get_by_role("dialog", name="bob")
        expect(details.get_by_role("img", name=re.compile(r"Jensen difference 0\.\d+; threshold"))).to_be_visible()
        state = api.get("/calls/%3Cb%3Ewatched").json
        expect(details.locator("rect.bar")).to_have_count(len(state["cluster_posteriors"]))
        expect(details.locator("#call-score")).to_contain_text(
            f"Accept at {int(state['reached_at']['accept'] + 0.05)}."
        )
        expect(page.get_by_text("New calls wait")).to_be_visible()
    expect(details).to_contain_text("The call was cut off")
    page.keyboard.press("Escape")
    expect(row.get_by_role("button", name="bob")).to_be_focused()


def test_calls_are_found_by_a_hit_even_after_a_reload(visit, api):
    tag = new_id()
    for voice in ("carol", "bob"):
        with api.socket() as socket:
            start(socket, claim="bob", watchlist="fraudsters", call_id=f"{tag}-{voice}")
            speak(socket, pcm(voice))
            finish(socket)
    page = visit(api, "Live calls")
    page.get_by_label("Search").fill(tag)
    page.get_by_label("Reason").select_option("On the watch list")
    page.reload()
    expect(page.locator("#call-rows tr")).to_have_text([re.compile(f"{tag}-carol.*On the watch list as carol")])


# Speakers and groups


def test_speakers_are_searched_grouped_and_deleted_on_a_phone(visit, api, add_speakers):
    api.post(f"{speaker_path(MARKUP)}?lookalikes=false", clip_path("carol", "enroll").read_bytes())
    page = visit(api, "Speakers")
    page.set_viewport_size(PHONE)
    page.get_by_placeholder("Part of a name").fill("IMG ")
    expect(page.locator("#speaker-rows tr")).to_have_count(1)
    button(page, MARKUP).click()
    for group, answer in (("a/b", "a/b ×"), ("A/B", "There is a group named a/b already")):  # noqa: RUF001
        page.get_by_label("Add to a group").fill(group)
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text(answer)
    assert api.get(speaker_path(MARKUP)).json["groups"] == ["a/b"]
    assert page.locator("main img, dialog img").count() == 0
    page.keyboard.press("Escape")
    assert fits(page)
    button(page, f"Delete {MARKUP}").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No speaker matches.")).to_be_visible()
    assert api.get(speaker_path(MARKUP)).status == 404


def test_a_double_tap_neither_confirms_nor_removes_twice(visit, api, add_speakers):
    add_speakers("dave", groups=["one", "two"])
    page, changes = visit(api, "Speakers"), []
    page.set_viewport_size(PHONE)
    page.on("request", lambda request: request.method == "DELETE" and changes.append(urlsplit(request.url).path))
    page.clock.install(time=0)
    page.clock.pause_at(60)
    double_tap(page, button(page, "Delete dave"), button(page, "Delete"))
    button(page, "Cancel").tap()
    double_tap(page, button(page, "dave"), button(page, "Remove from two"))
    page.clock.run_for(1000)
    button(page, "Remove from one").tap()
    expect(button(page, "Remove from one")).to_have_count(0)
    button(page, "Remove from two").tap(force=True)
    button(page, "Close").tap()
    assert changes == ["/groups/one/members/dave"]
    assert api.get("/speakers/dave").json["groups"] == ["two"]


def test_long_names_show_whole_and_a_reload_keeps_the_page(visit, api, add_speakers):
    names = [f"{'Łong' * 25}-{number:02}" for number in range(27)]
    add_speakers(*names)
    page = visit(api, "Speakers")
    page.set_viewport_size(PHONE)
    page.get_by_label("Search").fill("longlong")
    expect(page.locator("#speaker-pager")).to_contain_text("of 27")
    button(page, "Next").click()
    page.reload()
    expect(page.locator("#speaker-rows .link")).to_have_text(names[25:])
    assert button(page, names[26]).evaluate("name => name.scrollWidth <= name.clientWidth") and fits(page)


def test_a_household_enrolls_and_assigns_commands(visit, rig):
    home = Home(rig, "[household]\nkeep_unnamed_seconds = 600")
    home.api.ask("DELETE", "/groups/household/members/alice")
    home.recognizer.script = lambda event: [Transcript(MARKUP).event()] if event.type == "audio-stop" else []
    page = visit(home.api, "Household")
    page.set_viewport_size(PHONE)
    home.say(pcm("alice", "call", 16000))
    page.get_by_label(MARKUP).check()
    page.get_by_role("combobox", name="Member").fill("alice")
    assert fits(page)
    button(page, "Assign").click()
    expect(page.get_by_text("alice now has")).to_be_visible()
    expect(page.locator("#unnamed-rows tr")).to_have_count(0)

    page.get_by_role("textbox", name="Name").fill("bob")
    button(page, "Listen").click()
    button(page, "Add to it").click()
    button(page, "Cancel").click()
    expect(page.get_by_text("nothing is stored")).to_be_visible()
    page.get_by_role("textbox", name="Name").fill(MARKUP)
    button(page, "Listen").click()
    expect(page.get_by_text(f"Listening for {MARKUP}")).to_be_visible()
    home.say(pcm("carol", "enroll", 16000)[:48000])
    expect(page.get_by_text("from 1 command")).to_be_visible()
    home.say(pcm("carol", "enroll", 16000))
    expect(page.get_by_text(f"{MARKUP} is enrolled.")).to_be_visible()
    assert page.locator("main img").count() == 0


def test_watch_lists_are_made_and_groups_deleted(visit, api, add_speakers):
    add_speakers("dave", groups=["staff"])
    page = visit(api, "Groups")
    page.get_by_label("New group").fill("barred")
    page.get_by_label("Kind").select_option("Watch list")
    button(page, "Make").click()
    button(page, "Make staff a watch list").click()
    button(page, "Make a watch list").click()
    expect(page.get_by_text("staff is a watch list.")).to_be_visible()
    assert api.get("/speakers/dave").json["watchlists"] == ["staff"]
    button(page, "Delete staff").click()
    button(page, "Delete").click()
    expect(page.get_by_text("The group staff is deleted.")).to_be_visible()
    groups = {group["name"]: group["watchlist"] for group in api.get("/groups").json["groups"]}
    assert groups["barred"] and "staff" not in groups


def test_a_recording_is_removed_and_the_speaker_opts_out_and_in_as_the_log_shows(visit, api):
    name = MARKUP + new_id()
    for purpose, mode in (("enroll", "new"), ("call", "add")):
        api.post(f"{speaker_path(name)}?lookalikes=false&mode={mode}", clip_path("bob", purpose).read_bytes())
    page = visit(api, "Speakers")
    page.set_viewport_size(PHONE)
    button(page, name).click()
    button(page, "Remove recording 2").click()
    button(page, "Remove").click()
    expect(page.locator("#speaker-recordings tr")).to_have_text([re.compile("^1.*Enrollment$")])

    page.get_by_role("link", name="Opt them out").click()
    button(page, "Opt out").click()
    expect(page.get_by_role("dialog")).to_contain_text("voiceprints are erased")
    button(page.get_by_role("dialog"), "Opt out").click()
    expect(button(page, f"Opt in {name}")).to_be_visible()
    assert api.get(speaker_path(name)).error == (410, "opted_out") and fits(page)
    page.get_by_label("Name", exact=True).fill("Alice")
    button(page, "Opt out").click()
    expect(page.get_by_role("dialog")).to_contain_text("no voice is erased")
    button(page, "Cancel").click()
    button(page, f"Opt in {name}").click()
    button(page, "Opt in").click()
    expect(page.get_by_text("can be enrolled again.")).to_be_visible()

    page.get_by_role("link", name="Audit log").click()
    page.get_by_label("Name", exact=True).fill(f"{name} ")
    actions = ["Opted in", "Opted out", "Recording removed", "Recording added", "Enrolled"]
    expect(page.locator("#audit-rows strong")).to_have_text(actions)
    assert page.locator("main img").count() == 0 and fits(page)
    page.get_by_label("Action").select_option("Opted out")
    page.reload()
    expect(page.locator("#audit-rows strong")).to_have_text(["Opted out"])


def test_a_replay_is_explained_and_the_audit_log_is_paged_in_local_days(visit, rig):
    api, call_id = Api(rig, allow_replays=False), new_id()
    for purpose in ("enroll", "call"):
        api.post("/speakers/bob/verify", clip_path("bob", purpose).read_bytes())
    with open_store(api.store) as store:
        for number in range(27):
            store.audit.record("verify", f"caller {number}", actor="test", call_id=call_id, error="locked")
        with store.database.transaction("write") as transaction:
            transaction.run("UPDATE audit SET at = ? WHERE name = 'caller 0'", 1772407800)  # 1 March 2026, 23:30 UTC
    page = visit(api, "Live calls")
    page.get_by_label("Reason").select_option("A recording was played")
    expect(page.locator("#call-rows tr")).to_have_count(1)
    page.locator("#call-rows tr").click()
    expect(page.locator("#call-note")).to_contain_text(re.compile("repeats the speech that was enrolled.*fraud"))
    expect(page.locator("#call-note")).not_to_contain_text(re.compile(r"allow.replays|\dT\d"))
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Audit log").click()
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    rows = page.locator("#audit-rows tr")
    page.get_by_role("link", name=call_id).first.click()
    expect(page.get_by_label("Call id")).to_have_value(call_id)
    expect(rows).to_have_count(25)
    button(page, "Older").click()
    page.reload()
    expect(rows).to_contain_text(["caller 1", "caller 0"])
    expect(button(page, "Older")).to_be_disabled()
    page.get_by_label("To", exact=True).fill("2026-03-01")
    expect(page.get_by_text("No entry matches.")).to_be_visible()
    for end in ("From", "To"):
        page.get_by_label(end, exact=True).fill("2026-03-02")
    expect(rows).to_have_text([re.compile("Mar 2, 2026 08:30:00.*caller 0.*Failed locked")])


def test_the_token_leaves_the_address_and_the_reference_needs_it(visit, api):
    page = visit(api)
    page.go_back()
    expect(page).to_have_url(f"http://{api.address}/")
    button(page, "Sign out").click()
    page.goto(f"http://{api.address}/docs")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The token is wrong.")).to_be_visible()
    page.get_by_label("Token").fill(GATEWAY_TOKEN)
    page.keyboard.press("Enter")
    page.locator("summary", has_text="/speakers/{name}/verify").click()
    for words in (f'--data-binary @voice.wav "http://{api.address}/speakers/alice/verify"', "Act on accept alone"):
        expect(page.locator("details[open]")).to_contain_text(words)
    expect(page.get_by_text("No one is enrolled under that name.")).to_be_visible()


# Answers that are slow, lost or failed


def test_a_slow_answer_about_one_speaker_cannot_erase_them_in_place_of_another(visit, api, add_speakers):
    add_speakers("first", "second")
    page = visit(api, "Speakers")
    held = hold_back(page, "/speakers/first")
    button(page, "first").click()
    wait_in(page, lambda: held)
    page.keyboard.press("Escape")
    button(page, "Delete second").click()
    held[0].continue_()
    button(page.get_by_role("dialog", name="Delete second?"), "Delete").click()
    expect(page.get_by_text("second is erased.")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [api.get(f"/speakers/{name}").status for name in ("first", "second")] == [200, 404]


def test_a_slow_search_does_not_replace_a_later_one(visit, api):
    page, rows = visit(api, "Speakers"), "#speaker-rows .link"
    expect(page.locator(rows)).to_have_count(3)
    held = hold_back(page, "/speakers")
    for number, search in enumerate(("alice", "bob"), 1):
        page.get_by_label("Search").fill(search)
        wait_in(page, lambda number=number: len(held) == number)
    held[1].continue_()
    expect(page.locator(rows)).to_have_text(["bob"])
    held[0].continue_()
    page.wait_for_event("response", lambda response: response.url.endswith("/healthz"))
    assert page.locator(rows).all_inner_texts() == ["bob"]


def test_a_change_is_called_done_only_when_the_daemon_says_so(visit, api):
    page = visit(api, "Speakers")
    away = {"event": "error", "code": "store_unavailable", "message": "/var/lib/speakers.db is locked."}
    for fault, words in (
        (lambda route: route.abort(), "may or may not have been done"),
        (lambda route: route.fulfill(status=503, json=away), "cannot use its database"),
    ):
        page.route(at("/speakers/bob"), fault, times=1)
        button(page, "Delete bob").click()
        button(page, "Delete").click()
        expect(page.locator("#speaker-note")).to_contain_text(words)
    expect(button(page, "bob")).to_be_visible()

    page.route(at("/speakers"), lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_label("Search").fill("carol")
    expect(page.locator("main")).to_contain_text("The daemon does not answer")
    page.unroute_all()
    expect(page.locator("#speaker-rows .link")).to_have_text(["carol"])
    expect(page.locator("body")).not_to_contain_text("does not answer")


def test_no_accept_outlives_a_daemon_that_freezes_or_restarts(visit, rig, microphone):
    settings = "[calls]\nidle_seconds = 300"
    api = Api(rig, settings)
    trying, watching = visit(api), visit(api, "Live calls")
    row, dialog = watching.get_by_role("row").filter(has_text="bob"), watching.get_by_role("dialog")

    def expect_no_accept(page):
        expect(page.locator(".badge", has_text="Accepted")).to_have_count(0)

    with api.socket(ping_interval=None) as socket:
        start(socket, claim="bob")
        speak(socket, pcm("bob"))
        row.click()
        talk(trying, microphone, "alice", clip("alice", "call"))
        for shown in (row, dialog, trying.locator("#verify-verdict")):
            expect(shown).to_contain_text("Accepted")

        api.daemon.process.send_signal(signal.SIGSTOP)
        for page in (trying, watching):
            expect_no_accept(page)
        expect(dialog).to_contain_text("Unknown")
        expect(trying.locator("#banner")).to_contain_text("does not answer")
        expect(trying.locator("#verify-note")).to_contain_text("The connection to the daemon was lost")
        api.daemon.process.send_signal(signal.SIGCONT)
        expect(dialog).to_contain_text("Accepted")
        expect(trying.locator("#banner")).to_be_empty()
        expect_no_accept(trying)
        api.daemon.stop()

    expect_no_accept(watching)
    api = Api(rig, settings, "--http", api.address)
    expect(dialog).to_contain_text("no longer knows this call")
    expect_no_accept(watching)
    api.daemon.stop()
    Api(rig, settings, "--http", api.address, secrets=SECRETS | {"STREAMER_TOKEN": new_id()})
    expect(watching.get_by_text("no longer takes your token")).to_be_visible()
    expect(dialog).to_have_count(0)


def test_the_model_panel_names_the_model_and_the_way_to_the_better_one(api, visit):
    panel = visit(api, "Speakers").get_by_role("region", name="Model")
    expect(panel).to_contain_text("This daemon uses builtin.")
    expect(panel).to_contain_text("Run streamer model use campplus")
