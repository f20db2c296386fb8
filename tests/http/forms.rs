//! Forms, uploads and cookies.

use crate::fixtures::*;
use crate::support::{on_all_procs, on_procs};
use gopark::Chan;
use gopark::http::{Body, Cookie, Request, RequestExt, ResponseWriter, handler_fn, test};
use std::io::{self, Read, Write};

const URL_ENCODED: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data; boundary=edge";

fn posted(content_type: &str, body: impl Into<Body>) -> Request {
    test::request("POST /?a=query&q=1").header("content-type", content_type).body(body).build()
}

fn part(disposition: &str, content: &[u8]) -> Vec<u8> {
    [format!("--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n").as_bytes(), content, b"\r\n"].concat()
}

#[test]
fn the_body_comes_before_the_query() {
    let multipart = [part("name=\"a\"", "1 é".as_bytes()), part("name=a", b""), b"--edge--".into()].concat();
    for (content_type, body) in [
        (URL_ENCODED, b"a=1+%C3%A9&a".to_vec()),
        ("Application/X-WWW-Form-URLencoded ; charset=UTF-8", "a=1%20é&&a=".into()),
        (MULTIPART, multipart.clone()),
        ("Multipart/Form-Data ; Boundary=\"edge\";", multipart),
    ] {
        let mut request = posted(content_type, body);
        assert_eq!(request.form_value("a").unwrap().as_deref(), Some("1 é"), "{content_type}");
        assert_eq!(Vec::from_iter(request.form().unwrap().get_all("a")), ["1 é", "", "query"]);
        assert_eq!([request.form_value("q").unwrap(), request.form_value("z").unwrap()], [Some("1".into()), None]);
    }
    let mut json = posted("application/json", "a=1");
    assert_eq!(json.form_value("a").unwrap().as_deref(), Some("query"));
    assert_eq!(io::read_to_string(json.body_mut()).unwrap(), "a=1");
}

#[test]
fn a_files_name_has_no_folders() {
    for (given, name) in [("../../etc/passwd", "passwd"), (r"C:\photos\é.png", "é.png"), ("..", "_")] {
        let mut request =
            posted(MULTIPART, [part(&format!("name=f; filename=\"{given}\""), b"\xFF"), b"--edge--".into()].concat());
        let file = request.form().unwrap().file("f").unwrap();
        assert_eq!((&*file.file_name, &*file.content), (name, &b"\xFF"[..]));
    }
}

#[test]
fn a_disposition_is_read_however_it_is_spelt() {
    for (disposition, name, file_name) in [
        (r#"name="output filename"; filename="x.png""#, "output filename", "x.png"),
        (r#"FILENAME = "my name; \"a\".txt" ;Name=f"#, "f", "my name; \"a\".txt"),
        ("filename*=UTF-8''%C3%A9.txt; filename=e.txt; name=f", "f", "é.txt"),
    ] {
        let mut request = posted(MULTIPART, [part(disposition, b"\xFF"), b"--edge--".into()].concat());
        assert_eq!(request.form().unwrap().file(name).unwrap().file_name, file_name);
    }
}

/// Gives its bytes a few at a time.
struct Dripping(io::Cursor<Vec<u8>>, fastrand::Rng);

impl Read for Dripping {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..self.1.usize(1..20)])
    }
}

#[test]
fn parts_are_the_same_however_they_are_split_and_an_early_end_is_an_error() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let piece = |random: &mut fastrand::Rng| ["\r", "\n", "\r\n", "-", "--", "\r\n--edg", "x"][random.usize(..7)];
        let contents = Vec::from_iter(
            (0..random.usize(..4)).map(|_| String::from_iter((0..random.usize(..9)).map(|_| piece(&mut random)))),
        );
        let mut body = contents
            .iter()
            .flat_map(|content| part("name=a", content.as_bytes()))
            .chain(*b"--edge--")
            .collect::<Vec<_>>();
        let read = |body: Vec<u8>| -> io::Result<Vec<String>> {
            let mut request =
                posted(MULTIPART, Body::from_reader(Dripping(io::Cursor::new(body), fastrand::Rng::with_seed(seed))));
            let mut parts = request.multipart()?;
            std::iter::from_fn(|| {
                parts.next_part().and_then(|part| part.map(io::read_to_string).transpose()).transpose()
            })
            .collect()
        };
        assert_eq!(read(body.clone()).unwrap(), contents, "seed {seed}");
        body.truncate(random.usize(..body.len()));
        assert_eq!(read(body).unwrap_err().kind(), io::ErrorKind::InvalidData, "seed {seed}");
    }
}

