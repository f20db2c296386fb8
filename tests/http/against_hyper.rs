//! Our server and hyper's are sent the same generated and mangled requests, in pieces of random sizes.
//!
//! Their handlers must see the same requests. One server may stop sooner only for a reason that is listed here.
//! `GOPARK_TEST_CASES` sets how many connections are tried.

use crate::fixtures::server;
use crate::support::on_procs;
use fastrand::Rng;
use gopark::http::RequestExt;
use gopark::net::{Addr, AnyConn, Conn, Listener};
use hyper::body::{Body, Incoming};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Instant;

/// What only we refuse, by the words of our answer.
const OUR_REFUSALS: [(&str, &str); 9] = [
    ("no host has", "RFC 9112, 3.2: an invalid Host gets a 400"),
    ("exactly one Host", "3.2, which hyper leaves to its caller"),
    ("both a Transfer-Encoding and a Content-Length", "6.1: a server may reject it"),
    ("chunked once", "6.1: chunked must not be applied twice, and an empty coding is ambiguous"),
    ("only transfer coding", "6.1: a coding that is not understood should get a 501"),
    ("extension is malformed", "7.1.1: no control byte, and no open quotation"),
    ("size is not a hexadecimal", "7.1: a size has at least one digit"),
    ("trailers are malformed", "7.1.2: each field line ends with CRLF"),
    ("does not end with CRLF", "7.1"),
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn generate(rng: &mut Rng) -> String {
    let method = pick(rng, &["GET", "POST", "POST", "PUT", "HEAD", "OPTIONS", "M-SEARCH"]);
    let target = pick(rng, &["/", "/a/b?c=d", "/%41//..", "http://test/x", "*", "/é"]);
    let version = if rng.u8(..10) == 0 { "1.0\r\nConnection: keep-alive" } else { "1.1" };
    let mut text = format!("{}{method} {target} HTTP/{version}\r\nHost: test\r\n", pick(rng, &["", "", "", "\r\n"]));
    for _ in 0..rng.u8(..3) {
        text += pick(rng, &["X-A: 1\r\n", "x-a:\r\n", "Accept:  a, b \r\n", "X-B: é\t\"\r\n", "Cookie: a=b\n"]);
    }
    let content =
        |rng: &mut Rng| pick(rng, &["a", "0\r\n\r\n", "hello, world", "GET /inner HTTP/1.1\r\nHost: test\r\n\r\n"]);
    let odd =
        ["Content-Length: 5", "Transfer-Encoding: chunked", "Transfer-Encoding: gzip", "Connection: close", "Host: b"];
    if rng.u8(..12) == 0 {
        text += &format!("{}\r\n", pick(rng, &odd));
    }
    match rng.u8(..3) {
        0 => text + "\r\n",
        1 => {
            let content = content(rng);
            format!("{text}{}: {}\r\n\r\n{content}", pick(rng, &["Content-Length", "content-length"]), content.len())
        }
        _ => {
            text += &format!("Transfer-Encoding: {}\r\n\r\n", pick(rng, &["chunked", "chunked", "Chunked"]));
            for _ in 0..rng.u8(..4) {
                let (content, extension) = (content(rng), pick(rng, &["", "", ";a", " ;a=b", ";a=\"b;\\\"\""]));
                text += &format!("{}{:x}{extension}\r\n{content}\r\n", pick(rng, &["", "00"]), content.len());
            }
            text + "0\r\n" + pick(rng, &["", "", "Sum: 1\r\n", "A: 1\r\nB: 2\r\n"]) + "\r\n"
        }
    }
}

fn mangle(rng: &mut Rng, bytes: &mut Vec<u8>) {
    const TELLING: &[u8] = b"\r\n\r\n \t:;,\"\\+-0159afx\0\x0b\x7f\xff";
    let (at, byte) = (rng.usize(..bytes.len()), TELLING[rng.usize(..TELLING.len())]);
    // Framing is decided at the ends of lines.
    let at =
        if rng.bool() { bytes[at..].iter().position(|&byte| byte == b'\r').map_or(at, |end| at + end) } else { at };
    let at = (at + rng.usize(..4)).saturating_sub(1).min(bytes.len() - 1);
    match rng.u8(..4) {
        0 => bytes[at] = byte,
        1 => bytes.insert(at, byte),
        2 => _ = bytes.remove(at),
        _ => _ = bytes.splice(at..at, bytes[at..].iter().take(rng.usize(..20)).copied().collect::<Vec<_>>()),
    }
}

/// A connection from which each read takes one piece, and a listener that gives it once.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<Tape>>);

#[derive(Default)]
struct Tape {
    pieces: VecDeque<VecDeque<u8>>,
    written: Vec<u8>,
    is_accepted: bool,
}

impl Script {
    fn new(rng: &mut Rng, mut bytes: &[u8]) -> Script {
        let (script, longest) = (Script::default(), [1, 7, 60, 5000][rng.usize(..4)]);
        while let Some(piece @ [_, ..]) = bytes.split_off(..rng.usize(1..=longest).min(bytes.len())) {
            script.0.lock().unwrap().pieces.push_back(piece.to_vec().into());
        }
        script
    }

    fn written(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap().written).into()
    }
}

