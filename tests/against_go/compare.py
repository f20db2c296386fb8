"""Sends one table of requests to our gateway and to Go's, and fails on a difference that the manual does not give.

usage: compare.py OUR_GATEWAY GO_GATEWAY
"""

import contextlib
import http.client
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MODIFIED, EARLIER = "Sun, 09 Sep 2001 01:46:40 GMT", "Sun, 09 Sep 2001 01:46:39 GMT"
FILES = "digits.txt a.html a.css a.js a.json a.png a.svg a.wasm a.pdf A.JPG page é.txt .env indexed/index.html listed/a"
PATHS = "/ /indexed /indexed/ /indexed/index.html /indexed?a=b /listed/ /page/ /missing /missing/index.html /page/a /empty"
PATHS += " /large /inside /a%00 /../secret /%2e%2e/secret /listed/../page //page /%C3%A9.txt /%70age"
RANGES = "0-0 2-4 5- -3 -99 8-99 10- 4-2 a-b 0-1,4-5 0-1,50- 0-,0- , 0-1,,3-4".split()
CONDITIONS = [f"{name}: {date}" for name in ["If-Modified-Since", "If-Unmodified-Since"] for date in [MODIFIED, EARLIER, "soon"]]
CONDITIONS += [f"{name}: {tag}" for name in ["If-Match", "If-None-Match"] for tag in ["*", '"a"']]
CONDITIONS += [f"Range: bytes=0-0|If-Range: {version}" for version in [MODIFIED, EARLIER, '"a"']]
QUERIES = "status=201 status=204 status=304 status=404 status=503 status=302&Location=/b Set-Cookie=a%3D1&Set-Cookie=b%3D2"
QUERIES += " Connection=X-Hop&X-Hop=1 Keep-Alive=timeout%3D1 Proxy-Authenticate=Basic Content-Encoding=br"
PASSED = ["Connection: X-Hop|X-Hop: 1", "Te: trailers", "Te: gzip", "Proxy-Authorization: a", "Keep-Alive: 1", "Cookie: a=1"]
PASSED += ["X-Forwarded-For: 192.0.2.1|X-Forwarded-Host: a|X-Forwarded-Proto: https|Forwarded: for=a", "User-Agent: a"]

# Each is a request, its headers, and what may differ. docs/http-services.md has the reasons.
TABLE = [(f"GET /{name}", "", "") for name in FILES.split() if name.isascii() and name != ".env"]
TABLE += [(f"{method} {path}", "", "") for path in PATHS.split() for method in ["GET", "HEAD"] if "%2e" not in path]
TABLE += [("GET /digits.txt", f"Range: bytes={spec}", "") for spec in RANGES]
TABLE += [("GET /digits.txt", it, "") for it in CONDITIONS]
TABLE += [("POST /digits.txt", it, "all" if "If-Range" in it and MODIFIED not in it else "") for it in CONDITIONS]
TABLE += [("GET /empty", "Range: bytes=0-", ""), ("GET /large", "Range: bytes=9-99999", ""), ("GET /page", "Range: a=1", "")]
TABLE += [(f"{method} /api/a%2Fb?{query}", "", "") for query in QUERIES.split() for method in ["GET", "HEAD", "POST"]]
TABLE += [("GET /api/", headers, "") for headers in PASSED]
TABLE += [
    ("GET /.env", "", "all"),
    ("GET /listed/", f"If-Modified-Since: {MODIFIED}", "last-modified"),
    ("GET /outside", "", "all"),
    ("GET /listed%2Fa", "", "all"),
    ("GET /%2e%2e/secret", "", "all"),
    ("GET /digits.txt", "Range: bytes=-0", "all"),
    ("GET /api/?Content-Type=", "", "content-type"),
    ("GET /api/", "X-Forwarded-Port: 1", "saw-x-forwarded-port"),
    ("GET /api/", "Accept-Encoding: ", "saw-accept-encoding"),
]


def make_site(folder: Path) -> Path:
    root = folder / "root"
    for name, content in [*((name, "0123456789") for name in FILES.split()), ("empty", ""), ("large", "<p>" * 99999)]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    for path in [root, *root.rglob("*")]:
        os.utime(path, (1e9, 1e9))
    (folder / "secret").write_text("secret")
    (root / "inside").symlink_to("digits.txt")
    (root / "outside").symlink_to("../secret")
    return root


@contextlib.contextmanager
def started(program: str, *arguments: str):
    with subprocess.Popen([program, "127.0.0.1:0", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().split()[-1].decode()
        finally:
            server.kill()


def ask(address: str, line: str, headers: str) -> dict:
    method, target = line.split()
    fields = {"Host": "front.test", "Accept-Encoding": "identity"} | dict(it.split(": ") for it in headers.split("|") if it)
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
        for name, value in (fields | {"Content-Length": "4" if method == "POST" else ""}).items():
            if value:
                connection.putheader(name, value)
        connection.endheaders(b"body" if method == "POST" else None)
        response = connection.getresponse()
        seen = {name.lower(): response.getheader(name) for name in response.headers} | {"body": response.read()}
    del seen["date"]
    if not target.startswith("/api/"):
        # `compress` adds this, and Go has no twin of that.
        seen.pop("vary", None)
        has_own_words = response.status in (307, 400, 416) or "boundary" in seen.get("content-type", "") or target == "/"
        if has_own_words:
            seen.pop("content-length", None), seen.pop("body")
            seen["content-type"] = "" if response.status == 307 else re.sub("boundary=.*", "", seen["content-type"])
    return seen | {"status": response.status}


def compare(ours: str, theirs: str, line: str, headers: str, allowed: str) -> bool:
    our, their = ask(ours, line, headers), ask(theirs, line, headers)
    differences = {name: (our.get(name), their.get(name)) for name in our | their if our.get(name) != their.get(name)}
    is_as_documented = bool(differences) if allowed == "all" else set(differences) == set(allowed.split())
    if not is_as_documented:
        print(f"FAILED  {line} {headers}: ours and Go's are {str(differences)[:600]}")
    return is_as_documented


def main() -> int:
    our_program, go_program = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as servers, contextlib.ExitStack() as backend:
        arguments = str(make_site(Path(folder))), f"http://{backend.enter_context(started(go_program))}/base"
        ours, theirs = (servers.enter_context(started(program, *arguments)) for program in (our_program, go_program))
        results = [compare(ours, theirs, *row) for row in TABLE]
        backend.close()
        results.append(compare(ours, theirs, "GET /api/", "", "body content-length content-type x-content-type-options"))
    print(f"{sum(results)} of {len(results)} requests are answered as Go answers them, or differ as the manual says")
    return 0 if all(results) else 1


sys.exit(main())
