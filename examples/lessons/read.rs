//! The path of a `read`: see `docs/lessons/read.md`.

mod lab;

use gopark::Runtime;
use gopark::net::Polled;
use lab::{Experiment, Result};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

const STEPS: &[&str] = &["run", "poll_open", "poll_desc", "park", "release_p", "netpoll", "enqueue", "exit"];

fn main() -> ExitCode {
    lab::teach(|| {
        follow("1. The data is there before the read.", "read-at-once", |runtime, socket, mut peer| {
            peer.write_all(b"hello")?;
            Ok(lab::finish(lab::start(runtime, "reader", move || read(&socket)))?)
        })?;
        println!();
        follow("2. The data comes later.", "read-and-park", |runtime, socket, mut peer| {
            let reader = lab::start(runtime, "reader", move || read(&socket));
            lab::wait_until_idle(runtime);
            peer.write_all(b"hello")?;
            Ok(lab::finish(reader)?)
        })
    })
}

type Scene = fn(&Runtime, Polled<UnixStream>, UnixStream) -> Result<Vec<String>>;

fn follow(title: &str, name: &str, scene: Scene) -> Result {
    let (calls, mut trace) = Experiment::new(name).run(|runtime| {
        let (socket, peer) = UnixStream::pair()?;
        scene(runtime, Polled::new(socket)?, peer)
    })?;
    // The reader's name and its life are of interest. The runtime's start and end are not.
    let position = |kind: &str| trace.events.iter().position(|event| event["kind"] == kind).ok_or("no reader ran");
    let (spawn, run, exit) = (position("spawn")?, position("run")?, position("exit")?);
    trace.events = [&trace.events[spawn..=spawn], &trace.events[run..=exit]].concat();
    println!("{title}");
    trace.tell(STEPS);
    println!("  read(2) gave: {}", calls.join(", then "));
    Ok(())
}

/// One read, and what each of its system calls gave. `Polled` has a socket's loop, and lets us make the call.
fn read(socket: &Polled<UnixStream>) -> io::Result<Vec<String>> {
    let mut calls = Vec::new();
    socket.read_with(|mut socket| {
        let result = socket.read(&mut [0; 64]);
        calls.push(match &result {
            Ok(count) => format!("{count} bytes"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => "EAGAIN".into(),
            Err(error) => error.to_string(),
        });
        result
    })?;
    Ok(calls)
}
