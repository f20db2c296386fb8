//! `file_server`. `.ci/against-go` compares it with Go's.

use crate::fixtures::*;
use crate::support::scratch::Scratch;
use crate::support::{on_all_procs, on_procs};
use gopark::http::{Server, file_server, strip_prefix};
use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, UNIX_EPOCH};

const MODIFIED: &str = "Sun, 09 Sep 2001 01:46:40 GMT";

/// Serves `root` in the scratch folder, under `/s`.
fn site() -> (Scratch, Running) {
    let scratch = Scratch::new();
    for (name, content) in [
        ("secret", "secret"),
        ("root/digits.txt", "0123456789"),
        ("root/page", "<p>"),
        ("root/.env", "secret"),
        ("root/.well-known/a", "known"),
        ("root/indexed/index.html", "index"),
        ("root/listed/<b>\"a&b\" c:#?.txt", "odd"),
    ] {
        fs::create_dir_all(scratch.join(name).parent().unwrap()).unwrap();
        fs::write(scratch.join(name), content).unwrap();
    }
    let digits = fs::File::open(scratch.join("root/digits.txt")).unwrap();
    digits.set_modified(UNIX_EPOCH + Duration::from_millis(1_000_000_000_500)).unwrap();
    let running = start(Server::new(strip_prefix("/s", file_server(scratch.join("root")))));
    (scratch, running)
}

fn ask(running: &Running, path: &str, headers: &str) -> Reply {
    let mut wire = running.connect();
    let head =
        wire.send(format!("GET /s{path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{headers}\r\n\r\n")).head();
    head.with_body(wire.rest())
}

#[test]
fn files_folders_and_their_redirects() {
    on_procs(2, || {
        let (_scratch, running) = site();
        for (path, status, header, value) in [
            ("/digits.txt", 200, "last-modified", MODIFIED),
            ("/digits.txt", 200, "content-type", "text/plain; charset=utf-8"),
            ("/page", 200, "content-type", "text/html; charset=utf-8"),
            ("/.well-known/a", 200, "content-length", "5"),
            ("/indexed/", 200, "content-length", "5"),
            ("/indexed?a", 301, "location", "indexed/?a"),
            ("/indexed/index.html", 301, "location", "./"),
            ("/page/", 301, "location", "../page"),
            ("", 301, "location", "s/"),
            ("//page", 307, "location", "/s/page"),
        ] {
            let reply = ask(&running, path, "a: b");
            assert_eq!((reply.status, reply.header(header)), (status, Some(value)), "{path}");
        }
        let (link, listing) = ("%3Cb%3E%22a%26b%22%20c%3A%23%3F.txt", ask(&running, "/listed/", "a: b"));
        assert!(
            listing.text().1.contains(&format!("\"{link}\">&lt;b&gt;&quot;a&amp;b&quot; c:#?.txt<")),
            "{listing:?}"
        );
        assert_eq!(ask(&running, &format!("/listed/{link}"), "a: b").text(), (200, "odd"));
        assert!(!ask(&running, "/", "a: b").text().1.contains(".env"));
    });
}

