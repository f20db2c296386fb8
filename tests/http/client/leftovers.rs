//! What the client holds, and for how long. Each test that measures has a process of its own.

use super::{clients, listen, serve_in, text};
use crate::fixtures::keep_serving;
use crate::heap::bytes_in_use;
use crate::support::{PROCS, alone, on_procs, process, runtime, wait_until, watchdog};
use gopark::context::Context;
use gopark::http::{Client, Method, RequestBody, Server, handler_fn};
use gopark::process::Command;
use gopark::signal::{self, Signal};
use gopark::{Chan, go, scope};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

fn http2() -> Client {
    Client::new().unencrypted_http2(true)
}

#[test]
fn a_request_outlives_the_runtime_that_dialled_its_connection() {
    watchdog(|| {
        for client in clients() {
            let (server, dialler, (arrived, release)) = (runtime(2), runtime(1), (Chan::new(1), Chan::<()>::new(0)));
            let (arrive, released) = (arrived.clone(), release.clone());
            let url = serve_in(&server, move |response, request| {
                if request.uri().path() == "/held" {
                    arrive.send(()).unwrap();
                    released.recv();
                }
                response.write_all(b"ok")
            });
            assert_eq!(dialler.run(|| text(client.get(&url))), "ok");
            let held = server.go(move || text(client.get(&format!("{url}/held"))));
            arrived.recv();
            drop(dialler);
            release.close();
            assert_eq!(held.join().unwrap(), "ok");
        }
    });
}

#[test]
fn a_thousand_runtimes_that_used_the_client_a_child_and_a_signal_leave_nothing() {
    alone(|| {
        let server = runtime(1);
        let url = serve_in(&server, |response, _| response.write_all(b"ok"));
        let round = |number: usize| {
            runtime(PROCS[number % 3]).run(|| {
                assert_eq!(text(clients()[number % 2].get(&url)), "ok");
                let signals = signal::notify(&[Signal::User1]).unwrap();
                Command::new("kill").args(["-USR1", &std::process::id().to_string()]).spawn().unwrap();
                assert_eq!(signals.recv(), Some(Signal::User1));
            });
        };
        let at_rest = || {
            wait_until(|| server.stats().goroutines == 1);
            [process::threads(), process::descriptors(), bytes_in_use(), process::memory("VmRSS")]
        };
        (0..100).for_each(round);
        let before = at_rest();
        (0..1000).for_each(round);
        wait_until(|| process::descriptors() <= before[1]);
        let after = at_rest();
        // An M or two may have been started since, and caches may have grown.
        let slack = [8, 0, 100_000, 4_000_000];
        assert!((0..4).all(|index| after[index] <= before[index] + slack[index]), "{before:?} became {after:?}");
        println!("threads, descriptors, heap and resident bytes: {before:?}, and then {after:?}");
    });
}

#[test]
fn small_reads_of_an_upload_take_little_memory() {
    struct Drip(Arc<AtomicUsize>, usize);

    impl Read for Drip {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.fetch_max(bytes_in_use(), SeqCst);
            self.1 -= 1;
            buffer[0] = b'x';
            Ok(usize::from(self.1 > 0))
        }
    }

    alone(|| {
        on_procs(2, || {
            // It takes nothing, so every piece stays with the client.
            let (peak, before) = (Arc::new(AtomicUsize::new(0)), bytes_in_use());
            let (near, far) = gopark::net::pipe();
            let client = http2().dial_with(move |_, _| Ok(gopark::net::AnyConn::new(near.clone())));
            let reader = Drip(peak.clone(), 2000);
            go(move || client.post("http://test/", "x/y", RequestBody::from_reader(reader)).map(drop));
            wait_until(|| Arc::strong_count(&peak) == 1);
            assert!(peak.load(SeqCst) < before + 4_000_000, "{} bytes", peak.load(SeqCst) - before);
            drop(far);
        })
    });
}

#[test]
fn a_request_that_is_given_up_in_line_for_a_stream_is_freed_and_never_sent() {
    alone(|| {
        on_procs(2, || {
            let ((listener, url), paths, release) = (listen(), Chan::new(100), Chan::<()>::new(0));
            let (seen, released) = (paths.clone(), release.clone());
            let handler = handler_fn(move |_, request| {
                seen.send(request.uri().path().to_owned()).unwrap();
                released.recv();
                Ok(())
            });
            keep_serving(Server::new(handler).max_concurrent_streams(1), listener);
            let (client, url) = (&http2(), &url);
            scope(|s| {
                s.go(|| client.get(&format!("{url}/first")).unwrap());
                assert_eq!(paths.recv().unwrap(), "/first");
                let before = bytes_in_use();
                for _ in 0..20 {
                    let (brief, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
                    let request = Client::request(Method::POST, &format!("{url}/late"), vec![0; 1 << 20]).unwrap();
                    client.send_context(&brief, request).unwrap_err();
                }
                assert!(bytes_in_use() < before + (1 << 20));
                release.close();
            });
            client.get(&format!("{url}/last")).unwrap();
            assert_eq!(paths.try_iter().collect::<Vec<_>>(), ["/last"]);
        })
    });
}

#[test]
fn responses_that_nobody_reads_hold_a_mebibyte_each_and_hold_up_no_other() {
    alone(|| {
        on_procs(2, || {
            let (written, (listener, url)) = (Chan::new(100), listen());
            let report = written.clone();
            let handler = handler_fn(move |response, request| {
                if request.uri().path() == "/endless" {
                    while response.write_all(&[0; 1 << 16]).is_ok() {}
                    report.send(response.bytes_written()).unwrap();
                }
                Ok(())
            });
            keep_serving(Server::new(handler).stall_timeout(Duration::from_millis(500)).on_error(|_| ()), listener);
            let client = http2();
            let _unread: Vec<_> = (0..10).map(|_| client.get(&format!("{url}/endless")).unwrap()).collect();
            assert!(written.iter().take(10).all(|bytes| bytes < 3 << 19));
            assert_eq!(text(client.get(&url)), "");
        })
    });
}

#[test]
fn a_response_that_has_all_come_holds_no_stream_although_nobody_reads_it() {
    on_procs(2, || {
        let (listener, url) = listen();
        let handler = handler_fn(|response, _| response.flush().and_then(|()| response.write_all(b"ok")));
        keep_serving(Server::new(handler).max_concurrent_streams(1), listener);
        let client = http2();
        let unread: Vec<_> = (0..20).map(|_| client.get(&url)).collect();
        assert!(unread.into_iter().all(|response| text(response) == "ok"));
    });
}
