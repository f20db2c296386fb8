//! Ten thousand connections in one process, with a goroutine at each end of each.
//!
//! `cargo run --release --example c10k [CONNECTIONS [ROUNDS]]`
//!
//! Every client connects and waits for the others. Then all of them at once send a message, check
//! its echo, and repeat. The goroutines only count; the main thread does the printing.
#![forbid(unsafe_code)]

use gopark::net::{SocketAddr, TcpListener, TcpStream};
use gopark::sync::WaitGroup;
use gopark::{Chan, Receiver, Runtime, Stats, go};
use nix::sys::resource::{Resource, getrlimit};
use std::io::{self, IsTerminal, Read, Write};
use std::process::{self, ExitCode};
use std::sync::RwLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const CONNECTIONS: usize = 10_000;
const ROUNDS: usize = 20;
const MESSAGE_SIZE: usize = 64;
/// How many connections may be on their way to being accepted. macOS resets those that overflow a backlog of 128.
const DIALLERS: usize = 64;
const USAGE: &str = "usage: c10k [CONNECTIONS [ROUNDS]], each a whole number from 1 to 1,000,000";

static ACCEPTED: AtomicUsize = AtomicUsize::new(0);
static ECHOED: AtomicUsize = AtomicUsize::new(0);

fn main() -> ExitCode {
    let Err(error) = demonstrate() else { return ExitCode::SUCCESS };
    fail(error)
}

/// Ends the process from any goroutine or thread.
fn fail(error: io::Error) -> ! {
    eprintln!("c10k: {error}");
    process::exit(1)
}

fn demonstrate() -> io::Result<()> {
    let (wanted, rounds) = arguments()?;
    let runtime = Runtime::new()?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let mut connections = fit_to_descriptors(wanted)?;
    if let Some(reason) = runtime.fallback_reason() {
        println!("Each goroutine keeps a thread here, because {reason}.");
        connections = fit_to_threads(connections)?;
    }
    println!("{} clients and an echo server on {address}, with {} Ps\n", commas(connections), runtime.stats().procs);
    // `connect` returns before `accept` does, so a client takes a place here first, and the server frees it.
    let unaccepted = Chan::new(DIALLERS);
    let places = unaccepted.receiver();
    runtime.go(move || serve(&listener, connections, &places).unwrap_or_else(|error| fail(error)));

    let start = WaitGroup::new();
    start.add(1);
    let diallers: Vec<_> = (0..DIALLERS)
        .map(|first| {
            let (start, unaccepted) = (start.clone(), unaccepted.clone());
            let dial = move |number| {
                unaccepted.send(()).expect("it is never closed");
                start_client(address, number, rounds, &start)
            };
            runtime.go(move || (first..connections).step_by(DIALLERS).map(dial).collect::<Vec<_>>())
        })
        .collect();
    follow("connecting", &ACCEPTED, connections)?;
    let clients: Vec<_> = diallers.into_iter().flat_map(|dialler| dialler.join().expect("no panic")).collect();
    let stats = runtime.stats();

    start.done();
    let elapsed = follow("echoing", &ECHOED, connections * rounds)?;
    let mut latencies: Vec<_> = clients.into_iter().flat_map(|client| client.join().expect("no panic")).collect();
    latencies.sort_unstable();
    report(connections, &stats, &latencies, elapsed)
}

fn serve(listener: &TcpListener, connections: usize, unaccepted: &Receiver<()>) -> io::Result<()> {
    for _ in 0..connections {
        let (mut conn, _) = listener.accept()?;
        unaccepted.recv();
        go(move || {
            let mut buffer = [0; MESSAGE_SIZE * 2];
            while let count @ 1.. = conn.read(&mut buffer)? {
                conn.write_all(&buffer[..count])?;
            }
            io::Result::Ok(())
        });
        ACCEPTED.fetch_add(1, Relaxed);
    }
    Ok(())
}

/// Connects, and starts a goroutine that will return the time of each of its round trips.
fn start_client(
    server: SocketAddr,
    number: usize,
    rounds: usize,
    start: &WaitGroup,
) -> gopark::JoinHandle<Vec<Duration>> {
    let (conn, start) = (TcpStream::connect(server).unwrap_or_else(|error| fail(error)), start.clone());
    go(move || {
        start.wait();
        (0..rounds).map(|round| round_trip(&conn, number, round).unwrap_or_else(|error| fail(error))).collect()
    })
}

fn round_trip(mut conn: &TcpStream, client: usize, round: usize) -> io::Result<Duration> {
    // No two messages are alike, so a reply that is stale or meant for another is caught.
    let (mut message, mut reply) = ([b'.'; MESSAGE_SIZE], [0; MESSAGE_SIZE]);
    write!(&mut message[..], "client {client}, round {round}")?;
    let sent = Instant::now();
    conn.write_all(&message)?;
    conn.read_exact(&mut reply)?;
    if reply != message {
        return Err(io::Error::other(format!("client {client} got a wrong reply in round {round}")));
    }
    ECHOED.fetch_add(1, Relaxed);
    Ok(sent.elapsed())
}