#[test]
fn a_part_is_read_before_the_rest_has_been_sent() {
    on_all_procs(|| {
        let heard = Chan::new(1);
        let hearing = heard.clone();
        let running = start(server(move |response, request| {
            let (mut parts, mut start) = (request.multipart()?, [0; 5]);
            parts.next_part()?.unwrap().read_exact(&mut start)?;
            hearing.send(start).unwrap();
            write!(response, "{}", parts.next_part()?.unwrap().name())
        }));
        let body = [part("name=a", &[b"first", &*pattern(200_000)].concat()), part("name=b", b""), b"--edge--".into()]
            .concat();
        let mut wire = running.connect();
        wire.send(post(&format!("content-type: {MULTIPART}\r\ncontent-length: {}", body.len()))).send(&body[..100]);
        assert_eq!(heard.recv(), Some(*b"first"));
        assert_eq!(wire.send(&body[100..]).reply().text(), (200, "b"));
    });
}

#[test]
fn a_bad_form_gets_its_status_and_its_cause() {
    on_procs(2, || {
        let running = start(server(|_, request| request.form().map(drop)).max_body_bytes(1 << 20));
        let ended = |parts: Vec<u8>| [parts, b"--edge--".into()].concat();
        let gzipped = format!("{URL_ENCODED}\r\ncontent-encoding: gzip");
        for (content_type, body, status, cause) in [
            (URL_ENCODED, b"a=%zz".to_vec(), 400, "hexadecimal"),
            (URL_ENCODED, b"a=%FF".into(), 400, "UTF-8"),
            (URL_ENCODED, b"a&".repeat(10_001), 413, "10,000 fields"),
            (URL_ENCODED, vec![b'a'; 2 << 20], 413, "limit"),
            (&gzipped, b"a".into(), 415, "Content-Encoding"),
            ("multipart/form-data", b"a".into(), 400, "boundary"),
            (MULTIPART, part("name=a", b"1"), 400, "last boundary"),
            (MULTIPART, ended(part("nothing=a", b"1")), 400, "no `name`"),
            (MULTIPART, ended(part("name=a", b"\xFF")), 400, "UTF-8"),
            (MULTIPART, ended(part(&"x".repeat(100_000), b"")), 400, "32 KiB"),
            (MULTIPART, vec![b'x'; 100_000], 400, "preamble"),
            (MULTIPART, ended(part("name=a", b"").repeat(10_001)), 413, "10,000 fields"),
        ] {
            let mut wire = running.connect();
            wire.send(post(&format!("content-type: {content_type}\r\ncontent-length: {}", body.len())));
            let _ = wire.conn.write_all(&body);
            let reply = wire.reply();
            assert!(reply.status == status && reply.text().1.contains(cause), "{cause}: {:?}", reply.text());
        }
        assert!(running.errors.is_empty());
    });
    let mut endless = posted(URL_ENCODED, Body::from_reader(io::repeat(b'a')));
    (0..2).for_each(|_| assert!(endless.form_value("a").unwrap_err().to_string().contains("32 MiB")));
}

#[test]
fn cookies_are_read_leniently_and_set_strictly() {
    let request =
        test::request("GET /").header("cookie", "junk; a=\"1 2\";b=x=y ;; a=3").header("cookie", "c=").build();
    let values = ["a", "b", "c", "junk", "A"].map(|name| request.cookie(name));
    assert_eq!(values, [Some("1 2".into()), Some("x=y".into()), Some("".into()), None, None]);
    let set = |cookie: Cookie<'static>| {
        let recorded = ResponseWriter::record(
            &handler_fn(move |response, _| response.set_cookie(cookie.clone())),
            &mut Request::default(),
        );
        recorded.map(|recorded| recorded.headers()["set-cookie"].clone())
    };
    assert_eq!(set(Cookie::build(("a", "1 2")).http_only(true).into()).unwrap(), "a=\"1 2\"; HttpOnly");
    let with_path = Cookie::build(("a", "1")).path("/é").into();
    for cookie in
        [Cookie::new("a", "1; Domain=b"), Cookie::new("a=b", "1"), Cookie::new("a", "x".repeat(5000)), with_path]
    {
        assert_eq!(set(cookie).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
    let request = test::request("GET /").header("authorization", "basic YTpiOmM=").build();
    assert_eq!(request.basic_auth(), Some(("a".into(), "b:c".into())));
}
