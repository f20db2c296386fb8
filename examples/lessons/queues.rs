//! Run queues, `runnext` and stealing: see `docs/lessons/queues.md`.

mod lab;

use gopark::{Chan, Runtime, Stats, go};
use lab::trace::Trace;
use lab::{Experiment, PATIENCE, Result, SHORT_PATIENCE};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const ROUNDS: usize = 25;
const FLOOD: usize = 300;
const RELAY: usize = 500;
const LOOT: usize = 33;

fn main() -> ExitCode {
    lab::teach(|| {
        println!("1. A goroutine starts 1, 2, 3, 4 and 5, and waits. They run in the order:");
        order("")?;
        order("norunnext=1")?;
        println!("\n2. A goroutine starts {FLOOD}, and keeps the only P.");
        overflow()?;
        println!("\n3. One waits in the global queue, while a relay of {RELAY} keeps the P's own queue from emptying.");
        global_tick("")?;
        global_tick("noglobaltick=1")?;
        println!("\n4. A goroutine starts {LOOT}, and keeps its P. Then a second P runs out of work.");
        // Otherwise sysmon would rescue them by retaking the first P.
        stealing("default", "noretake=1", PATIENCE)?;
        stealing("nosteal=1", "noretake=1,nosteal=1", SHORT_PATIENCE)
    })
}

/// It takes many rounds, because the end of a time slice may upset one.
fn order(switches: &'static str) -> Result {
    let one_round = || {
        let ran = Chan::new(5);
        for number in 1..=5 {
            let ran = ran.sender();
            go(move || ran.try_send(number));
        }
        ran.iter().take(5).map(|number| format!(" {number}")).collect::<String>()
    };
    let (orders, _) = Experiment::new("queues-order").switches(switches).run(|runtime| {
        let mut orders = BTreeMap::<String, usize>::new();
        (0..ROUNDS).for_each(|_| *orders.entry(runtime.run(one_round)).or_default() += 1);
        Ok(orders)
    })?;
    let (order, rounds) = orders.into_iter().max_by_key(|&(_, rounds)| rounds).ok_or("there were no rounds")?;
    println!("  {:<16}{order}, in {rounds} of {ROUNDS} rounds", format!("{}:", lab::label(switches)));
    Ok(())
}

fn overflow() -> Result {
    let (from_stderr, to_pipe) = io::pipe()?;
    let stderr = io::stderr().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stderr(&to_pipe)?;
    let outcome = Experiment::new("queues-overflow")
        .switches("schedtrace=10")
        .run(|runtime| flood(runtime, BufReader::new(&from_stderr).lines()));
    nix::unistd::dup2_stderr(&stderr)?;
    let ((stats, line), trace) = outcome?;
    println!("  moved out of a full ring: {}", trace.count(json!({"kind": "enqueue", "why": "overflow"})));
    println!("  in the global queue:      {}", stats.global_queue);
    println!("  in the ring and runnext:  {}", stats.local_queues);
    println!("  schedtrace=10 prints:\n  {line}");
    Ok(())
}

/// Fills the queues, and keeps them as they are until `stderr` has a `SCHED` line about them.
fn flood(runtime: &Runtime, stderr: impl Iterator<Item = io::Result<String>>) -> Result<(Stats, String)> {
    let ((tell, is_full), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let parent = lab::start(runtime, "parent", move || {
        let children: Vec<_> = (0..FLOOD).map(|_| go(|| ())).collect();
        // std's channel blocks the thread, and so keeps the P.
        let _ = tell.send(()).map(|()| released.recv());
        children.into_iter().for_each(lab::finish);
    });
    is_full.recv()?;
    let (stats, give_up) = (runtime.stats(), Instant::now() + PATIENCE);
    let queues = format!("runqueue={} [ {} ]", stats.global_queue, stats.local_queues);
    let line = stderr.map_while(io::Result::ok).find(|line| line.contains(&queues) || Instant::now() > give_up);
    drop(release);
    lab::finish(parent);
    Ok((stats, line.unwrap_or_default()))
}

fn global_tick(switches: &'static str) -> Result {
    let (legs, trace) = Experiment::new("queues-tick").switches(switches).run(|runtime| {
        let legs = Arc::new(AtomicUsize::new(0));
        let outsider = runtime.run(|| {
            let (handle, legs_so_far) = (runtime.handle(), legs.clone());
            // A plain thread has no P, so what it starts goes to the global queue.
            let outsider = thread::spawn(move || handle.go(move || legs_so_far.load(SeqCst))).join();
            relay(legs);
            outsider
        });
        Ok(lab::finish(outsider.map_err(|_| "the thread panicked")?))
    })?;
    let from_global = trace.like(json!({"kind": "pick", "from": "global"}));
    let step = from_global.last().and_then(|pick| pick["source"].as_str()).unwrap_or_default();
    println!("  {:<17}it ran after {legs} legs, found by the step {step:?}", format!("{}:", lab::label(switches)));
    Ok(())
}

/// Each leg starts the next, and ends.
fn relay(legs: Arc<AtomicUsize>) {
    if legs.fetch_add(1, SeqCst) + 1 < RELAY {
        go(move || relay(legs));
    }
}

fn stealing(name: &str, switches: &'static str, patience: Duration) -> Result {
    let (ran, trace) = Experiment::new("queues-steal").procs(2).switches(switches).run(|runtime| {
        let ((tell, is_occupied), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        // It keeps the second P from stealing until the queue is complete.
        let occupier = lab::start(runtime, "occupier", move || tell.send(()).map(|()| released.recv()).is_ok());
        is_occupied.recv()?;
        let parent = lab::start(runtime, "parent", move || {
            let (tell, has_run) = mpsc::channel();
            for tell in vec![tell; LOOT] {
                go(move || tell.send(()));
            }
            drop(release);
            (0..LOOT).take_while(|_| has_run.recv_timeout(patience).is_ok()).count()
        });
        lab::finish(occupier);
        Ok(lab::finish(parent))
    })?;
    println!("  {:<17}{ran} ran meanwhile. Thefts: {:?}", format!("{name}:"), thefts(&trace));
    Ok(())
}

/// The size of each theft: the goroutine that the thief picks, and those that it then puts in its ring.
fn thefts(trace: &Trace) -> Vec<usize> {
    let mut sizes = Vec::new();
    for event in &trace.events {
        if event["source"] == "stolen" {
            sizes.push(1);
        } else if let Some(size) = sizes.last_mut().filter(|_| event["why"] == "stolen") {
            *size += 1;
        }
    }
    sizes
}
