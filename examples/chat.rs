//! A chat room. One goroutine, the hub, owns the list of guests. Each guest has a goroutine that reads
//! and one that writes, so the hub never waits on a socket. Guests that stay silent, or that stop
//! reading, are shown out.
//!
//! `cargo run --release --example chat [ADDRESS]`, and then `nc 127.0.0.1 7001`. The environment
//! variable `IDLE_SECONDS` says how long a guest may stay silent.

use gopark::chan::CloseGuard;
use gopark::net::{TcpListener, TcpStream};
use gopark::{Chan, Receiver, Runtime, Sender, defer, go, select, time};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7001";
const DEFAULT_IDLE_SECONDS: &str = "300";
/// A longer line is split.
const LINE_BYTES: u64 = 4096;
/// How many lines a guest may fall behind, beyond what the kernel buffers.
const OUTBOX_LINES: usize = 64;
/// How long the room waits for a guest whose outbox is full, so that a burst evicts nobody.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a guest that has left may take to read what is still in its outbox.
const FAREWELL: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

enum Event {
    Joined(Guest),
    Said(String),
    Left(&'static str),
}

struct Guest {
    conn: TcpStream,
    /// Dropping the guest closes it, which ends the writer.
    outbox: CloseGuard<Arc<str>>,
}

fn main() -> ExitCode {
    let address = env::args().nth(1).unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let seconds = env::var("IDLE_SECONDS").unwrap_or_else(|_| DEFAULT_IDLE_SECONDS.into());
    let idle = seconds.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let Some(idle) = idle.filter(|idle| !idle.is_zero()) else {
        eprintln!("chat: IDLE_SECONDS must be a number above zero, not {seconds:?}");
        return ExitCode::FAILURE;
    };
    let runtime = Runtime::new();
    let Err(error) = runtime.and_then(|runtime| runtime.run(|| serve(address.trim(), idle)));
    eprintln!("chat: cannot serve on {address:?}: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str, idle: Duration) -> io::Result<Infallible> {
    let listener = TcpListener::bind(address)?;
    let address = listener.local_addr()?;
    println!("listening on {address}");
    let events = Chan::new(0);
    let inbox = events.receiver();
    go(move || hub(&inbox));
    let mut id = 0;
    loop {
        let Ok((conn, _)) = listener.accept() else {
            // Most likely out of descriptors. The client waits in the backlog until one is closed.
            time::sleep(ACCEPT_RETRY);
            continue;
        };
        id += 1;
        let hub = events.sender();
        go(move || attend(id, &conn, &hub, idle));
    }
}

fn hub(events: &Receiver<(u64, Event)>) {
    let mut guests = BTreeMap::new();
    for (id, event) in events {
        match event {
            Event::Joined(guest) => {
                guests.insert(id, guest);
                broadcast(&mut guests, format!("* guest {id} joined\n"));
            }
            // It has been evicted, and its reader had not noticed yet.
            _ if !guests.contains_key(&id) => {}
            Event::Said(text) => broadcast(&mut guests, format!("guest {id}: {text}\n")),
            Event::Left(how) => {
                broadcast(&mut guests, format!("* guest {id} {how}\n"));
                guests.remove(&id);
            }
        }
    }
}

/// Sends `line` to every guest, and then the news of those who were too slow to take it.
fn broadcast(guests: &mut BTreeMap<u64, Guest>, line: String) {
    let mut lines = vec![line];
    while let Some(line) = lines.pop().map(Arc::<str>::from) {
        guests.retain(|id, guest| {
            let keeps_up = guest.deliver(&line);
            if !keeps_up {
                // This ends its reader and its writer, wherever they are parked.
                let _ = guest.conn.close();
                lines.push(format!("* guest {id} was too slow\n"));
            }
            keeps_up
        });
    }
}

impl Guest {
    fn deliver(&self, line: &Arc<str>) -> bool {
        self.outbox.try_send(line.clone()).is_ok()
            || select! {
                send(self.outbox, line.clone()) => true,
                recv(time::after(PATIENCE)) => false,
            }
    }
}

fn attend(id: u64, conn: &TcpStream, hub: &Sender<(u64, Event)>, idle: Duration) {
    let tell = |event| hub.send((id, event)).expect("the hub's channel is never closed");
    let outbox = Chan::new(OUTBOX_LINES);
    tell(Event::Joined(Guest { conn: conn.clone(), outbox: outbox.close_on_drop() }));
    let writer = conn.clone();
    go(move || write_lines(&writer, &outbox));
    let timed_out = read_lines(conn, idle, |text| tell(Event::Said(text)))
        .is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
    let _ = conn.set_write_deadline(Some(time::now() + FAREWELL));
    tell(Event::Left(if timed_out { "was idle too long" } else { "left" }));
}

fn write_lines(mut conn: &TcpStream, outbox: &Chan<Arc<str>>) -> io::Result<()> {
    // After an error, the hub's sends fail at once and do not wait for room.
    defer!(outbox.close());
    outbox.iter().try_for_each(|line| conn.write_all(line.as_bytes()))
}

fn read_lines(conn: &TcpStream, idle: Duration, mut said: impl FnMut(String)) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(conn), Vec::new());
    loop {
        conn.set_read_deadline(time::now().checked_add(idle))?;
        line.clear();
        if reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        // One guest must not be able to drive another's terminal.
        said(String::from_utf8_lossy(&line).replace(char::is_control, ""));
    }
}
