//! The requests. Under faults one may fail, but it may never be late or give a wrong answer.

use super::one_in;
use super::site::{Hop, Ledger, Site};
use crate::fixtures::*;
use gopark::context::Context;
use gopark::http::{Client, HeaderValue, Method, RequestBody, Response};
use gopark::net::{self, Shutdown};
use gopark::{go, sim, time};
use std::io::{self, Read, Write};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Caller {
    client: Client,
    proxy: String,
    ledger: Ledger,
}

/// One request's content.
struct Job {
    number: u64,
    content: Vec<u8>,
}

type Call = fn(&Caller, &Job) -> io::Result<()>;

const CALLS: &[(&str, Call)] = &[
    ("whole", |caller, job| expect_body(caller.client.get(&caller.url("whole", job))?, 200, &job.content)),
    ("pieces", |caller, job| expect_body(caller.client.get(&caller.url("pieces", job))?, 200, &job.content)),
    ("post", Caller::post),
    ("post", Caller::post),
    ("refused post", Caller::refused_post),
    ("broken", Caller::broken),
    ("impatient", Caller::impatient),
    ("file", Caller::file),
    ("tunnel", Caller::tunnel),
];

impl Caller {
    pub fn new(site: &Site, hop: Hop) -> Caller {
        let client = hop.client().timeout(TIMEOUT).max_connections_per_host(one_in(4).then_some(1));
        Caller { client, proxy: hop.url(&site.proxy), ledger: site.ledger.clone() }
    }

    pub fn call_at_random(&self, may_fail: bool) {
        let (number, longest) = (sim::random(..), if one_in(16) { 200_000 } else { 3000 });
        let job = Job { number, content: pattern(number, sim::random(..longest) as usize) };
        let ((name, call), start) = (CALLS[sim::random(..CALLS.len() as u64) as usize], time::now());
        let result = call(self, &job);
        assert!(may_fail || result.is_ok(), "{name}, on a healthy network: {result:?}");
        assert!(time::since(start) <= TIMEOUT, "{name} has outlasted its time-out: {result:?}");
    }

    fn url(&self, route: &str, job: &Job) -> String {
        format!("{}/{route}/{}/{}", self.proxy, job.number, job.content.len())
    }

    fn send_content(&self, route: &str, job: &Job) -> io::Result<Response> {
        let content = job.content.clone();
        let body = if one_in(2) { content.into() } else { RequestBody::from_reader(io::Cursor::new(content)) };
        let mut request = Client::request(Method::POST, &self.url(route, job), body)?;
        if one_in(4) {
            request.headers_mut().insert("expect", HeaderValue::from_static("100-continue"));
        }
        self.client.send(request)
    }

    fn post(&self, job: &Job) -> io::Result<()> {
        expect_body(self.send_content("echo", job)?, 200, &job.content)?;
        assert!(self.ledger.lock().unwrap().contains(&job.number));
        Ok(())
    }

    fn refused_post(&self, job: &Job) -> io::Result<()> {
        expect_body(self.send_content("refuse", job)?, 403, b"unread\n")
    }

    fn broken(&self, job: &Job) -> io::Result<()> {
        let whole =
            self.client.get(&self.url("broken", job)).and_then(|response| expect_body(response, 200, &job.content));
        assert!(whole.is_err(), "a response that its handler gave up on has come to an end");
        Ok(())
    }

    /// Leaves at any point, which must not harm the requests that come next.
    fn impatient(&self, job: &Job) -> io::Result<()> {
        let (context, _cancel) = Context::background().with_timeout(MILLISECOND * sim::random(..150) as u32);
        let request = Client::request(Method::GET, &self.url("pieces", job), ())?;
        if let Some(response) = self.client.send_context(&context, request).ok().filter(|_| one_in(2)) {
            let _ = expect_body(response, 200, &job.content);
        }
        Ok(())
    }

    fn file(&self, _: &Job) -> io::Result<()> {
        let text = include_bytes!("../../../LICENSE-MIT");
        let mut request = Client::request(Method::GET, &format!("{}/LICENSE-MIT", self.proxy), ())?;
        if one_in(2) {
            return expect_body(self.client.send(request)?, 200, text);
        }
        request.headers_mut().insert("range", HeaderValue::from_static("bytes=0-2,20-29"));
        let parts = io::read_to_string(expect_status(self.client.send(request)?, 206)?.into_body())?;
        assert!(parts.contains(str::from_utf8(&text[20..30]).unwrap()) && parts.ends_with("--\r\n"));
        Ok(())
    }

    fn tunnel(&self, job: &Job) -> io::Result<()> {
        let (deadline, mut request) =
            (time::now() + TIMEOUT, Client::request(Method::GET, &self.url("tunnel", job), ())?);
        for (name, value) in [("connection", "upgrade"), ("upgrade", "echo")] {
            request.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        let mut conn: net::AnyConn = expect_status(self.client.send(request)?, 101)?.into_body().into_conn()?;
        conn.set_deadline(Some(deadline))?;
        let (mut writer, content) = (conn.clone(), job.content.clone());
        go(move || writer.write_all(&content).and_then(|()| writer.shutdown(Shutdown::Write)));
        let mut echoed = vec![0; job.content.len()];
        conn.read_exact(&mut echoed).map(|()| assert!(echoed == job.content))
    }
}

/// The proxy's own 502 and 504 count as failures. Any other status is a wrong answer.
fn expect_status(response: Response, expected: u16) -> io::Result<Response> {
    match response.status().as_u16() {
        status if status == expected => Ok(response),
        status @ (502 | 504) => Err(io::Error::other(format!("status {status}"))),
        status => panic!("status {status} in place of {expected}: {:?}", io::read_to_string(response.into_body())),
    }
}

fn expect_body(response: Response, status: u16, expected: &[u8]) -> io::Result<()> {
    let mut body = Vec::new();
    let result = expect_status(response, status)?.into_body().read_to_end(&mut body);
    assert!(expected.starts_with(&body), "a response has wrong bytes");
    result.map(|len| assert_eq!(len, expected.len(), "a response that was cut short has come to an end"))
}
