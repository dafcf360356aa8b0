"""What popcorn-cli 1.3.23 sends and requires, as read from its source. The client itself is not run."""

import json
from urllib.parse import quote

from tests.server.site import GEMV, assert_refused
from tests.support import wait_for


def popcorn(site, method, path, source=None, name="entry.py"):
    files = {"files": {"file": (name, source)}} if source else {}
    return site.http.request(
        method, site.url + path, headers={"X-Popcorn-Cli-Id": site.tokens["ann"]}, **files
    )


def polled(site, source, name="entry.py"):
    sent = popcorn(site, "POST", f"/submission/{GEMV}/B200/leaderboard", source, name)
    assert sent.status_code == 202
    path = f"/user/submissions/{sent.json()['details']['id']}"
    return wait_for(lambda: (it := popcorn(site, "GET", path).json())["done"] and it)


def events(site, source):
    answer = popcorn(site, "POST", f"/{GEMV}/NVIDIA/leaderboard", source)
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert answer.text.isascii() and "\r" not in answer.text
    lines = [event.split("\n") for event in answer.text.removesuffix("\n\n").split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in lines]


def test_the_menus_work_with_an_address_that_ends_in_a_slash(site):
    boards = popcorn(site, "GET", "//leaderboards").json()
    assert GEMV in [it["name"] for it in boards] and all(it["description"] and it["task"] for it in boards)
    [gpu] = popcorn(site, "GET", f"/gpus/{GEMV}").json()
    assert gpu.startswith("NVIDIA_H") and quote(gpu, safe="") == gpu
    assert GEMV in popcorn(site, "POST", "/user/join").json()["leaderboards"]
    assert_refused(site.get(None, "/auth/init?provider=github"), 400, "cli_id")


def test_polling_gives_scores_in_seconds_and_fails_for_a_wrong_entry(site):
    right = polled(site, "# passed 25", "核心.py")
    assert (right["job"]["status"], right["code"], right["runner_queue"]) == (
        "succeeded",
        "# passed 25",
        None,
    )
    whole, *shapes = right["runs"]
    assert (whole["mode"], whole["score"], whole["passed"], whole["secret"]) == (
        "leaderboard",
        25e-6,
        True,
        False,
    )
    assert len(shapes) == 3 and all(it["mode"].startswith("benchmark m=") for it in shapes)
    wrong = polled(site, "# wrong at the edge")
    assert wrong["job"]["status"] == "failed" and "wrong at the edge" in wrong["job"]["error"]
    listed = popcorn(site, "GET", f"/user/submissions?leaderboard={GEMV}&limit=50").json()
    assert [(it["file_name"], it["runs"][0]["score"]) for it in listed] == [
        ("entry.py", None),
        ("??.py", 25e-6),
    ]


def test_a_waiting_entry_shows_the_queue_and_can_be_deleted(site):
    site.organise("queue", action="pause")
    sent = [popcorn(site, "POST", f"/submission/{GEMV}/B200/test", "# wrong").json() for _ in range(2)]
    assert [it["runner_queue"]["queued_jobs"] for it in sent] == [0, 1]
    path = f"/user/submissions/{sent[0]['details']['id']}"
    assert popcorn(site, "GET", path).json()["job"]["status"] == "pending"
    assert popcorn(site, "DELETE", path).json() == {"status": "ok"}
    assert popcorn(site, "GET", path).json()["job"] == {"status": "failed", "error": "cancelled"}


def test_a_stream_ends_in_a_result_or_an_error(site):
    *statuses, (name, data) = events(site, "# passed 25")
    assert name == "result" and all(kind == "status" and it["message"] for kind, it in statuses)
    assert "score 25.00 µs; rank 1 of 1" in data["results"][0]["runs"]["leaderboard"]["run"]["stdout"]
    name, data = events(site, "# wrong at the edge")[-1]
    assert (name, data["status_code"]) == ("error", 400) and "at the edge" in data["detail"]
    assert_refused(popcorn(site, "POST", f"/{GEMV}/B200/profile", "# wrong"), 400, "kernelrank profile")
