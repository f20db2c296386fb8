//! Edge against level triggering: see `docs/lessons/edges.md`.

mod lab;

use gopark::net::UnixStream;
use gopark::{Chan, time};
use lab::kernel::{KernelPoller, Trigger};
use lab::{Experiment, Result};
use serde_json::json;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

const SOCKETS: usize = 50;
const POLLS: usize = 5;
const MESSAGE: &[u8] = b"ping";

fn main() -> ExitCode {
    lab::teach(|| {
        println!("The kernel's poller, with {SOCKETS} sockets. Events from {POLLS} polls in a row, after:");
        count_events("level", Trigger::Level)?;
        count_events("edge", Trigger::Edge)?;
        println!("\ngopark, with {SOCKETS} goroutines. Each reads 1 byte of {}, waits, and reads on.", MESSAGE.len());
        count_wakes()
    })
}

fn pairs() -> io::Result<Vec<(UnixStream, UnixStream)>> {
    (0..SOCKETS).map(|_| UnixStream::pair()).collect()
}

fn count_events(name: &str, trigger: Trigger) -> Result {
    let (poller, pairs) = (KernelPoller::new()?, pairs()?);
    pairs.iter().try_for_each(|(socket, _)| poller.watch(socket, trigger))?;
    let after = |what: &str, step: fn(&UnixStream, &UnixStream) -> io::Result<()>| -> Result {
        pairs.iter().try_for_each(|(socket, peer)| step(socket, peer))?;
        let counts = (0..POLLS).map(|_| Ok(format!("{:>4}", poller.poll()?))).collect::<Result<String>>()?;
        println!("  {:<32}{counts}", format!("{name}, {what}:"));
        Ok(())
    };
    after("data arrives", |_, mut peer| peer.write_all(MESSAGE))?;
    after("a part is read", |mut socket, _| socket.read_exact(&mut [0]))?;
    after("more arrives", |_, mut peer| peer.write_all(b"!"))?;
    after("all is read", |mut socket, _| socket.read_exact(&mut [0; MESSAGE.len()]))
}

fn count_wakes() -> Result {
    // They outlive the experiment, because a close is an edge too.
    let pairs = pairs()?;
    let ((polls, bytes), trace) = Experiment::new("edges").run(|runtime| {
        let go_on = Chan::<()>::new(0);
        let start_reader = |(socket, _): &(UnixStream, _)| {
            let (mut socket, go_on) = (socket.clone(), go_on.clone());
            lab::start(runtime, "reader", move || -> io::Result<usize> {
                let first = socket.read(&mut [0])?;
                go_on.recv();
                Ok(first + socket.read(&mut [0; MESSAGE.len()])?)
            })
        };
        let readers: Vec<_> = pairs.iter().map(start_reader).collect();
        lab::wait_until_idle(runtime);
        pairs.iter().try_for_each(|(_, peer)| (&*peer).write_all(MESSAGE))?;

        // A P polls each time that it runs out of work, as it does when this goroutine sleeps.
        let before = runtime.stats().polls;
        runtime.run(|| (0..POLLS * 4).for_each(|_| time::sleep(Duration::from_millis(1))));
        let polls = runtime.stats().polls - before;
        go_on.close();
        Ok((polls, readers.into_iter().map(lab::finish).sum::<io::Result<usize>>()?))
    })?;
    println!("  polls while data lay unread:    {polls:>4}");
    let edges = trace.count(json!({"kind": "poll_desc", "slot": "rg", "cause": "edge"}));
    println!("  read edges:                     {edges:>4}");
    println!("  parks in read:                  {:>4}", trace.count(json!({"kind": "park", "reason": "IO wait"})));
    println!("  bytes read:                     {bytes:>4}");
    Ok(())
}
