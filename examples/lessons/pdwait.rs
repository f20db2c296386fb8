//! Why pdWait exists: see `docs/lessons/pdwait.md`.
//!
//! A model runs a reader and a waker in every possible order. Then real closes race real reads.

mod lab;

use gopark::net::{UnixStream, is_closed};
use lab::{Experiment, Result};
use serde_json::json;
use std::collections::HashMap;
use std::io::Read;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const RACES: u64 = 300;

/// The word `rg`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Slot {
    #[default]
    Nil,
    Wait,
    Parked,
    Ready,
}

#[derive(Clone, Default)]
struct World {
    rg: Slot,
    closing: bool,
    /// The reader has returned or been woken, so its other steps do not happen.
    is_released: bool,
    history: Vec<&'static str>,
}

/// One atomic step, which says what it did.
type Step = fn(&mut World) -> &'static str;

const PROTOCOLS: [(&str, &[Step], &[Step]); 4] = [
    ("no pdWait, no pdReady", &[check_closing, commit_from_nil], &[forgetful_edge]),
    ("no pdWait", &[check_closing, commit_from_nil], &[edge]),
    ("pdWait after the check", &[check_closing, announce, commit_from_wait], &[edge]),
    ("pdWait before the check (Go)", &[announce, check_closing, commit_from_wait], &[edge]),
];
const CLOSE: &[Step] = &[set_closing, interrupt];

fn announce(world: &mut World) -> &'static str {
    if world.rg == Slot::Ready {
        world.is_released = true;
        return "reader: finds pdReady, and reads";
    }
    world.rg = Slot::Wait;
    "reader: sets pdWait"
}

fn check_closing(world: &mut World) -> &'static str {
    world.is_released = world.closing;
    if world.closing { "reader: sees the close, and gives up" } else { "reader: sees that the socket is open" }
}

fn commit_from_nil(world: &mut World) -> &'static str {
    commit(world, Slot::Nil)
}

fn commit_from_wait(world: &mut World) -> &'static str {
    commit(world, Slot::Wait)
}

fn commit(world: &mut World, expected: Slot) -> &'static str {
    if world.rg != expected {
        world.is_released = true;
        return "reader: its commit fails, so it looks again";
    }
    world.rg = Slot::Parked;
    "reader: its commit succeeds, and it sleeps"
}

fn edge(world: &mut World) -> &'static str {
    wake(world, Slot::Ready)
}

fn forgetful_edge(world: &mut World) -> &'static str {
    wake(world, Slot::Nil)
}

fn set_closing(world: &mut World) -> &'static str {
    world.closing = true;
    "waker:  marks the socket as closing"
}

fn interrupt(world: &mut World) -> &'static str {
    wake(world, Slot::Nil)
}

fn wake(world: &mut World, leaves: Slot) -> &'static str {
    let found = std::mem::replace(&mut world.rg, leaves);
    world.is_released |= found == Slot::Parked;
    match found {
        Slot::Parked => "waker:  finds the reader in rg, and wakes it",
        Slot::Wait => "waker:  finds pdWait in rg, and replaces it",
        Slot::Nil | Slot::Ready => "waker:  finds nobody in rg",
    }
}

/// How each order of the two lists of steps ends.
fn endings(reader: &[Step], waker: &[Step]) -> Vec<World> {
    let (mut open, mut ended) = (vec![(World::default(), reader, waker)], Vec::new());
    while let Some((world, reader, waker)) = open.pop() {
        let after = |step: &Step| {
            let mut next = world.clone();
            let deed = step(&mut next);
            next.history.push(deed);
            next
        };
        let reader = if world.is_released { &[] } else { reader };
        open.extend(reader.split_first().map(|(step, rest)| (after(step), rest, waker)));
        open.extend(waker.split_first().map(|(step, rest)| (after(step), reader, rest)));
        if reader.is_empty() && waker.is_empty() {
            ended.push(world);
        }
    }
    ended
}

fn main() -> ExitCode {
    lab::teach(|| {
        explore_the_model();
        race_the_runtime()
    })
}

fn explore_the_model() {
    println!("The model. Orders in which the reader sleeps for ever:");
    println!("  {:<30}{:>12}{:>12}", "", "with data", "with close");
    for (name, reader, data) in PROTOCOLS {
        let [with_data, with_close] = [data, CLOSE].map(|waker| {
            let all = endings(reader, waker);
            format!("{} of {}", all.iter().filter(|world| !world.is_released).count(), all.len())
        });
        println!("  {:<30}{with_data:>12}{with_close:>12}", format!("{name}:"));
    }
    let (name, reader, _) = PROTOCOLS[1];
    if let Some(lost) = endings(reader, CLOSE).into_iter().find(|world| !world.is_released) {
        println!("\nHow a close is lost with {name}:");
        lost.history.iter().for_each(|deed| println!("  {deed}"));
    }
}

fn race_the_runtime() -> Result {
    let (ended, trace) = Experiment::new("pdwait").run(|runtime| {
        let (to_closer, sockets) = mpsc::channel::<UnixStream>();
        let closer = thread::spawn(move || sockets.iter().try_for_each(|socket| socket.close()));
        let reader = lab::start(runtime, "reader", move || (0..RACES).map(|round| race(round, &to_closer)).sum());
        let ended: Result<u64> = lab::finish(reader);
        closer.join().map_err(|_| "the closer panicked")??;
        ended
    })?;
    // A reader that a close has woken also goes on to withdraw, so only a socket's first such event counts.
    let mut firsts = HashMap::new();
    for event in trace.like(json!({"kind": "poll_desc", "slot": "rg"})) {
        if event["cause"] == "close" || event["cause"] == "withdraw" {
            firsts.entry(&event["desc"]).or_insert(event);
        }
    }
    let count = |cause, from| firsts.values().filter(|event| event["cause"] == cause && event["from"] == from).count();
    let (parked, announced, rechecked) = (count("close", "G"), count("close", "pdWait"), count("withdraw", "pdWait"));
    println!("\nThe real runtime. A thread closes {RACES} sockets just as a goroutine reads them.");
    println!("  reads that the close ended:           {ended:>4}");
    println!("  closed before the wait began:         {:>4}", RACES as usize - firsts.len());
    println!("  seen by the check after pdWait:       {rechecked:>4}");
    println!("  the closer found pdWait and reset it: {announced:>4}");
    println!("  the closer found the G and woke it:   {parked:>4}");
    Ok(())
}

/// Gives the closer a start that differs from round to round. Counts 1 if the close ends the read.
fn race(round: u64, to_closer: &mpsc::Sender<UnixStream>) -> Result<u64> {
    let (mut socket, _peer) = UnixStream::pair()?;
    to_closer.send(socket.clone())?;
    lab::compute(Duration::from_micros(round % 75));
    Ok(socket.read(&mut [0]).is_err_and(|error| is_closed(&error)).into())
}
