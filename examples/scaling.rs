//! What a goroutine, a timer and a connection each cost, at one size and at ten times that size.
//!
//! `cargo run --release --example scaling [GOROUTINES [TIMERS [CONNECTIONS]]]`
//!
//! The arguments are the smaller sizes. Each row is measured in a new process, so that it reuses nothing.

use gopark::net::{TcpListener, TcpStream};
use gopark::sync::WaitGroup;
use gopark::{Runtime, go, time};
use std::io::{self, Read, Write};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs};

/// Makes that many of something, calls the function while all exist, and ends them.
type Workload = fn(usize, &mut dyn FnMut()) -> io::Result<()>;

const WORKLOADS: [(&str, usize, Workload); 3] =
    [("goroutines", 100_000, goroutines), ("timers", 100_000, timers), ("connections", 900, connections)];
const USAGE: &str = "usage: scaling [GOROUTINES [TIMERS [CONNECTIONS]]], each a whole number from 1 to 1,000,000";
/// Tells a child process which row is its own.
const ROW: &str = "SCALING_ROW";

fn main() -> ExitCode {
    let Err(error) = env::var(ROW).map_or_else(|_| print_table(), |name| print_row(&name)) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("scaling: {error}");
    ExitCode::FAILURE
}

/// Each is spawned, parks, is woken and is joined.
fn goroutines(count: usize, at_peak: &mut dyn FnMut()) -> io::Result<()> {
    let (started, gate, ended) = (WaitGroup::new(), WaitGroup::new(), WaitGroup::new());
    started.add(count);
    gate.add(1);
    for _ in 0..count {
        let (started, gate) = (started.clone(), gate.clone());
        ended.go(move || {
            started.done();
            gate.wait();
        });
    }
    started.wait();
    at_peak();
    gate.done();
    ended.wait();
    Ok(())
}

/// Each is set for a scattered time, and stopped.
fn timers(count: usize, at_peak: &mut dyn FnMut()) -> io::Result<()> {
    let delay = |number: usize| Duration::from_secs(3600 + number as u64 * 7919 % 10_007);
    let timers: Vec<_> = (0..count).map(|number| time::after_func(delay(number), || ())).collect();
    at_peak();
    timers.iter().for_each(|timer| assert!(timer.stop()));
    Ok(())
}

/// Each is dialled, accepted, given a goroutine that echoes one byte, and closed. Both ends are here.
fn connections(count: usize, at_peak: &mut dyn FnMut()) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, mut open) = (listener.local_addr()?, Vec::new());
    for _ in 0..count {
        let (mut client, (mut server, _)) = (TcpStream::connect(address)?, listener.accept()?);
        let echo = go(move || {
            let mut byte = [0];
            while server.read(&mut byte)? > 0 {
                server.write_all(&byte)?;
            }
            io::Result::Ok(())
        });
        client.write_all(b"x")?;
        client.read_exact(&mut [0])?;
        open.push((client, echo));
    }
    at_peak();
    open.into_iter().try_for_each(|(client, echo)| {
        drop(client);
        echo.join().expect("no panic")
    })
}

fn sizes() -> io::Result<Vec<usize>> {
    let parse = |text: String| text.trim().replace([',', '_'], "").parse().ok().filter(|n| (1..=1_000_000).contains(n));
    let sizes: Option<Vec<usize>> = env::args().skip(1).map(parse).collect();
    sizes.filter(|sizes| sizes.len() <= WORKLOADS.len()).ok_or_else(|| io::Error::other(USAGE))
}

fn print_table() -> io::Result<()> {
    let sizes = sizes()?;
    println!("{:<12} {:>9} {:>10} {:>12}", "", "count", "time each", "memory each");
    for (index, (name, default, _)) in WORKLOADS.into_iter().enumerate() {
        let size = sizes.get(index).copied().unwrap_or(default);
        for count in [size, size * 10] {
            let row = format!("{name} {count}");
            if !Command::new(env::current_exe()?).env(ROW, row).status()?.success() {
                return Err(io::Error::other(format!("{count} {name} could not be measured")));
            }
        }
    }
    Ok(())
}

fn print_row(row: &str) -> io::Result<()> {
    let parsed = row.split_once(' ').and_then(|(name, count)| {
        Some((WORKLOADS.into_iter().find(|workload| workload.0 == name)?, count.parse::<usize>().ok()?))
    });
    let ((name, _, workload), count) = parsed.ok_or_else(|| io::Error::other(format!("{ROW} is not to be set")))?;
    let runtime = Runtime::new()?;
    let (before, start, mut peak) = (memory()?, Instant::now(), Ok(0));
    runtime.run(|| workload(count, &mut || peak = gopark::blocking(memory)))?;
    let micros = start.elapsed().as_secs_f64() * 1e6 / count as f64;
    println!("{name:<12} {count:>9} {micros:>7.2} µs {:>10} B", peak?.saturating_sub(before) / count);
    Ok(())
}

/// The bytes that the process has resident, other than its code, and those of its page tables.
/// Only Linux tells them apart. Elsewhere this is all that is resident.
fn memory() -> io::Result<usize> {
    if !cfg!(target_os = "linux") {
        let ps = Command::new("ps").args(["-o", "rss=", "-p", &std::process::id().to_string()]).output()?;
        return Ok(String::from_utf8_lossy(&ps.stdout).trim().parse::<usize>().map_err(io::Error::other)? << 10);
    }
    let status = fs::read_to_string("/proc/self/status")?;
    let lines = status.lines().filter(|line| line.starts_with("RssAnon:") || line.starts_with("VmPTE:"));
    Ok(lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<usize>().ok()).sum::<usize>() << 10)
}