fn arguments() -> io::Result<(usize, usize)> {
    let parse = |text: String| text.trim().replace([',', '_'], "").parse().ok().filter(|n| (1..=1_000_000).contains(n));
    match env::args().skip(1).map(parse).collect::<Vec<_>>()[..] {
        [] => Ok((CONNECTIONS, ROUNDS)),
        [Some(connections)] => Ok((connections, ROUNDS)),
        [Some(connections), Some(rounds)] => Ok((connections, rounds)),
        _ => Err(io::Error::other(USAGE)),
    }
}

/// Each connection takes two descriptors, since both of its ends are here.
fn fit_to_descriptors(wanted: usize) -> io::Result<usize> {
    /// For reading `/proc`, and for the poller that the runtime starts if a plain thread waits.
    const SPARE: usize = 4;
    let limit = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
    let room = limit.saturating_sub(fs::read_dir("/dev/fd")?.count() + SPARE) / 2;
    if room == 0 {
        return Err(io::Error::other(format!("the limit of {limit} open files leaves no room for a connection")));
    }
    if room < wanted {
        println!("The limit of {} open files (ulimit -Hn) allows {} connections.", commas(limit), commas(room));
    }
    Ok(room.min(wanted))
}

/// Each connection takes two threads. Many limits bear on those, so this counts how many will start.
fn fit_to_threads(wanted: usize) -> io::Result<usize> {
    const SPARE: usize = 2 * DIALLERS;
    /// Linux limits these too, and std ends the process if a new thread runs out of them.
    const MAPPINGS_PER_THREAD: usize = 7;
    let mappings = fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
    let most = (2 * wanted + SPARE).min(mappings.unwrap_or(usize::MAX) / MAPPINGS_PER_THREAD);
    let gate = RwLock::new(());
    let started = thread::scope(|scope| {
        let _closed = gate.write();
        (0..most).take_while(|_| thread::Builder::new().spawn_scoped(scope, || drop(gate.read())).is_ok()).count()
    });
    let room = started.saturating_sub(SPARE) / 2;
    if room == 0 {
        return Err(io::Error::other(format!("the limit of {started} threads leaves no room for a connection")));
    }
    if room < wanted {
        println!("The system has threads for {} connections.", commas(room));
    }
    Ok(room)
}

/// Shows a bar until `count` reaches `total`, and returns how long that took.
fn follow(label: &str, count: &AtomicUsize, total: usize) -> io::Result<Duration> {
    const WIDTH: usize = 30;
    let (began, mut out) = (Instant::now(), io::stdout());
    let rewind = if out.is_terminal() { "\r" } else { "" };
    loop {
        let (done, elapsed) = (count.load(Relaxed), began.elapsed());
        if done == total || out.is_terminal() {
            let bar = "█".repeat(done * WIDTH / total);
            write!(out, "{rewind}  {label:<12} {bar:░<WIDTH$} {:>9}  {:.2} s", commas(done), elapsed.as_secs_f64())?;
            out.flush()?;
        }
        if done == total {
            return writeln!(out).map(|()| elapsed);
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn report(connections: usize, stats: &Stats, sorted_latencies: &[Duration], elapsed: Duration) -> io::Result<()> {
    let replies = sorted_latencies.len();
    let rate = (replies as f64 / elapsed.as_secs_f64()) as usize;
    let [median, p99, worst] = [50, 99, 100].map(|percent| sorted_latencies[(replies - 1) * percent / 100]);
    println!();
    println!("  replies      {}, every byte checked", commas(replies));
    println!("  rate         {} round trips a second", commas(rate));
    println!(
        "  latency      median {median:.1?}, 99th percentile {p99:.1?}, worst {worst:.1?}, with all sending at once"
    );
    if !cfg!(target_os = "linux") {
        println!("  threads      {} in the scheduler, for {} goroutines", stats.threads, commas(stats.goroutines));
        return Ok(());
    }
    let (threads, peak) = (status_of("Threads:")?, status_of("VmHWM:")? as f64);
    println!("  threads      {threads}, for {} goroutines", commas(stats.goroutines));
    println!("  memory       {:.0} MiB at the peak, {:.1} KiB a connection", peak / 1024.0, peak / connections as f64);
    Ok(())
}

/// The first number on the line of Linux's report on this process that starts with `label`.
fn status_of(label: &str) -> io::Result<usize> {
    let path = "/proc/self/status";
    let text = fs::read_to_string(path)?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    number.ok_or_else(|| io::Error::other(format!("{path} has no number for {label:?}")))
}

fn commas(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", commas(number / 1000), number % 1000) }
}
