"""The site's screens in a real browser, with a stand-in for the judge."""

import csv
import dataclasses
import shutil
import socket
import subprocess
from datetime import datetime, timedelta, timezone

import httpx
import pytest

from benchmarks.stand_in import shipped_run
from harness.common import clock
from harness.model.run import Attachments
from harness.model.verdict import Verdict
from harness.server.accounts import Invitation
from tests.server.site import GEMV, in_hours, local, running_site
from tests.server.visitor import ENTER, Visitor
from tests.support import CUDA_ENTRY, wait_for

GEMM = "nvfp4_gemm"
TASK = f"/tasks/{GEMV}"


@pytest.fixture
def you(browser, tmp_path):
    browser.driver.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    yield Visitor(browser)
    browser.driver.get("about:blank")
    browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})


def add_rows(site, scores_by_author, **fields):
    for number, (author, score_us) in enumerate(scores_by_author.items()):
        run = dataclasses.replace(shipped_run(), id=f"r{number}", author=author, score_us=score_us, **fields)
        site.service.add(run, Attachments("", "", []))
    site.server.publisher.refresh()


def upload(you, file, source, button="Submit"):
    file.write_text(source)
    you.type("file", file)
    you.click(button, "#submit form")


def test_my_submissions_shows_which_version_counts_and_the_board_links_to_it(site, you):
    site.judged("cy", "# passed 30", "mine.py")
    best = site.judged("di", "# passed 10", "mine.py")["id"]
    site.judged("cy", "# passed 5", "mine.py", mode="benchmark")
    site.judged("cy", "# wrong", "other.py")
    you.opens(site, "cy", "/entries")
    assert you.texts("#entries tbody td:first-child") == ["other@1", "mine@3", "mine@2", "mine@1"]
    assert you.texts("#entries .badge") == ["wrong", "right, not ranked", "counts", "right, not the best"]
    assert you.texts(".badge.good") == ["counts"] and you.texts("[data-label=by]") == ["cy", "cy", "di", "cy"]
    you.sees("#counting", "mine@2: 10.00 µs, 100.0 points; rank 1 of 1")
    you.opens(site, "cy", TASK)
    you.find("#own a").click()
    assert you.driver.current_url.endswith(f"/entries/{best}")


def test_my_submissions_goes_on_past_200(site, you):
    site.organise("rules", most_an_hour=1000, most_waiting=1000)
    site.organise("queue", action="pause")
    first = site.server.queue.get(site.submit("ann", "# passed 1", "first.py"))
    submission = site.server.queue.submission(first, site.server.competition.tasks[GEMV])
    with site.server.queue.transaction():
        for _ in range(204):
            site.server.queue.add(dataclasses.replace(submission, name="later"), "test", "ann", person="ann")
    you.opens(site, "ann", "/entries")
    you.click("Last")
    you.sees("#entries", "205 rows; page 5 of 5")
    assert you.texts("#entries tbody td:first-child")[-1] == "first@1"


def test_a_tasks_page_has_all_that_is_needed_to_write_an_entry(site, you):
    you.opens(site, None, TASK)
    you.sees("#tensors", "data[0] a uint8 128, 64 64, 1")
    you.sees("#contract", "it may write only to data[6]")
    assert you.texts("#starters a") == ["pytorch", "triton", "cuda"] and "$" not in you.texts("#about")[0]
    assert min(you.browser.each("#about munderover", "e.getBoundingClientRect().height")) > 30
    assert you.browser.complaints() == []


