//! Servers that never get to the point.

use super::{OK, answer, assert_fails, listen, serve, text, wait_for_close};
use crate::support::{on_all_procs, on_procs};
use gopark::http::{Client, RequestBody};
use gopark::net::{self, AnyConn, Pipe};
use gopark::{go, sim, time};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

/// For a simulation. `script` plays the server once the request has begun to arrive.
fn against(client: Client, script: fn(Pipe) -> io::Result<()>) -> Client {
    client.dial_with(move |_, _| {
        let (near, mut far) = net::pipe();
        go(move || far.read_exact(&mut [0]).and_then(|()| script(far)));
        Ok(AnyConn::new(near))
    })
}

fn say_and_listen(mut conn: Pipe, words: &str) -> io::Result<()> {
    let mut listener = conn.clone();
    go(move || io::copy(&mut listener, &mut io::sink()));
    conn.write_all(words.as_bytes())
}

#[test]
fn a_server_that_goes_silent_is_given_five_minutes() {
    let scripts: [fn(Pipe) -> io::Result<()>; 3] = [
        |conn| say_and_listen(conn, ""),
        |conn| say_and_listen(conn, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"),
        |_deaf| {
            time::sleep(60 * MINUTE);
            Ok(())
        },
    ];
    for script in scripts {
        sim::run(1, move || {
            let (client, start) = (against(Client::new(), script), time::now());
            let body =
                client.post("http://test/", "x/y", "x").and_then(|response| io::read_to_string(response.into_body()));
            assert_fails(body, ErrorKind::TimedOut, "no progress");
            assert_eq!(time::since(start), 5 * MINUTE);
        });
    }
}

#[test]
fn a_slow_upload_or_a_time_out_of_the_callers_is_no_stall() {
    struct Slow;

    impl Read for Slow {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            time::sleep(18 * MINUTE);
            Ok(0)
        }
    }

    sim::run(1, || {
        let in_20_minutes = |mut conn: Pipe| {
            say_and_listen(conn.clone(), "")?;
            time::sleep(20 * MINUTE);
            conn.write_all(OK.as_bytes())
        };
        let slow_reader = |mut conn: Pipe| {
            for _ in 0..10 {
                time::sleep(4 * MINUTE);
                conn.read_exact(&mut vec![0; 500_000])?;
            }
            say_and_listen(conn, OK)
        };
        let post = |script, body| text(against(Client::new(), script).post("http://test/", "x/y", body));
        assert_eq!(post(in_20_minutes as fn(_) -> _, RequestBody::from_reader(Slow)), "ok");
        assert_eq!(post(slow_reader, vec![0; 5_000_000].into()), "ok");
        assert_eq!(text(against(Client::new().timeout(30 * MINUTE), in_20_minutes).get("http://test/")), "ok");
    });
}

#[test]
fn what_a_server_can_repeat_for_ever_is_bounded() {
    on_all_procs(|| {
        let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
        for (start, refrain, words) in [("", "HTTP/1.1 103 Early Hints\r\n\r\n", "has sent"), (chunked, "0", "framing")]
        {
            let (listener, url) = listen();
            let server = go(move || {
                let (mut conn, refrain) = (answer(&listener, start), refrain.repeat(1000));
                while conn.write_all(refrain.as_bytes()).is_ok() {}
            });
            let body = Client::new().get(&url).and_then(|response| io::read_to_string(response.into_body()));
            assert_fails(body, ErrorKind::InvalidData, words);
            server.join().unwrap();
        }
    });
}

#[test]
fn a_redirect_whose_body_never_comes_is_followed() {
    on_procs(2, || {
        let ((listener, url), target) = (listen(), serve(|response, _| response.write_all(b"there")));
        let moved = format!("HTTP/1.1 302 Found\r\nlocation: {target}\r\ncontent-length: 9\r\n\r\n");
        go(move || wait_for_close(&answer(&listener, &moved)));
        assert_eq!(text(Client::new().get(&url)), "there");
    });
}

#[test]
fn the_limit_on_a_stall_can_be_changed() {
    sim::run(1, || {
        let (client, start) = (Client::new().timeout(60 * MINUTE).stall_timeout(MINUTE), time::now());
        assert!(against(client, |conn| say_and_listen(conn, "")).get("http://test/").is_err());
        assert_eq!(time::since(start), MINUTE);
    });
}
