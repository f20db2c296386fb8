//! Why sysmon takes a P from a goroutine that does not stop: see `docs/lessons/retaking.md`.

mod lab;

use gopark::{Runtime, time};
use lab::{Experiment, PATIENCE, Result, SHORT_PATIENCE};
use serde_json::json;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{hint, thread};

const TICKS: usize = 10;
const TICK: Duration = Duration::from_millis(1);

fn main() -> ExitCode {
    lab::teach(|| {
        println!("1. A goroutine wants {TICKS} ticks of a timer, while a hog that never parks has the only P.");
        println!("  {:<24}{:>12}{:>12}{:>18}", "", "ticks", "retakes", "fired by sysmon");
        for (switches, patience) in [("", PATIENCE), ("noretake=1", SHORT_PATIENCE)] {
            beside_a_hog("spins", hint::spin_loop, switches, patience)?;
            beside_a_hog("blocks", || thread::sleep(TICK * 20), switches, patience)?;
        }
        Ok(())
    })
}

fn beside_a_hog(how: &str, pass_time: fn(), switches: &'static str, patience: Duration) -> Result {
    let experiment = Experiment::new(&format!("retaking-{how}")).spare_threads().switches(switches);
    let (ticks, trace) = experiment.run(|runtime| Ok(ticks_meanwhile(runtime, pass_time, patience)))?;
    let retakes = trace.count(json!({"kind": "retake", "by": "sysmon"}));
    let fired_by_sysmon = trace.count(json!({"kind": "timers_fire", "by": "sysmon"}));
    let name = format!("{how}, {}:", lab::label(switches));
    println!("  {name:<24}{ticks:>12}{retakes:>12}{fired_by_sysmon:>18}");
    Ok(())
}

fn ticks_meanwhile(runtime: &Runtime, pass_time: fn(), patience: Duration) -> usize {
    let shared = Arc::new((AtomicBool::new(false), AtomicUsize::new(0)));
    let ticker = lab::start(runtime, "ticker", {
        let shared = shared.clone();
        move || {
            let (hog_has_begun, ticks) = &*shared;
            while ticks.load(SeqCst) < TICKS {
                time::sleep(TICK);
                ticks.fetch_add(hog_has_begun.load(SeqCst).into(), SeqCst);
            }
        }
    });
    let hog = lab::start(runtime, "hog", move || {
        let ((has_begun, ticks), give_up) = (&*shared, Instant::now() + patience);
        has_begun.store(true, SeqCst);
        while ticks.load(SeqCst) < TICKS && Instant::now() < give_up {
            pass_time();
        }
        ticks.load(SeqCst)
    });
    lab::finish(ticker);
    lab::finish(hog)
}
