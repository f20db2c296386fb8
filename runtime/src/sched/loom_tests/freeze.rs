//! An inspector never reads the stack of a goroutine that an M resumes, however that M has come by its P.

use crate::sched::g::freeze::Inspection;
use crate::sched::idle::Idle;
use crate::sched::p::loan::{Held, Loan};
use crate::sched::world::World;
use crate::shim::AtomicBool;
use crate::shim::model::{Plain, check, spawn};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

const M: NonZeroUsize = NonZeroUsize::MIN;

struct Runtime {
    inspection: Inspection,
    world: World,
    idle: Idle<Held<u8>, ()>,
    loan: Loan<u8>,
    is_parked: AtomicBool,
    stack: Plain,
}

fn race(prepare: fn(&Runtime, Held<u8>) -> Option<Held<u8>>, m: fn(&Runtime, Option<Held<u8>>)) {
    check(3, move || {
        let ((loan, p), (inspection, world, stack)) = (Loan::new(0), Default::default());
        let (idle, is_parked) = (Idle::new(Vec::new()), AtomicBool::new(true));
        let runtime = Arc::new(Runtime { inspection, world, idle, loan, is_parked, stack });
        let p = prepare(&runtime, p);
        let m = spawn(&runtime, move |runtime| m(runtime, p));
        let mut freezer = runtime.inspection.begin(true).unwrap();
        freezer.wait_for_ms(&runtime.world, &runtime.idle, [&runtime.loan].into_iter(), |_| 0);
        let if_parked = || runtime.is_parked.load(Acquire).then_some(());
        freezer.freeze(&runtime.stack, if_parked, |()| assert_eq!(runtime.stack.get(), 0));
        drop(freezer);
        m.join().unwrap();
        drop(runtime.loan.take_from(M));
    });
}

/// As `execute` does.
fn resume(runtime: &Runtime, p: Option<Held<u8>>) {
    runtime.inspection.undisturbed(&runtime.stack, || runtime.is_parked.store(false, Release));
    p.into_iter().for_each(|p| runtime.loan.lend(p, M));
    runtime.stack.add(1);
}

fn make_idle(runtime: &Runtime, p: Held<u8>) -> Option<Held<u8>> {
    runtime.idle.release(p, false);
    None
}

#[test]
fn with_the_p_in_hand() {
    race(|_, p| Some(p), resume);
}

#[test]
fn with_the_p_on_loan() {
    race(|runtime, p| (runtime.loan.lend(p, M), None).1, |runtime, _| resume(runtime, runtime.loan.take_from(M)));
}

#[test]
fn with_an_idle_p() {
    race(make_idle, |runtime, _| resume(runtime, runtime.idle.take_p()));
}

#[test]
fn with_no_p() {
    race(make_idle, |runtime, _| {
        let _inside = runtime.world.enter();
        resume(runtime, None);
    });
}
