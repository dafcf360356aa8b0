"""Every route, as each kind of visitor; and what a visitor can send."""

import csv
import http.client
import io
import json
import re
import socket
import zipfile
from contextlib import closing
from html.parser import HTMLParser

import pytest

from harness.server.accounts import Invitation
from tests.server.site import GEMV, assert_refused, running_site
from tests.views.test_page import HOSTILE

VISITORS = (None, "ann", "bob", "olga")  # a stranger, the entry's owner, another competitor, an organiser
ANYONE, OWNERS = (200,) * 4, (401, 200, 403, 200)
ORGANISERS_PAGES = ("entries", "rules", "people", "person", "copies")
MEMBERS = (401, 200, 200, 200)
ORGANISERS_FORM = (401, 403, 403, 303)
# The status that each visitor gets, and the form that they send.
ROUTES = {
    "GET /": ANYONE,
    "GET /tasks/{name}": ANYONE,
    "GET /tasks/{name}/starters/{language}": ANYONE,
    "GET /tasks/{name}/files/{file}": ANYONE,
    "GET /sign-in": ANYONE,
    "POST /sign-in": (401,) * 4,
    "POST /sign-out": (401, 303, 303, 303),
    "GET /entries": (401, 200, 200, 200),
    "POST /entries": (401, 303, 303, 303),
    "GET /entries/{id}": OWNERS,
    "POST /entries/{id}/cancel": (401, 303, 403, 303),
    "GET /organiser": (401, 403, 403, 200),
    **{f"GET /organiser/{page}": (401, 403, 403, 200) for page in ORGANISERS_PAGES},
    "POST /organiser/task": ORGANISERS_FORM,
    "POST /organiser/join": ORGANISERS_FORM,
    "GET /join/{code}": (404,) * 4,
    "POST /join/{code}": (404,) * 4,
    "POST /organiser/rules": ORGANISERS_FORM,
    "POST /organiser/queue": ORGANISERS_FORM,
    "POST /organiser/people": ORGANISERS_FORM,
    "POST /organiser/entry": ORGANISERS_FORM,
    "GET /api/tasks": ANYONE,
    "GET /api/boards/{task}": ANYONE,
    "GET /api/overall": ANYONE,
    "GET /api/entries": (401, 200, 200, 200),
    "POST /api/entries": (401, 202, 202, 202),
    "GET /api/entries/{id}": OWNERS,
    "DELETE /api/entries/{id}": OWNERS,
    "GET /api/entries/{id}/source": OWNERS,
    "GET /api/entries/{id}/log": OWNERS,
    "GET /api/export.csv": (401, 403, 403, 200),
    "GET /api/competition": MEMBERS,
    "GET /api/boards": MEMBERS,
    "POST /api/calls": (401, 202, 202, 202),
    "GET /api/calls/{id}": OWNERS,
    "DELETE /api/calls/{id}": OWNERS,
    "GET /api/runs": (401, 200, 404, 200),
    "GET /api/runs/{run_id}": (401, 200, 404, 200),
    "GET /api/runs/{run_id}/history": (401, 200, 404, 200),
    "GET /auth/init": (400,) * 4,
    "GET /leaderboards": ANYONE,
    "GET /gpus/{board}": ANYONE,
    "POST /user/join": (401, 200, 200, 200),
    "GET /user/submissions": (401, 200, 200, 200),
    "GET /user/submissions/{id}": OWNERS,
    "DELETE /user/submissions/{id}": OWNERS,
    "POST /submission/{board}/{gpu}/{mode}": (401, 202, 202, 202),
    "POST /{board}/{gpu}/{mode}": (401, 200, 200, 200),
}
SECRET = "# passed 5\nanns_secret = 1"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A site where ann has an entry that was judged, and one that was cancelled."""
    with running_site(tmp_path_factory.mktemp("site")) as site:
        judged = site.judged("ann", SECRET)
        site.judged_id = judged["id"]
        site.run_id = judged["run"]["id"]
        site.organise("queue", action="pause")
        site.cancelled_id = site.submit("ann", SECRET)
        site.request("ann", "DELETE", f"/api/entries/{site.cancelled_id}")
        site.organise("queue", action="resume")
        yield site


def call(site, route, who, **options):
    method, path = route.split()
    id = site.judged_id if method == "GET" else site.cancelled_id
    words = {
        "language": "cuda",
        "file": "reference.py",
        "gpu": "B200",
        "mode": "test",
        "id": id,
        "run_id": site.run_id,
        "code": "x",
    }
    action = {"queue": "resume", "people": "unban", "join": "close"}.get(path.rpartition("/")[2], "reinstate")
    form = {"token": "kr_unknown", "action": action, "name": "bob", "id": id} | options.pop("form", {})
    if route == "POST /organiser/rules":  # it refuses fields that it does not know
        options["data"] = {"title": "Cup", "key": form.get("key", "")}
    elif path == "/organiser/task":
        options["data"] = {"task": GEMV, "thresholds": "", "key": form.get("key", "")}
    elif path == "/organiser/person":
        options["params"] = {"name": "ann"}
    elif path == "/api/export.csv":  # other tests' uploads may be waiting
        options["params"] = {"provisional": True}
    elif path == "/api/runs":
        options["params"] = {"entry": site.run_id}
    elif path == "/api/calls":
        options["json"] = {"key": "one_and_the_same", "source": "# wrong"}
    elif method == "POST":
        options |= {"data": form, "files": {"file": ("x.py", "# wrong")}}
    return site.request(who, method, path.format(name=GEMV, task=GEMV, board=GEMV, **words), **options)


def browser_of(site, who):
    """The headers of someone's browser, and the key that its forms have."""
    headers = {"Cookie": f"kernelrank={site.tokens[who]}"}
    return headers, re.search(r'name="key" value="(\w+)"', site.get(None, "/", headers=headers).text)[1]