#[test]
fn no_path_or_link_leads_out_of_the_root() {
    on_procs(2, || {
        let (scratch, running) = site();
        for (link, target) in [
            ("up", "..".into()),
            ("out", "../secret".into()),
            ("absolute", scratch.join("secret")),
            ("loop", "loop".into()),
            ("listed/index.html", "../../secret".into()),
            ("near", "indexed/../digits.txt".into()),
            ("far", scratch.join("root/digits.txt")),
        ] {
            symlink(target, scratch.join("root").join(link)).unwrap();
        }
        nix::unistd::mkfifo(&scratch.join("root/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let long = format!("/{}", "a".repeat(5000));
        let paths = "/../secret /%2e%2e/secret /..%2fsecret /%2e%2e%2Fsecret /..%5csecret /%252e%252e/secret /up/secret /up/ /out \
                     /absolute /loop /pipe /.env /%2eenv /page%00 /page/a /indexed%2findex.html /%c0%ae%c0%ae/secret";
        for path in paths.split(' ').chain([&*long]) {
            assert_eq!(ask(&running, path, "a: b").text(), (404, "404 page not found\n"), "{path}");
        }
        assert_eq!(ask(&running, "/listed/", "a: b").status, 404);
        ["/near", "/far"]
            .into_iter()
            .for_each(|path| assert_eq!(ask(&running, path, "a: b").text(), (200, "0123456789")));
        assert!(running.errors.is_empty());
    });
}

#[test]
fn ranges_and_conditions() {
    on_procs(2, || {
        let (_scratch, running) = site();
        let (earlier, many) = ("Sun, 09 Sep 2001 01:46:39 GMT", "0-0,".repeat(1001));
        for (headers, status, body) in [
            ("range: bytes=2-4".into(), 206, "234"),
            ("range: Bytes = -3".into(), 206, "789"),
            ("range: bytes=8-99,50-".into(), 206, "89"),
            ("range: bytes=0-,0-".into(), 200, "0123456789"),
            ("range: bytes=10-".into(), 416, "past the end"),
            ("range: bytes=4-2".into(), 416, "not of the form"),
            (format!("range: bytes={many}"), 416, "1,000"),
            (format!("range: bytes=0-0\r\nif-range: {MODIFIED}"), 206, "0"),
            (format!("range: bytes=0-0\r\nif-range: {earlier}"), 200, "0123456789"),
            (format!("if-modified-since: {MODIFIED}"), 304, ""),
            (format!("if-modified-since: {earlier}"), 200, "0123456789"),
            (format!("if-modified-since: {MODIFIED}\r\nif-none-match: \"a\""), 200, "0123456789"),
            (format!("if-unmodified-since: {earlier}"), 412, ""),
            ("if-match: \"a,*,b\"".into(), 412, ""),
            ("if-none-match: *".into(), 304, ""),
        ] {
            let reply = ask(&running, "/digits.txt", &headers);
            let (got, text) = reply.text();
            assert!(got == status && (text == body || status == 416 && text.contains(body)), "{headers}: {got} {text}");
        }
        let reply = ask(&running, "/digits.txt", "range: bytes=0-1,-1");
        let boundary = reply.header("content-type").unwrap().strip_prefix("multipart/byteranges; boundary=").unwrap();
        let part = |range| {
            format!(
                "--{boundary}\r\nContent-Range: bytes {range}/10\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n"
            )
        };
        assert_eq!(reply.text().1, format!("{}01\r\n{}9\r\n--{boundary}--\r\n", part("0-1"), part("9-9")));
    });
}

#[test]
fn a_large_file_arrives_whole_under_either_protocol_and_one_that_shrinks_is_cut() {
    let content = pattern(3 << 20);
    on_all_procs(|| {
        let (scratch, running) = site();
        fs::write(scratch.join("root/large"), &content).unwrap();
        let mut wire = running.connect();
        assert!(wire.send(get("/s/large")).reply().body == content);
        assert!(
            wire.send("GET /s/large HTTP/1.1\r\nhost: a\r\nrange: bytes=7-700000\r\n\r\n").reply().body
                == content[7..=700_000]
        );
        let (client, _) = crate::http2::handshake(running.connect().conn);
        assert!(crate::http2::receive(crate::http2::send(&client, "/s/large", b"")).unwrap().1 == content);

        let sparse = fs::File::create(scratch.join("root/sparse")).unwrap();
        sparse.set_len(1 << 30).unwrap();
        assert_eq!(wire.send(get("/s/sparse")).head().header("content-length"), Some("1073741824"));
        sparse.set_len(0).unwrap();
        assert!(wire.rest().len() < 1 << 30 && running.errors.recv().unwrap().contains("shrank"));
    });
}
