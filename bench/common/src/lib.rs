//! What the Rust benchmark programs share. Each is run as `bench WORKLOAD PROCS N`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Exit status for a workload that a runtime cannot express.
pub const UNSUPPORTED: i32 = 64;

/// How long `serve-deadline` allows for each request. It never runs out.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// The workload's name, the number of processors and the number of operations.
pub fn args() -> (String, usize, usize) {
    let arg = |i| std::env::args().nth(i).expect("usage: WORKLOAD PROCS N");
    (arg(1), arg(2).parse().unwrap(), arg(3).parse().unwrap())
}

/// Nanoseconds per operation since `start`.
pub fn per_op(start: Instant, n: usize) -> f64 {
    start.elapsed().as_nanos() as f64 / n as f64
}

/// Resident memory, page tables included: they are part of a stack's price.
pub fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap();
    let counted = |line: &&str| line.starts_with("VmRSS:") || line.starts_with("VmPTE:");
    status.lines().filter(counted).map(kib).sum::<f64>() * 1024.0
}

/// A sleep of 1 to 2 ms that differs by task and round.
pub fn nap(task: usize, round: usize) -> Duration {
    Duration::from_micros(1000 + (task * 7 + round * 13) as u64 % 1000)
}

/// Writes a file of 256 blocks of 4 KiB, which the caller removes.
pub fn sample_file() -> PathBuf {
    let path = std::env::temp_dir().join(format!("bench-{}", std::process::id()));
    std::fs::write(&path, vec![0; 4096 * 256]).unwrap();
    path
}

static SPINNING: AtomicUsize = AtomicUsize::new(0);

/// Computes for ever, and never calls the runtime.
pub fn spin() {
    SPINNING.fetch_add(1, Ordering::Relaxed);
    loop {
        std::hint::black_box(());
    }
}

/// How many spinners a workload starts. It begins to measure once two for each processor have run.
pub fn spinners(workload: &str, procs: usize) -> usize {
    procs * if workload == "hogs" { 500 } else { 2 }
}

/// How many tasks have entered [`spin`].
pub fn spinning() -> usize {
    SPINNING.load(Ordering::Relaxed)
}

/// The 95th percentile, in microseconds, of how late 1 ms sleeps ended.
pub fn p95_lateness(mut slept: Vec<Duration>) -> f64 {
    slept.sort();
    slept[slept.len() * 95 / 100].as_secs_f64() * 1e6 - 1000.0
}

/// Prints the figure and leaves without waiting for tasks that never end.
pub fn finish(figure: f64) -> ! {
    println!("{figure}");
    std::process::exit(0)
}

/// The certificate and the key of `serve-tls`, which are those of gopark's tests.
pub const CERTIFICATE: &[u8] = include_bytes!("../../../tests/support/certs/server.pem");
/// See [`CERTIFICATE`].
pub const KEY: &[u8] = include_bytes!("../../../tests/support/certs/server.key");

/// What `serve-json` answers with.
#[derive(serde::Serialize)]
pub struct Item<'a> {
    id: &'a str,
    name: &'a str,
    tags: [&'a str; 2],
    price: u32,
}

impl Item<'_> {
    /// The JSON of the item `id`.
    pub fn json(id: &str) -> Vec<u8> {
        serde_json::to_vec(&Item { id, name: "gopher", tags: ["small", "blue"], price: 1200 }).unwrap()
    }
}

/// The paths of `serve-json`. The load asks for the last.
pub const ROUTES: [&str; 4] = ["/health", "/users/{id}", "/items", "/items/{id}"];
