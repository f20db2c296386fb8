//! Why `find_runnable` needs sysmon behind it: see `docs/lessons/sysmon.md`.

mod lab;

use gopark::net::UnixStream;
use gopark::{Runtime, yield_now};
use lab::{Experiment, PATIENCE, Result, SHORT_PATIENCE};
use serde_json::json;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

const MESSAGES: usize = 7;
/// What the busy goroutine does between yields.
const WORK: Duration = Duration::from_micros(15);

fn main() -> ExitCode {
    lab::teach(|| {
        println!("1. {MESSAGES} messages come, one by one, while a goroutine that yields keeps the only P busy.");
        println!("  {:<30}{:>12}{:>12}{:>12}{:>14}", "", "read while", "found by", "found by", "median");
        println!("  {:<30}{:>12}{:>12}{:>12}{:>14}", "", "it is busy", "an M", "sysmon", "wait");
        network("nobusypoll=1", PATIENCE)?;
        network("nobusypoll=1,nosysmonpoll=1", SHORT_PATIENCE)?;
        network("", PATIENCE)?;
        network("nosysmonpoll=1", PATIENCE)
    })
}

fn network(switches: &'static str, patience: Duration) -> Result {
    let (mut waits, trace) = Experiment::new("sysmon").switches(switches).run(|runtime| send(runtime, patience))?;
    let found_by = |who| trace.count(json!({"kind": "ready", "why": "netpoll", "by": who}));
    waits.sort();
    let median = waits.get(waits.len() / 2).map_or("no end".into(), |wait| format!("{wait:.1?}"));
    let name = format!("{}:", lab::label(switches));
    println!("  {name:<30}{:>12}{:>12}{:>12}{median:>14}", waits.len(), found_by("M"), found_by("sysmon"));
    Ok(())
}

/// Returns how long each message waited, of those that were read while the P was busy.
fn send(runtime: &Runtime, patience: Duration) -> Result<Vec<Duration>> {
    let (sockets, peers): (Vec<_>, Vec<_>) = (0..MESSAGES).map(|_| UnixStream::pair()).collect::<io::Result<_>>()?;
    let (tell, news) = mpsc::channel();
    let start_reader = |mut socket: UnixStream| {
        let tell = tell.clone();
        lab::start(runtime, "reader", move || -> Result {
            socket.read_exact(&mut [0])?;
            Ok(tell.send(Instant::now())?)
        })
    };
    let mut goroutines: Vec<_> = sockets.into_iter().map(start_reader).collect();
    lab::wait_until_idle(runtime);

    let must_stop = Arc::new(AtomicBool::new(false));
    let stop = must_stop.clone();
    goroutines.push(lab::start(runtime, "busy", move || {
        tell.send(Instant::now())?;
        while !must_stop.load(SeqCst) {
            lab::compute(WORK);
            yield_now();
        }
        Ok(())
    }));
    news.recv()?;

    let (mut waits, give_up) = (Vec::new(), Instant::now() + patience);
    for mut peer in &peers {
        let sent = Instant::now();
        peer.write_all(b"!")?;
        waits.extend(news.recv_timeout(give_up.saturating_duration_since(sent)).map(|read| read - sent));
    }
    stop.store(true, SeqCst);
    goroutines.into_iter().try_for_each(lab::finish)?;
    Ok(waits)
}