def test_no_route_is_left_out(shared):
    paths = shared.get(None, "/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} == {*ROUTES}


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_as_each_visitor(shared, route):
    answers = [call(shared, route, who) for who in VISITORS]
    assert tuple(answer.status_code for answer in answers) == ROUTES[route]
    assert "anns_secret" not in answers[0].text + answers[2].text
    assert not any(token in answer.text for answer in answers for token in shared.tokens.values())


@pytest.mark.parametrize("route", [route for route in ROUTES if not route.startswith(("GET", "POST /join"))])
def test_a_cookie_changes_nothing_without_our_form_from_our_page(shared, route):
    (cookie, key), (_, others_key) = browser_of(shared, "olga"), browser_of(shared, "bob")
    for form in ({}, {"key": others_key}):
        assert call(shared, route, None, headers=cookie, form=form).status_code in (401, 403)
    for sign in ({"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert_refused(
            call(shared, route, None, headers=cookie | sign, form={"key": key}), 403, "another site"
        )
    ours = call(shared, route, None, headers=cookie | {"Origin": shared.url}, form={"key": key})
    assert ours.status_code == (303 if ROUTES[route][3] == 303 else 401)


def test_signing_in_and_a_token_that_was_replaced_or_revoked(site):
    old = site.tokens["ann"]
    origin = {"Sec-Fetch-Site": "same-origin", "Origin": "https://cup.example"}
    answer = site.request(None, "POST", "/sign-in", origin, data={"token": f" {site.url}/sign-in#{old} "})
    assert all(word in answer.headers["set-cookie"] for word in (old, "HttpOnly", "SameSite=lax", "Secure"))
    site.invite(Invitation("ann"))
    for headers in ({"Cookie": f"kernelrank={old}"}, {"X-Popcorn-Cli-Id": old}):
        assert site.get(None, "/entries", headers=headers).status_code == 401
    assert site.get("ann", "/entries").status_code == 200
    site.server.accounts.revoke(["ann"])
    assert_refused(site.get("ann", "/entries"), 401, "ask an organiser")
    stored = b"".join(file.read_bytes() for file in site.server.store.results.rglob("*") if file.is_file())
    assert not any(token.encode() in stored for token in (old, *site.tokens.values()))


def test_published_sources_can_be_read_by_all_and_changed_by_none(site):
    id = site.judged("ann", SECRET)["id"]
    site.organise("rules", sources_public="true")
    assert f'href="/entries/{id}"' in site.get(None, f"/tasks/{GEMV}").text
    for path in (f"/entries/{id}", f"/api/entries/{id}/source", f"/api/entries/{id}/log"):
        assert "anns_secret" in site.get(None, path).text
    assert site.request("bob", "DELETE", f"/api/entries/{id}").status_code == 403


class Outline(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found |= {(tag, name) for name, _ in [*attributes, ("", "")]}


def test_markup_in_names_logs_and_reasons_stays_text(site):
    def pages_with(text, number):
        name = f"{text[:20]}{number}"
        site.invite(Invitation(name, f"{text[:60]} team", text, details={text: text}))
        who = next(reversed(site.tokens))
        file = re.sub(r"[/\\]", "", text[:300]) + ".py"
        ids = [
            site.judged(who, f"# {it}\n{text}".replace("\0", ""), file)["id"] for it in ("wrong", "passed 5")
        ]
        site.organise("rules", title=text[:200], sources_public="true")
        site.organise("entry", id=ids[0], action="disqualify", reason=text[:200])
        site.organise("people", name=who, action="ban", reason=text[:200])
        paths = ["/", f"/tasks/{GEMV}", "/entries", *(f"/entries/{id}" for id in ids)]
        answers = [site.get(who, path) for path in paths] + [site.get("olga", "/organiser")]
        query = {"name": who, "a": ids[0], "b": ids[1]}
        answers += [site.get("olga", f"/organiser/{page}", params=query) for page in ORGANISERS_PAGES]
        answers += [site.get(who, f"/tasks/{GEMV}", params={"q": text[:200]})]
        answers += [
            site.request(who, "POST", "/entries", {"Accept": "text/html"}, files={"file": ("a", "a")})
        ]
        assert [answer.status_code for answer in answers] == [200] * 12 + [403]
        assert not re.search("[\0\x1b\u202e]", "".join(answer.text for answer in answers))
        return Outline("".join(answer.text for answer in answers)).found

    usual = pages_with("plain", 0) | pages_with("plain_too", 1)
    for number, text in enumerate([*HOSTILE, "=1+1", '@x,"y\n-z']):
        assert pages_with(text, number) <= usual, text
    rows = [*csv.reader(io.StringIO(site.get("olga", "/api/export.csv").content.decode("utf-8-sig")))]
    assert len({len(row) for row in rows}) == 1 and len(rows) == 1 + len(site.tokens)
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+", "-"))]


def test_no_page_loads_anything_from_elsewhere(shared):
    for path in ("/", f"/tasks/{GEMV}", "/organiser", "/static/site.css", "/static/site.js"):
        answer = shared.get("olga", path)
        assert not re.search(r"""(src=|href=|url\()["']?(https?:)?//""", answer.text)
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
    assert shared.get(None, "/docs").status_code == 404


@pytest.mark.parametrize("length", ["Content-Length: 1000000000", "Transfer-Encoding: chunked"])
def test_an_oversized_upload_is_refused_before_it_is_read_whole(shared, length):
    head = f"POST /api/entries HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {shared.tokens['ann']}\r\n"
    head += f"Content-Type: multipart/form-data; boundary=b\r\n{length}\r\n\r\n"
    part = '--b\r\nContent-Disposition: form-data; name="file"; filename="a.py"\r\n\r\n' + "#" * 1_100_000
    with socket.create_connection(("127.0.0.1", shared.http.base_url.port), 60) as connection:
        connection.sendall((head + (f"{len(part):x}\r\n{part}\r\n" if "chunked" in length else "")).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"  # and the body never ends


@pytest.mark.parametrize(
    ("size", "origin", "status"), [(20_000_000, None, 413), (1_000_000, "http://elsewhere.example", 403)]
)
def test_a_client_that_reads_only_once_it_has_sent_all_gets_the_refusal(shared, size, origin, status):
    headers = {"Connection": "close"} | ({"Origin": origin} if origin else {})
    for _ in range(5):
        with closing(http.client.HTTPConnection("127.0.0.1", shared.http.base_url.port, 60)) as connection:
            connection.request("POST", "/api/entries", b"#" * size, headers)
            answer = connection.getresponse()
            assert answer.status == status and json.load(answer)["detail"]


def test_the_limit_on_size_is_exact(shared):
    assert shared.upload("bob", "# wrong\n".ljust(2**20, "\n")).status_code == 202
    assert_refused(shared.upload("bob", "#" * (2**20 + 1)), 413, "1 MB")


def test_a_full_disk_acknowledges_nothing(site):
    [(pages,)] = site.server.queue.database.query("PRAGMA page_count")
    site.server.queue.database.query(f"PRAGMA max_page_count = {pages}")
    assert_refused(site.upload("ann", "# passed 5\n" + "#" * 100_000), 503, "nothing was saved")
    assert site.get("ann", "/api/entries").json() == [] and any("full" in str(note) for note in site.notes)
    site.server.queue.database.query("PRAGMA max_page_count = 100000")
    assert site.judged("ann", "# passed 5\n" + "#" * 100_000)["verdict"] == "passed"


def test_an_upload_is_read_as_a_local_file_is(shared):
    source = "# passed 5\n#!POPCORN leaderboard nvfp4_gemm\nimport helper  # é\n"
    saved = shared.judged("bob", source.replace("\n", "\r\n").encode("utf-16"), "C:\\work\\My entry.txt")
    assert (saved["name"], saved["task"]) == ("My entry", "nvfp4_gemm")
    assert shared.get("bob", f"/api/entries/{saved['id']}/source").text == source
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("mine/submission.py", source)
        zipped.writestr("mine/helper.py", "x = 1")
    id = shared.submit("bob", archive.getvalue(), "mine.ZIP")
    assert "#|x = 1" in shared.get("bob", f"/api/entries/{id}/source").text
    for content, name, phrase in (
        (b"", "a.py", "empty"),
        (b"\1\2\3", "a.py", "binary"),
        (b"x", "a.zip", "zip"),
    ):
        assert_refused(shared.upload("bob", content, name), 400, phrase)
    assert_refused(shared.upload("bob", source, task="gemv"), 404, "the tasks are nvfp4_")
    assert_refused(shared.upload("bob", source, mode="fast"), 422, "`mode`")