impl Conn for Script {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let pieces = &mut self.0.lock().unwrap().pieces;
        let count = pieces.front_mut().map_or(Ok(0), |piece| piece.read(buffer));
        if pieces.front().is_some_and(VecDeque::is_empty) {
            pieces.pop_front();
        }
        count
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut self.0.lock().unwrap().written, bytes)
    }

    fn close(&self) -> io::Result<()> {
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Addr> {
        Ok(Addr::Other("script".into()))
    }

    fn peer_addr(&self) -> io::Result<Addr> {
        Conn::local_addr(self)
    }

    fn set_read_deadline(&self, _: Option<Instant>) -> io::Result<()> {
        Ok(())
    }

    fn set_write_deadline(&self, _: Option<Instant>) -> io::Result<()> {
        Ok(())
    }
}

impl Listener for Script {
    fn accept(&self) -> io::Result<(AnyConn, Addr)> {
        if std::mem::replace(&mut self.0.lock().unwrap().is_accepted, true) {
            return Err(gopark::net::closed_error());
        }
        Ok((AnyConn::new(self.clone()), self.peer_addr()?))
    }

    fn close(&self) -> io::Result<()> {
        Ok(())
    }

    fn local_addr(&self) -> io::Result<Addr> {
        self.peer_addr()
    }
}

impl hyper::rt::Read for Script {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut cursor: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut buffer = vec![0; cursor.remaining()];
        Poll::Ready(Conn::read(&*self, &mut buffer).map(|count| cursor.put_slice(&buffer[..count])))
    }
}

impl hyper::rt::Write for Script {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Conn::write(&*self, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// All of a request but its `Host`, which we put in a normal form, and a repeated length, which hyper drops.
fn describe<B>(
    request: &::http::Request<B>,
    uri: &::http::Uri,
    body: &[u8],
    trailers: Option<&::http::HeaderMap>,
) -> String {
    let fields = request.headers().iter().filter(|(name, _)| *name != "host" && *name != "content-length");
    let mut fields = Vec::from_iter(fields.map(|(name, value)| format!("{name}: {}", value.as_bytes().escape_ascii())));
    fields.sort();
    format!("{} {uri} {:?} {fields:?} {} {trailers:?}", request.method(), request.version(), body.escape_ascii())
}

/// The requests whose bodies were read whole.
fn seen_by_ours(script: Script) -> Vec<String> {
    let seen = gopark::Chan::new(100);
    let closes = seen.close_on_drop();
    let report = seen.clone();
    let server = server(move |_, request| {
        let (_held_until_the_connection_ends, mut body) = (&closes, Vec::new());
        request.body_mut().read_to_end(&mut body)?;
        report
            .send(describe(request, request.received_uri(), &body, request.body().trailers()))
            .map_err(io::Error::other)
    });
    assert!(server.serve(script).is_err());
    drop(server);
    seen.iter().collect()
}

fn seen_by_hyper(script: Script) -> Vec<String> {
    let seen = &Mutex::new(Vec::new());
    let service = hyper::service::service_fn(|mut request: ::http::Request<Incoming>| {
        let (mut body, mut trailers) = (Vec::new(), None);
        poll_fn(move |context| {
            while let Some(frame) = ready!(Pin::new(request.body_mut()).poll_frame(context)).transpose()? {
                frame.into_data().map_or_else(|frame| trailers = frame.into_trailers().ok(), |data| body.extend(data));
            }
            seen.lock().unwrap().push(describe(&request, request.uri(), &body, trailers.as_ref()));
            Poll::Ready(Ok::<_, hyper::Error>(::http::Response::new(String::new())))
        })
    });
    let _ =
        gopark::block_on(hyper::server::conn::http1::Builder::new().half_close(true).serve_connection(script, service));
    std::mem::take(&mut seen.lock().unwrap())
}

#[test]
fn our_handlers_see_what_hypers_do() {
    on_procs(2, || {
        let cases = std::env::var("GOPARK_TEST_CASES").map_or(4000, |cases| cases.parse().unwrap());
        let (mut agreed, mut refused) = (0, 0);
        for seed in 0..cases {
            let rng = &mut Rng::with_seed(seed);
            let mut bytes = String::from_iter((0..rng.u8(1..4)).map(|_| generate(rng))).into_bytes();
            (0..rng.u8(..3)).for_each(|_| mangle(rng, &mut bytes));
            let script = Script::new(rng, &bytes);
            let (ours, theirs) = (seen_by_ours(script.clone()), seen_by_hyper(Script::new(rng, &bytes)));
            let answers = script.written();
            let last_answer = answers.rsplit("\r\n\r\n").next().unwrap();
            // The answer to a HEAD has no words.
            let is_wordless =
                theirs.get(ours.len()).is_some_and(|next| next.starts_with("HEAD")) && last_answer.is_empty();
            let is_justified = theirs.starts_with(&ours)
                && answers.contains("connection: close")
                && (is_wordless || OUR_REFUSALS.iter().any(|(words, _)| last_answer.contains(words)));
            let sent = bytes.escape_ascii();
            assert!(
                ours == theirs || is_justified,
                "seed {seed}: {sent}\nours: {ours:#?}\nhyper's: {theirs:#?}\n{answers}"
            );
            (agreed, refused) = (agreed + ours.len(), refused + u64::from(last_answer.ends_with('\n')));
        }
        println!("{agreed} requests were seen alike, and {refused} connections were refused");
        assert!(agreed as u64 > cases / 2 && refused > cases / 10);
    });
}
