//! What every port must do.

use super::*;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

const TOKEN: u64 = u64::MAX - 1;
/// A wait that takes this long has lost its event.
const PATIENCE: Duration = Duration::from_secs(60);

/// Whether the pending edges are readable, writable and exceptional. A port may report them one by one.
fn edges(selector: &Selector) -> [bool; 3] {
    let mut events = Events::new();
    selector.poll(&mut events);
    assert!(events.iter().all(|event| event.token == TOKEN));
    let any = |has: fn(Event) -> bool| events.iter().any(has);
    [any(|event| event.readable), any(|event| event.writable), any(|event| event.exceptional)]
}

fn time_of_wait(selector: &Selector, limit: Duration) -> Duration {
    let (mut events, start) = (Events::new(), Instant::now());
    selector.wait(&mut events, Some(limit));
    assert_eq!(events.iter().count(), 0);
    start.elapsed()
}

#[test]
fn the_present_state_and_each_edge_are_reported_once() {
    let (selector, (near, mut far)) = (Selector::new().unwrap(), UnixStream::pair().unwrap());
    far.write_all(b"early").unwrap();
    selector.register(near.as_fd(), TOKEN).unwrap();
    assert_eq!([edges(&selector), edges(&selector)], [[true, true, false], [false; 3]]);
    far.write_all(b"more").unwrap();
    assert!(matches!([edges(&selector), edges(&selector)], [[true, _, false], [false, false, false]]));
    drop(far);
    assert_eq!(edges(&selector), [true; 3]);
}

#[test]
fn a_writer_hears_that_the_reader_left_before_it_registered() {
    let (selector, (_, writer)) = (Selector::new().unwrap(), io::pipe().unwrap());
    selector.register(writer.as_fd(), TOKEN).unwrap();
    assert_eq!(edges(&selector), [true; 3]);
}

#[test]
fn a_deregistered_descriptor_is_silent() {
    let (selector, (near, mut far)) = (Selector::new().unwrap(), UnixStream::pair().unwrap());
    selector.register(near.as_fd(), TOKEN).unwrap();
    selector.deregister(near.as_fd()).unwrap();
    far.write_all(b"unheard").unwrap();
    assert_eq!(edges(&selector), [false; 3]);
}

#[test]
fn interrupts_outlast_polls_and_end_one_wait() {
    let (selector, short) = (Selector::new().unwrap(), Duration::from_millis(5));
    for _ in 0..2 {
        selector.interrupt();
        selector.interrupt();
        assert_eq!([edges(&selector), edges(&selector)], [[false; 3]; 2]);
        assert!(time_of_wait(&selector, PATIENCE) < PATIENCE);
        assert!(time_of_wait(&selector, short) >= short);
    }
}

#[test]
fn a_buried_file_is_closed_and_its_number_is_dead() {
    let (near, mut far) = UnixStream::pair().unwrap();
    let mut near = File::from(OwnedFd::from(near));
    close_keeping_number(near.as_fd()).unwrap();
    assert!(near.read(&mut [0]).is_err() && near.write(b"x").is_err());
    assert_eq!(far.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_write_to_a_closed_pipe_survives_the_default_action() {
    // SAFETY: the default action is a valid one, and no other test here writes to a closed pipe.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let (_, writer) = io::pipe().unwrap();
    let error = without_sigpipe(writer.as_fd(), || (&writer).write(b"x")).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::BrokenPipe);
}

#[test]
fn a_thread_that_computes_uses_processor_time() {
    let (probe, start) = (ThreadProbe::of_this_thread(), Instant::now());
    let enough = probe.cpu_time() + Duration::from_millis(1);
    while probe.cpu_time() < enough {
        assert!(start.elapsed() < PATIENCE);
    }
}
