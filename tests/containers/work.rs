//! Programs that must do in a container what they do outside it.

use crate::support::child::endings;
use crate::support::{self, is_lean};
use gopark::net::{TcpListener, TcpStream};
use gopark::time::{self, Duration, Instant};
use gopark::{Chan, Runtime, debug, fs, go, process, scope, yield_now};
use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::iter;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Barrier};

/// Checks that `body` succeeds in a child, on each number of Ps, and that the runtime reports nothing.
#[track_caller]
pub fn is_silent(body: impl FnOnce()) {
    for ending in endings(&[], body) {
        assert_eq!((ending.status, &ending.text[..]), (0, ""));
    }
}

/// Uses each part of the runtime that asks something of the system.
pub fn everything() {
    let runtime = support::build(Runtime::builder());
    assert!(is_lean() || runtime.fallback_reason().is_none(), "{:?}", runtime.fallback_reason());
    runtime.run(|| {
        sockets();
        files();
        timers();
        blocked_threads();
        assert_eq!(process::Command::new("/bin/sh").args(["-c", "exit 3"]).status().unwrap().code(), Some(3));
        assert!(debug::dump().contains("\"main\""));
    });
    Runtime::thread_per_goroutine().unwrap().run(sockets);
}

fn sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let echo = go(move || listener.accept().and_then(|(conn, _)| io::copy(&mut &conn, &mut &conn)));
    client.write_all(b"x").unwrap();
    client.read_exact(&mut [0]).unwrap();
    client.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);

    // A number that has been given out stays taken, by something on which every call fails.
    let number = client.as_raw_fd();
    client.close().unwrap();
    assert_eq!(echo.join().unwrap().unwrap(), 1);
    let mut byte = [0u8];
    // SAFETY: the byte outlives the calls, and `client` keeps the number.
    unsafe {
        assert_eq!(libc::fcntl(number, libc::F_GETFD), libc::FD_CLOEXEC);
        assert_eq!(
            [libc::read(number, byte.as_mut_ptr().cast(), 1), libc::write(number, byte.as_ptr().cast(), 1)],
            [-1; 2]
        );
        assert_eq!(libc::openat(number, c".".as_ptr(), libc::O_RDONLY), -1);
    }
}

pub fn files() {
    assert!(fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap().starts_with(b"[package]"));
    let (mut reader, mut writer) = fs::pipe().unwrap();
    let reading = go(move || reader.read_to_end(&mut Vec::new()));
    writer.write_all(&vec![0; 1 << 20]).unwrap();
    black_box(writer.as_raw_fd());
    writer.close().unwrap();
    assert_eq!(reading.join().unwrap().unwrap(), 1 << 20);
}

/// The last is long enough for the search for a deadlock to come by.
fn timers() {
    for micros in [1, 300, 1500, 250_000] {
        let (start, duration) = (Instant::now(), Duration::from_micros(micros));
        time::sleep(duration);
        assert!(start.elapsed() >= duration);
    }
}

/// None goes on unless all have lost their Ps.
fn blocked_threads() {
    const COUNT: usize = 50;
    let all: Vec<_> = iter::repeat_n(Arc::new(Barrier::new(COUNT)), COUNT).map(|it| go(move || it.wait())).collect();
    all.into_iter().for_each(|goroutine| _ = goroutine.join().unwrap());
}

/// Two goroutines that give sysmon no cause: each yields after some microseconds of work. They stop once `is_done`.
pub fn take_turns(mut is_done: impl FnMut() -> bool + Send) {
    let stop = Chan::<()>::new(1);
    let take_turn = || {
        (0..2000).for_each(|number| _ = black_box(number));
        yield_now();
    };
    scope(|s| {
        s.go(|| {
            while stop.is_empty() {
                take_turn();
            }
        });
        while !is_done() {
            (0..100).for_each(|_| take_turn());
        }
        stop.send(()).unwrap();
    });
}
