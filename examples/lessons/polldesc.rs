//! The PollDesc state machine, and who makes each transition: see `docs/lessons/polldesc.md`.
//!
//! The sockets are in `Polled`, whose `read_with` lets a scene act between `EAGAIN` and the wait.

mod lab;

use gopark::net::Polled;
use gopark::{JoinHandle, Runtime, time};
use lab::trace::{Trace, text};
use lab::{Experiment, PATIENCE, Result};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

type Socket = Polled<UnixStream>;
type Reader = JoinHandle<io::Result<usize>>;
/// Gets a socket and its peer, and returns the goroutine that reads.
type Scene<'a> = &'a dyn Fn(&Runtime, Socket, Arc<UnixStream>) -> Result<Reader>;
/// A scene in which another thread must get a processor within the given time.
type TimedScene = fn(Duration, &Runtime, Socket, Arc<UnixStream>) -> Reader;

const SOON: Duration = Duration::from_millis(5);

fn main() -> ExitCode {
    lab::teach(|| {
        let (refusal, timer) = (json!({"kind": "park_refused"}), json!({"cause": "timer", "from": "G"}));
        let scenes = [
            ("Data comes while the reader is parked.", play("data", &data_comes)?),
            ("More data comes while nobody reads.", play("early-data", &data_comes_early)?),
            (
                "Data comes between the announcement and the commit.",
                play_until(refusal, "race", data_races_the_commit)?,
            ),
            ("The deadline passes.", play_until(timer, "deadline", deadline_passes)?),
            ("The deadline expires just before the announcement.", play("withdraw", &deadline_expires_unseen)?),
            ("The deadline is moved, and then the socket is closed.", play("close", &moved_and_closed)?),
        ];
        let mut seen = BTreeSet::new();
        for (number, (title, (outcome, trace))) in (1..).zip(&scenes) {
            println!("{number}. {title}");
            trace.tell(&["poll_desc", "park_refused"]);
            println!("  The read gave: {outcome}\n");
            let transitions = trace.like(json!({"kind": "poll_desc", "slot": "rg"}));
            seen.extend(transitions.map(|event| (text(&event["from"]), text(&event["to"]))));
        }
        println!("Different transitions seen: {}", seen.len());
        Ok(())
    })
}

fn play(name: &str, scene: Scene<'_>) -> Result<(String, Trace)> {
    // Without sysmon's poll, the same M finds each edge in every run.
    Experiment::new(&format!("polldesc-{name}")).switches("nosysmonpoll=1").run(|runtime| {
        let (socket, peer) = UnixStream::pair()?;
        let peer = Arc::new(peer);
        let read = lab::finish(scene(runtime, Polled::new(socket)?, peer.clone())?);
        Ok(read.map_or_else(|error| error.to_string(), |count| format!("{count} bytes")))
    })
}

/// Doubles a scene's time until it has the `planned` event. On a quiet machine the first is enough.
fn play_until(planned: Value, name: &str, scene: TimedScene) -> Result<(String, Trace)> {
    let mut time = SOON * 4;
    while time < PATIENCE {
        let (outcome, trace) = play(name, &|runtime, socket, peer| Ok(scene(time, runtime, socket, peer)))?;
        if trace.count(planned.clone()) > 0 {
            return Ok((outcome, trace));
        }
        time *= 2;
    }
    Err(format!("the scene {name:?} never had an event like {planned}").into())
}

fn read(mut socket: &Socket) -> io::Result<usize> {
    socket.read(&mut [0; 64])
}

/// Reads, and calls `meanwhile` when the system call has failed and the wait has not begun.
fn read_with_gap(socket: &Socket, mut meanwhile: impl FnMut() -> io::Result<()>) -> io::Result<usize> {
    socket.read_with(|mut stream| stream.read(&mut [0; 64]).or_else(|error| meanwhile().and(Err(error))))
}

fn data_comes(runtime: &Runtime, socket: Socket, peer: Arc<UnixStream>) -> Result<Reader> {
    let reader = lab::start(runtime, "reader", move || read(&socket));
    lab::wait_until_idle(runtime);
    (&*peer).write_all(b"hello")?;
    Ok(reader)
}

fn data_comes_early(runtime: &Runtime, socket: Socket, peer: Arc<UnixStream>) -> Result<Reader> {
    // A socket has no edges until its first wait has registered it.
    lab::finish(data_comes(runtime, socket.clone(), peer.clone())?)?;
    let handle = runtime.handle();
    Ok(lab::start(runtime, "reader", move || {
        (&*peer).write_all(b"again")?;
        let polls = handle.stats().polls;
        while handle.stats().polls == polls {
            time::sleep(SOON);
        }
        read(&socket)
    }))
}

/// The reader overstays its time slice. An M polls after such a goroutine, before it commits its park.
fn data_races_the_commit(time: Duration, runtime: &Runtime, socket: Socket, peer: Arc<UnixStream>) -> Reader {
    lab::start(runtime, "reader", move || {
        read_with_gap(&socket, || (&*peer).write_all(b"hello").map(|()| thread::sleep(time)))
    })
}

fn deadline_passes(time: Duration, runtime: &Runtime, socket: Socket, _: Arc<UnixStream>) -> Reader {
    lab::start(runtime, "reader", move || {
        socket.set_read_deadline(Some(time::now() + time)).and_then(|()| read(&socket))
    })
}

fn deadline_expires_unseen(runtime: &Runtime, socket: Socket, _: Arc<UnixStream>) -> Result<Reader> {
    Ok(lab::start(runtime, "reader", move || read_with_gap(&socket, || socket.set_read_deadline(Some(time::now())))))
}

fn moved_and_closed(runtime: &Runtime, socket: Socket, _: Arc<UnixStream>) -> Result<Reader> {
    let (to_move, to_close) = (socket.clone(), socket.clone());
    let reader = lab::start(runtime, "reader", move || read(&socket));
    lab::wait_until_idle(runtime);
    lab::finish(lab::start(runtime, "other", move || to_move.set_read_deadline(Some(time::now() + PATIENCE))))?;
    lab::wait_until_idle(runtime);
    lab::finish(lab::start(runtime, "other", move || to_close.close()))?;
    Ok(reader)
}
