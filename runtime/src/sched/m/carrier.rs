//! `tlscheck=1`: each run of a goroutine is carried by a new thread, whose thread-locals fault once
//! the goroutine has parked. The M waits meanwhile, and does the scheduling as usual.
//!
//! A goroutine that may not change threads keeps its carrier, as it keeps its M.

use crate::sched::G;
use crate::sched::m::M;
use crate::sched::park::Request;
use crate::sys::{MortalThread, SignalStack};
use std::sync::{Arc, mpsc};

pub(crate) struct Carrier {
    /// First, so that the thread's loop has ended by the time it is joined.
    jobs: mpsc::Sender<G>,
    outcomes: mpsc::Receiver<Outcome>,
    _thread: MortalThread,
}

struct Outcome {
    g: G,
    request: Option<Request>,
    is_locked: bool,
}

impl Carrier {
    fn start(m: &Arc<M>) -> std::io::Result<Carrier> {
        let ((jobs, to_run), (report, outcomes)) = (mpsc::channel::<G>(), mpsc::channel());
        let (m, mut signal_stack) = (m.clone(), SignalStack::new()?);
        let run = move |m: &M, mut g: G| {
            let request = g.resume(m);
            let is_locked = request.is_some() && g.is_locked();
            report.send(Outcome { g, request, is_locked })
        };
        let serve = move || signal_stack.serve(|| m.adopt_thread(|| drop(to_run.iter().try_for_each(|g| run(&m, g)))));
        Ok(Carrier { jobs, outcomes, _thread: MortalThread::spawn(Box::new(serve))? })
    }
}

/// Runs `g` on `carrier`, or on a new one, and leaves it there only if `g` is locked to it.
#[cold]
pub(crate) fn resume(carrier: &mut Option<Carrier>, m: &Arc<M>, is_on_m: bool, mut g: G) -> (G, Option<Request>) {
    if carrier.is_none() && !is_on_m {
        // With no thread to be had, this run goes unchecked.
        *carrier = Carrier::start(m).ok();
    }
    let Some(running) = carrier else {
        m.watch_this_thread();
        let request = g.resume(m);
        return (g, request);
    };
    let outcome = running.jobs.send(g).ok().and_then(|()| running.outcomes.recv().ok());
    let Outcome { g, request, is_locked } = outcome.expect("a carrier lasts until it is dropped");
    if !is_locked {
        *carrier = None;
    }
    (g, request)
}
