//! `reportretakes`: naming a goroutine that loses its P, and the call that it is in.
//!
//! The goroutine is running, so only its own thread can read its stack. sysmon sends that thread a signal, whose
//! handler notes the return addresses.
#![allow(unsafe_code)]

use super::frames::Frames;
use crate::monitor::Report;
use crate::sched::Goroutine;
use crate::sched::m::M;
use crate::{observe, sched, sys};
use once_cell::sync::Lazy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use std::{ptr, thread};

const MOST_FRAMES: usize = 64;
/// A thread that has not answered by now has blocked the signal, or is in a call that no signal interrupts.
const PATIENCE: Duration = Duration::from_millis(200);

/// A sample's `state` is one of these, or the address of the goroutine that is asked for its frames.
const FREE: usize = 0;
const BEING_TAKEN: usize = 1;
const TAKEN: usize = 2;

struct Sample {
    state: AtomicUsize,
    /// Ends at the first zero.
    frames: [AtomicUsize; MOST_FRAMES],
}

static SAMPLES: [Sample; 32] =
    [const { Sample { state: AtomicUsize::new(FREE), frames: [const { AtomicUsize::new(0) }; MOST_FRAMES] } }; 32];

/// One sample, which is freed when this is dropped.
struct Request {
    sample: &'static Sample,
    goroutine: usize,
}

/// Runs on sysmon, and waits for nothing.
pub(super) fn prepare_report(m: &M, record: &Goroutine) -> Option<Report> {
    let mut name = None;
    observe::try_inspect(&m.sched)?.visit(record, |subject| name = Some(subject.identity().to_string()));
    let name = name?;
    let request = Request::send(m, ptr::from_ref(record).addr());
    Some(Box::new(move || {
        let advice = "it blocked its thread outside `blocking`, or computed without a call that parks";
        let frames = request.map(|request| format!("\n{}", request.frames())).unwrap_or_default();
        crate::report(format_args!("{name}, lost its P: {advice}{}", frames.trim_end()));
    }))
}

impl Request {
    fn send(m: &M, goroutine: usize) -> Option<Request> {
        // SAFETY: see `take_sample`.
        static HAS_HANDLER: Lazy<bool> = Lazy::new(|| unsafe { sys::on_poke(take_sample) }.is_ok());
        let reserve = |sample: &&Sample| sample.state.compare_exchange(FREE, goroutine, AcqRel, Relaxed).is_ok();
        let request = Request { sample: SAMPLES.iter().find(reserve)?, goroutine };
        (*HAS_HANDLER && m.probe().poke()).then_some(request)
    }

    fn frames(self) -> Frames {
        // A signal handler has no portable way to wake a thread, and this is a debugging aid.
        let is_taken = || self.sample.state.load(Acquire) == TAKEN;
        let give_up_at = Instant::now() + PATIENCE;
        while !is_taken() && Instant::now() < give_up_at {
            thread::sleep(Duration::from_micros(200));
        }
        let has_answered = is_taken();
        let addresses = self.sample.frames.iter().map(|frame| frame.load(Relaxed));
        Frames(addresses.take_while(|&address| has_answered && address != 0).collect())
    }
}

impl Drop for Request {
    /// A sample that is being taken is lost, since its handler may go on writing.
    fn drop(&mut self) {
        let is_ours = |state| [self.goroutine, TAKEN].contains(&state).then_some(FREE);
        let _ = self.sample.state.fetch_update(AcqRel, Relaxed, is_ours);
    }
}

/// The signal's handler. It allocates nothing and takes no lock of ours, as a sampling profiler's does.
fn take_sample() {
    sched::with_current_g(|g| {
        // An unwinding thread may hold the unwinder's own lock.
        let g = g.filter(|_| !thread::panicking())?;
        let begin = |sample: &&Sample| {
            sample.state.compare_exchange(ptr::from_ref(g).addr(), BEING_TAKEN, AcqRel, Relaxed).is_ok()
        };
        let (sample, stack) = (SAMPLES.iter().find(begin)?, g.stack());
        let mut places = sample.frames.iter();
        let note = |frame: &backtrace::Frame| {
            stack.contains(&frame.sp().addr())
                && places.next().map(|place| place.store(frame.ip().addr(), Relaxed)).is_some()
        };
        // SAFETY: only Windows needs calls of this to be serialised.
        unsafe { backtrace::trace_unsynchronized(note) };
        places.for_each(|place| place.store(0, Relaxed));
        sample.state.store(TAKEN, Release);
        Some(())
    });
}