def test_uploading(site, you, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("#" * 1_100_000)
    you.opens(site, "ann", TASK)
    you.type("file", file)
    assert "1 MB" in you.find("[name=file]").get_attribute("validationMessage")
    you.driver.execute_script("document.getElementById('submit-form').submit()")  # which checks nothing
    you.sees("#detail", "over the limit of 1 MB")
    you.click("Go back")
    you.sees("h1", GEMV)

    you.opens(site, "ann", TASK)
    upload(you, file, f"# passed 5\n#!POPCORN leaderboard {GEMM}")
    you.sees("#other-task", f"it is for {GEMM}, and it was submitted for {GEMV}")
    again = site.request(
        "ann", "POST", "/entries", files={"file": ("mine.py", file.read_text())}, data={"task": GEMV}
    )
    assert (
        again.headers["location"] in you.driver.current_url
        and len(site.get("ann", "/api/entries").json()) == 1
    )

    you.opens(site, "ann", TASK)
    site.organise("rules", deadline=clock.now())
    you.sees("#stage", "You can still practise")
    assert "leaderboard" not in you.browser.each("option", "e.value")
    upload(you, file, "# passed 1", "Practise")
    you.sees("#standing", "not ranked (it was sent to be checked and timed, for no rank)")
    assert site.board() == [("ann", 5)]


def test_a_live_page_follows_the_opening_the_deadline_and_the_rank_and_keeps_the_readers_place(site, you):
    site.organise("task", task=GEMV, opens=in_hours(1))
    you.opens(site, "ann", TASK)
    you.sees("#detail", "opens at")
    site.organise("task", task=GEMV, opens="")
    you.sees("#stage", "Open, with no deadline")
    site.judged("ann", "# passed 10")
    you.sees("#own-rank", "rank 1 of 1")
    you.find("#glossary summary").click()
    focused = you.find("#own a")
    you.driver.execute_script("arguments[0].focus()", focused)
    site.judged("bob", "# passed 5")
    site.organise("rules", deadline="2031-03-01T12:00")
    you.sees("#own-rank", "rank 2 of 2")
    you.sees("#stage", "2031")
    assert you.driver.switch_to.active_element == focused and you.browser.each("#glossary", "e.open") == [
        True
    ]


def test_a_page_says_when_it_is_no_longer_live(you, tmp_path):
    with running_site(tmp_path) as site:
        you.opens(site, "ann", TASK)
        site.invite(Invitation("ann"))
        you.sees("#not-live", "your link was replaced")
        you.opens(site, "ann", TASK)
        assert you.texts("#not-live") == [""]
    you.sees("#not-live", "the server does not answer")


def test_boards_are_sorted_across_pages_and_people_are_found(site, you):
    site.invite(Invitation("Dana Wu", "Blue"))
    named = ["José Núñez", "Sam O’Brien", "Priya Patel", "Blue"]
    add_rows(
        site, {name: 10.0 * 1.1**at for at, name in enumerate([*(f"Who {n}" for n in range(60)), *named])}
    )
    for path, column in ((TASK, "Score"), ("/", "Points")):
        you.opens(site, None, path)
        for order in ("descending", "ascending") if path == "/" else ("ascending", "descending"):
            you.click(column, "table.ranked thead")
            wait_for(lambda order=order: you.texts(f"[aria-sort={order}]") == [column], 60)  # noqa: B023
        assert you.texts("tbody th")[0].startswith("Blue")
        you.click("Next")
        you.sees("#pager", "page 2 of 2")
        assert you.texts("tbody th")[-1].startswith("Who 0")
        for query, name in zip(["jose", "O'Brien", "Patel Priya", "dana"], named, strict=True):
            you.find("[name=q]").clear()
            you.type("q", query)
            wait_for(lambda name=name: [it.partition("/")[0] for it in you.texts("tbody th")] == [name], 60)
        you.opens(site, None, f"{path}?page=99")
        you.sees("#pager", "64 rows; page 2 of 2")


@pytest.mark.parametrize("width", [360, 390])
def test_a_phone_cuts_off_no_digit_name_or_note(site, browser, width):
    you = Visitor(browser, width)
    add_rows(site, {"Wolfeschlegelsteinhausenbergerdorff " * 2: 250_000.0}, submission="warp_specialised_v12")
    site.organise("people", name="ann", action="ban", reason="a reason that is rather long " * 5)
    for who, path in ((None, "/"), (None, TASK), ("olga", "/organiser/people")):
        you.opens(site, who, path)
        you.sees("main", "")
        assert set(browser.each(".scroller", "e.scrollWidth - e.clientWidth")) == {0}
        assert set(browser.each("tbody th, tbody td", "e.scrollHeight - e.clientHeight")) <= {0, 1}
    you.opens(site, None, TASK)
    left_of_plot = "e.getBoundingClientRect().left - e.closest('.plot').getBoundingClientRect().left"
    assert min(browser.each(".plot text", left_of_plot)) >= 0 and "250k" in you.texts(".history text")
    browser.driver.get("about:blank")


def test_a_device_has_one_roof_and_its_leaders_can_be_told_apart(site, you):
    add_rows(site, {name: 20 + at / 100 for at, name in enumerate("abcde")})
    slower = [dataclasses.replace(it, floor_us=2 * it.floor_us) for it in shipped_run().benchmarks]
    site.service.after_judging = lambda run: dataclasses.replace(run, benchmarks=tuple(slower))
    site.judged("ann", "# passed 50", task=GEMM)
    captions = set()
    for task in (GEMM, GEMV):
        you.opens(site, None, f"/tasks/{task}")
        captions.add(you.texts(".roofline figcaption p")[0].partition("device:")[2].partition("GB/s")[0])
    lefts = sorted(
        {
            round(x)
            for x in you.browser.each(
                ".roofline .plot .place-0, .roofline .plot .place-1", "e.getBoundingClientRect().x"
            )
        }
    )
    assert len(captions) == 1 and lefts[-1] - lefts[0] >= 10


def test_an_organiser_finds_any_entry_and_sees_the_queue_and_the_state(site, you):
    cheat = site.judged("bob", "# passed 1", "cheat.py")["id"]
    site.organise("rules", most_waiting=100, freeze=clock.now())
    site.organise("queue", action="pause")
    anns = [site.submit("ann", f"# passed {number}") for number in range(2, 57)]
    cys = site.submit("cy", "# passed 9")
    you.opens(site, "olga", "/organiser")
    you.sees("#frozen", "The boards are frozen")
    assert you.texts("#waiting td small")[:4] == [f"#{anns[0]}", f"#{cys}", "(cy)", f"#{anns[1]}"]
    you.click("Entries")
    you.type("q", "bob cheat")
    you.sees("#pager", "1 row found")
    you.click("cheat")
    you.type("reason", f"it caches{ENTER}")
    you.sees("#disqualified", "it caches")
    assert you.driver.current_url.endswith(f"/entries/{cheat}") and site.board("olga") == []


def test_an_organiser_types_and_reads_times_in_one_zone_and_is_told_what_was_saved(site, you):
    you.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    site.organise("rules", freeze="2031-05-01T00:00:07.5")
    you.opens(site, "olga", "/organiser/rules")
    you.sees("#rules", "Deadline (Asia/Tokyo)")
    you.fill("#rules", deadline="2031-03-01T18:00")
    you.click("Save", "#rules")
    you.sees("#notice", "Saved")
    assert you.find("#rules [name=deadline]").get_attribute("value") == "2031-03-01T18:00"
    you.sees(f"#task-{GEMV}", "06:00 PM GMT+9")
    rules = site.server.rules
    assert (rules.deadline, rules.freeze.microsecond) == (clock.read("2031-03-01T09:00Z"), 500_000)
    you.opens(site, "olga", "/organiser/person?name=cy")
    you.fill("#extend", until="2031-03-02T18:00", task=GEMV)
    you.click("Extend it for the whole team")
    you.sees("#notice", f"Extended {GEMV} for the whole team red (cy, di)")


def test_the_site_names_no_flag(site, you):
    hint = "Replay it with --seed 1"
    changes = {"verdict": Verdict.WRONG, "reason": f"it is off\n{hint}", "hints": (hint,)}
    ids = [site.judged("ann", "# passed 5", mode="test")["id"]]
    site.service.after_judging = lambda run: dataclasses.replace(run, **changes)
    ids.append(site.judged("ann", "# wrong")["id"])
    for id, phrase in zip(ids, ["sent only to be checked", "it is off"], strict=True):
        you.opens(site, "ann", f"/entries/{id}")
        assert phrase in you.texts("#outcome")[0] and "--" not in you.texts("#outcome")[0]


def test_joining_and_submitting_by_keyboard_alone(site, you, tmp_path):
    you.opens(site, "olga", "/organiser")
    you.tabs_to("People").send_keys(ENTER)
    you.tabs_to("Open a link").send_keys(ENTER)
    you.sees("#joined", "0 of 100")
    you.opens(site, None, you.texts("#join-link")[0].removeprefix(site.url))
    you.tabs_to("name").send_keys(f"Newcomer{ENTER}")
    you.sees("#link", "/sign-in#kr_")
    you.tabs_to("Go to the tasks").send_keys(ENTER)
    you.sees("#tasks", GEMV)
    you.opens(site, "ann", TASK)
    (tmp_path / "mine.py").write_text("# passed 5")
    you.tabs_to("file").send_keys(str(tmp_path / "mine.py"))
    you.tabs_to("Submit").send_keys(ENTER)
    you.sees("#outcome .badge", "counts")
    you.tabs_to("The board").send_keys(ENTER)
    you.tabs_to("Score").send_keys(ENTER)
    you.sees("[aria-sort]", "Score")


CLASS_LIST = """\ufeffStudent,ID,SIS Login ID,Section,Group Name\r
    Points Possible,,,,\r
"Lee, Ann",1001,ann@example.org,CS1,\r
"Núñez, José",1002,jose@example.org,CS1,N/A\r
"Patel, Priya",1003,priya@example.org,CS2,Blue\r
"Wu, Dana",1004,dana@example.org,CS2,Blue\r
"Idle, Eric",1005,eric@example.org,CS2,\r
"Student, Test",999,,CS1,\r
"""


def test_a_course_of_two_staged_tasks_from_its_class_list_to_its_marks(site, you, tmp_path):
    def local_time(hours):
        return f"{datetime.now(timezone.utc) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%S}"

    def organise(task, **values):
        you.opens(site, "olga", "/organiser/rules")
        you.fill(f"#task-{task}", **values)
        you.click("Save", f"#task-{task}")
        you.sees("#notice", f"Saved the rules of {task}")

    def submit(who, task, source, outcome):
        you.opens(site, who, f"/tasks/{task}")
        upload(you, tmp_path / "mine.py", source)
        you.sees("#outcome .badge", outcome)

    you.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "UTC"})
    (tmp_path / "class.csv").write_text(CLASS_LIST)
    printed = local(tmp_path, "invite", tmp_path / "class.csv", "--csv")[1]
    links = csv.DictReader(printed[printed.index("name,author") :].splitlines())
    site.tokens |= {row["name"].partition(",")[0]: row["token"] for row in links}
    organise(
        GEMV,
        deadline=local_time(1),
        late_hours=48,
        late_percent=25,
        thresholds="right: 40; 50 us: 70; 20us: 100",
    )
    organise(GEMM, opens=local_time(2))
    you.opens(site, "Lee", "/")
    you.sees(".upcoming", f"{GEMM} Opens at")

    kernel = CUDA_ENTRY.read_text()
    submit("Lee", GEMV, f"# passed 45\n{kernel}", "counts")
    submit("Núñez", GEMV, "# passed 80", "counts")
    submit("Patel", GEMV, f"# passed 46\n# My own work.\n{kernel.replace('CUDA', 'SOURCE')}", "counts")
    site.organise("task", task=GEMV, deadline=clock.now())
    organise(GEMM, opens="")
    submit("Núñez", GEMV, "# passed 15", "counts, late")
    submit("Wu", GEMV, "# passed 44", "right, not ranked")
    submit("Lee", GEMM, "# passed 30", "counts")
    submit("Wu", GEMM, "# passed 120", "counts")
    submit("Idle", GEMM, "# wrong", "wrong")

    you.opens(site, "olga", "/organiser/copies")
    assert [text.partition(", mine")[0] for text in you.texts("#copies li")] == ["Lee, Ann", "Blue"]
    you.click("side by side")
    you.sees("#pair section + section", "My own work")
    you.opens(site, "olga", "/organiser")
    you.click("Finalise")
    you.sees("#finals", "everyone may still submit")
    site.settle()
    you.click("Export")
    wait_for((export := tmp_path / "standings.csv").exists)

    def by_thresholds(time_us):
        return 100 if time_us <= 20 else 70 if time_us <= 50 else 40

    marks = {
        "1001": by_thresholds(45) + 100 * 30 / 30,
        "1002": max(by_thresholds(80), 0.75 * by_thresholds(15)),
        **dict.fromkeys(("1003", "1004"), max(by_thresholds(46), 0.75 * by_thresholds(44)) + 100 * 30 / 120),
        "1005": 0,
    }
    rows = {row["ID"]: row for row in csv.DictReader(export.read_text("utf-8-sig").splitlines()) if row["ID"]}
    assert {number: float(row["points"]) for number, row in rows.items()} == marks
    assert rows["1002"][f"{GEMV} note"] == "late: mine took 15 µs, and lost 25% of its points"
    assert rows["1005"]["reason"].startswith(f"{GEMM}: no entry passed; the last is wrong; may still submit")
    assert (rows["1003"]["Section"], rows["1003"]["email"]) == ("CS2", "priya@example.org")


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        client_max_body_size 4m;
        location / {{ proxy_pass {url}; }}
    }}
}}
"""


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("nginx") and shutil.which("openssl")), reason="no nginx")
def test_behind_a_tls_proxy(site, you, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(certificate.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, url=site.url))
    you.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    you.driver.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            wait_for((tmp_path / "nginx.pid").exists)
            you.sign_in(f"https://127.0.0.1:{port}/sign-in#{site.tokens['ann']}", "ann")
            assert you.driver.get_cookie("kernelrank")["secure"]
            you.click(GEMV)
            upload(you, tmp_path / "mine.py", "# passed 10")
            you.sees("#standing", "rank 1 of 1")
            site.judged("bob", "# passed 5")
            you.sees("#standing", "rank 2 of 2")
            you.click("Submit another")
            (tmp_path / "large.py").write_text("#" * 2_000_000)
            you.type("file", tmp_path / "large.py")
            you.driver.execute_script("document.getElementById('submit-form').submit()")
            you.sees("#detail", "over the limit of 1 MB")
            # The answer races with nginx's sending of the rest, so one try would prove little.
            with httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=False, trust_env=False) as client:
                large = b"#" * 4_000_000
                statuses = {client.post("/api/entries", content=large).status_code for _ in range(100)}
            assert statuses == {413}
        finally:
            proxy.terminate()
    you.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
