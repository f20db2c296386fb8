//! A short tour of the scheduler, to be traced: spawns, `runnext`, stealing, a socket read, a timer and a retake.
//!
//! `GOPARK_TRACE=tour.html cargo run --example traced`, and then open `tour.html`. Its options:
//!
//! - `--workers N`: each adds about 13 events to the trace. There are 8 by default.
//! - `--name TEXT`: what the workers are called.
//! - `--procs N`: the number of Ps, 2 by default.
//! - `--seed N`: a simulation instead, with an hour's sleep in place of the socket and the retake.

use gopark::net::{TcpListener, TcpStream};
use gopark::{Chan, GoBuilder, Handle, JoinHandle, Runtime, blocking, time};
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{env, error, hint};

struct Options {
    workers: usize,
    name: String,
    procs: usize,
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("traced: {error}");
    ExitCode::FAILURE
}

fn options() -> Result<Options, String> {
    fn number<T: FromStr>(option: &str, text: String) -> Result<T, String> {
        text.parse().map_err(|_| format!("{option} takes a whole number, not {text:?}"))
    }
    let mut options = Options { workers: 8, name: "worker".into(), procs: 2, seed: None };
    let mut arguments = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    while let Some(option) = arguments.next() {
        let value = arguments.next().ok_or_else(|| format!("{option} needs a value"));
        match option.as_str() {
            "--workers" => options.workers = number(&option, value?)?,
            "--name" => options.name = value?,
            "--procs" => options.procs = number(&option, value?)?,
            "--seed" => options.seed = Some(number(&option, value?)?),
            _ => return Err(format!("the options are --workers, --name, --procs and --seed, not {option:?}")),
        }
    }
    Ok(options)
}

fn run() -> Result<(), Box<dyn error::Error>> {
    let Options { workers, name, procs, seed } = options()?;
    let path = env::var_os("GOPARK_TRACE").filter(|path| !path.is_empty());
    let path = path.ok_or("set GOPARK_TRACE to a file whose name ends in .html or .json")?;

    if let Some(seed) = seed {
        Runtime::builder().simulate(seed, move || {
            take_turns()?;
            time::sleep(Duration::from_secs(3600));
            share_work(workers, &name)
        })??;
    } else {
        let runtime = Runtime::builder().procs(procs).build()?;
        runtime.run(|| {
            take_turns()?;
            let reader = start_reading()?;
            share_work(workers, &name)?;
            reader()?;
            block_every_p(procs)
        })?;
    }
    // Dropping the runtime wrote it.
    println!("the trace is in {}", path.display());
    Ok(())
}

#[track_caller]
fn start<T: Send + 'static>(name: &str, f: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    GoBuilder::new().name(name).go(f)
}

fn finish<T>(goroutine: JoinHandle<T>) -> T {
    goroutine.join().expect("no goroutine here panics")
}

/// Two goroutines wake each other, and so pass through `runnext`.
fn take_turns() -> io::Result<()> {
    let ball = Chan::new(0);
    let theirs = ball.clone();
    let partner = start("partner", move || theirs.iter().try_for_each(|n| theirs.send(n + 1)).is_ok())?;
    assert!(ball.send(1).is_ok() && ball.recv() == Some(2));
    ball.close();
    assert!(finish(partner));
    Ok(())
}

/// A reader parks in its socket's PollDesc. The closure writes to it after a sleep.
fn start_reading() -> io::Result<impl FnOnce() -> io::Result<()>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    let reader = start("reader", move || server.read_exact(&mut [0; 5]))?;
    Ok(move || {
        time::sleep(Duration::from_millis(1));
        client.write_all(b"hello")?;
        finish(reader)
    })
}

/// The workers are all started on one P, so the others have to steal them.
fn share_work(count: usize, name: &str) -> io::Result<()> {
    let runtime = Handle::current().expect("this is a goroutine");
    let steals = runtime.stats().steals;
    let results = Chan::new(0);
    for _ in 0..count {
        let results = results.clone();
        start(name, move || {
            compute(Duration::from_micros(50));
            results.send(())
        })?;
    }
    // Parking would let this P run them all before another's thread was awake.
    let patience = Instant::now() + Duration::from_millis(2);
    while runtime.stats().steals == steals && Instant::now() < patience {
        hint::spin_loop();
    }
    results.iter().take(count).for_each(drop);
    Ok(())
}

fn compute(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        hint::spin_loop();
    }
}

/// More goroutines than Ps block their threads until all have come, which takes a retake by sysmon.
fn block_every_p(procs: usize) -> io::Result<()> {
    let barrier = Arc::new(Barrier::new(procs + 1));
    let block = |barrier: Arc<Barrier>| start("blocker", move || blocking(|| barrier.wait().is_leader()));
    let blockers = (0..=procs).map(|_| block(barrier.clone())).collect::<io::Result<Vec<_>>>()?;
    assert_eq!(blockers.into_iter().map(finish).filter(|&is_leader| is_leader).count(), 1);
    Ok(())
}
