//! Why an M searches for a while before it sleeps: see `docs/lessons/spinning.md`.

mod lab;

use gopark::sync::WaitGroup;
use lab::{Experiment, Result};
use serde_json::json;
use std::process::ExitCode;

const PROCS: usize = 8;
const BURSTS: usize = 100;
const BURST: usize = 6;

fn main() -> ExitCode {
    lab::teach(|| {
        println!("1. {BURSTS} times, a goroutine starts {BURST} that do nothing, while the other Ps are idle.");
        println!("  {:<16}{:>16}{:>16}", "", "Ms woken", "by the starter");
        bursts("")?;
        bursts("nospinning=1")
    })
}

fn bursts(switches: &'static str) -> Result {
    let ((), trace) = Experiment::new("spinning").procs(PROCS).switches(switches).run(|runtime| {
        lab::start_all_threads(runtime);
        for _ in 0..BURSTS {
            lab::wait_until_idle(runtime);
            lab::finish(lab::start(runtime, "starter", || {
                let group = WaitGroup::new();
                (0..BURST).for_each(|_| group.go(|| ()));
                group.wait();
            }));
        }
        Ok(())
    })?;
    let wakes: Vec<_> = trace.like(json!({"kind": "wake_m"})).collect();
    let by_starter = wakes.iter().filter(|wake| trace.name(&wake["by_g"]) == "starter").count();
    println!("  {:<16}{:>16}{by_starter:>16}", format!("{}:", lab::label(switches)), wakes.len());
    Ok(())
}
