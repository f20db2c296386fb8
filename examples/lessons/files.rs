//! Why files differ from sockets: see `docs/lessons/files.md`.
//!
//! A disk cannot be told to be slow. So the slow call here is `flock`, on a file that this thread has locked.

mod lab;

use gopark::net::UnixStream;
use gopark::{GoBuilder, JoinHandle, Runtime, fs::File};
use lab::kernel::{KernelPoller, Trigger};
use lab::{Experiment, PATIENCE, Result, SHORT_PATIENCE, Scratch};
use serde_json::json;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

const QUICK_READS: usize = 500;
const CROWD: usize = 20;

fn main() -> ExitCode {
    lab::teach(|| {
        let file = Scratch::new("data");
        std::fs::write(&file.0, "some data")?;
        ask_the_poller(&file.0)?;
        quick_calls(&file.0)?;
        println!("\n3. A slow call, with a bystander queued on the only P.");
        slow_call(&file.0, "", PATIENCE)?;
        println!("\n4. The same with noretake=1.");
        slow_call(&file.0, "noretake=1", SHORT_PATIENCE)?;
        println!("\n5. {CROWD} goroutines wait at once.");
        crowd("sockets", wait_on_sockets)?;
        crowd("files", |runtime| wait_on_files(runtime, &file.0))
    })
}

fn ask_the_poller(path: &Path) -> Result {
    println!("1. The kernel's poller is asked to watch a regular file.");
    let (poller, file) = (KernelPoller::new()?, File::open(path)?);
    match poller.watch(&file, Trigger::Level) {
        Ok(()) => println!("  It agrees, and has {} event at once, whatever the disk is doing.", poller.poll()?),
        Err(error) => println!("  It refuses: {error}"),
    }
    Ok(())
}

fn quick_calls(path: &Path) -> Result {
    let ((), trace) = Experiment::new("files-quick").spare_threads().run(|runtime| {
        let file = File::open(path)?;
        Ok(runtime.run(|| (0..QUICK_READS).try_for_each(|_| file.read_exact_at(&mut [0; 4], 0)))?)
    })?;
    println!("\n2. {QUICK_READS} reads from the page cache.");
    println!("  system calls entered: {}", trace.count(json!({"kind": "syscall_enter"})));
    println!("  retakes: {}", trace.count(json!({"kind": "retake", "why": "syscall"})));
    Ok(())
}

/// Holds the file's lock until it is dropped.
fn lock(path: &Path) -> io::Result<File> {
    File::open(path).and_then(|file| file.lock().map(|()| file))
}

fn slow_call(path: &Path, switches: &'static str, patience: Duration) -> Result {
    let ((), trace) = Experiment::new("files-slow").spare_threads().switches(switches).run(|runtime| {
        let (held, file) = (lock(path)?, File::open(path)?);
        let (tell, bystander_ran) = mpsc::channel();
        let caller = lab::start(runtime, "caller", move || -> io::Result<_> {
            let bystander = GoBuilder::new().name("bystander").go(move || tell.send(()))?;
            file.lock().map(|()| (bystander, file))
        });
        let _ = bystander_ran.recv_timeout(patience);
        drop(held);
        let (bystander, _file) = lab::finish(caller)?;
        Ok(lab::finish(bystander)?)
    })?;
    trace.tell(&["run", "syscall_enter", "syscall_exit", "retake", "handoff"]);
    Ok(())
}

fn crowd(name: &str, wait: impl Fn(&Runtime) -> Result<usize>) -> Result {
    let (threads, trace) = Experiment::new(&format!("files-crowd-on-{name}")).spare_threads().run(wait)?;
    let in_calls = trace.count(json!({"kind": "retake", "why": "syscall"}));
    let others = trace.count(json!({"kind": "retake"})) - in_calls;
    println!(
        "  on {:<9}Ms {threads:>2}, retakes in system calls {in_calls:>2}, other retakes {others}",
        format!("{name}:")
    );
    Ok(())
}

fn wait_on_sockets(runtime: &Runtime) -> Result<usize> {
    let (sockets, peers): (Vec<_>, Vec<_>) = (0..CROWD).map(|_| UnixStream::pair()).collect::<io::Result<_>>()?;
    let start = |mut socket: UnixStream| lab::start(runtime, "reader", move || socket.read_exact(&mut [0]));
    let readers = sockets.into_iter().map(start).collect();
    count_threads(runtime, readers, || peers.iter().try_for_each(|mut peer| peer.write_all(b"!")))
}

fn wait_on_files(runtime: &Runtime, path: &Path) -> Result<usize> {
    let held = lock(path)?;
    let start = |_| File::open(path).map(|file| lab::start(runtime, "caller", move || file.lock_shared()));
    let callers = (0..CROWD).map(start).collect::<io::Result<_>>()?;
    count_threads(runtime, callers, || held.unlock())
}

/// Counts the Ms once all the `waiters` wait, and then lets them go.
fn count_threads(
    runtime: &Runtime,
    waiters: Vec<JoinHandle<io::Result<()>>>,
    release: impl FnOnce() -> io::Result<()>,
) -> Result<usize> {
    lab::wait_until_idle(runtime);
    let threads = runtime.stats().threads;
    release()?;
    waiters.into_iter().try_for_each(lab::finish)?;
    Ok(threads)
}
