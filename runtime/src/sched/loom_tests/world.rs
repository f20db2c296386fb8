//! Shutdown: every goroutine is abandoned exactly once, and no M sleeps through it.

use crate::clock::Moment;
use crate::sched::idle::{Idle, Rest};
use crate::sched::world::World;
use crate::shim::model::{Plain, check, spawn};
use crate::shim::{AtomicBool, thread};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

struct Runtime {
    world: World,
    idle: Idle<(), u8>,
    is_running: AtomicBool,
    times_abandoned: Plain,
}

fn runtime(is_running: bool) -> Arc<Runtime> {
    let (world, times_abandoned) = Default::default();
    Arc::new(Runtime { world, idle: Idle::new(vec![()]), is_running: AtomicBool::new(is_running), times_abandoned })
}

/// As `shutdown` does. Returns the Ms that it has to wake.
fn shut_down(runtime: &Runtime) -> Vec<u8> {
    let sleepers = runtime.idle.close();
    while runtime.idle.idle_ps() < 1 {
        thread::yield_now();
    }
    runtime.idle.close();
    runtime.world.stop(|| runtime.times_abandoned.add(usize::from(!runtime.is_running.load(Relaxed))));
    sleepers
}

#[test]
fn a_goroutine_that_parks_with_no_p_is_abandoned_by_sysmon_or_by_its_m() {
    check(4, || {
        let runtime = runtime(true);
        // As `serve_without_p` does.
        let m = spawn(&runtime, |runtime| match runtime.idle.take_p() {
            Some(p) => {
                runtime.is_running.store(false, Relaxed);
                runtime.idle.release(p, false);
            }
            None => park_without_p(runtime),
        });
        shut_down(&runtime);
        m.join().unwrap();
        assert_eq!(runtime.times_abandoned.get(), 1);
    });
}

fn park_without_p(runtime: &Runtime) {
    let world = runtime.world.enter();
    runtime.is_running.store(false, Relaxed);
    if world.is_stopped() {
        runtime.times_abandoned.add(1);
    }
}

#[test]
fn that_holds_when_another_m_has_the_p() {
    check(3, || {
        let runtime = runtime(true);
        runtime.idle.take_p().unwrap();
        let ms = [spawn(&runtime, park_without_p), spawn(&runtime, |runtime| runtime.idle.release((), false))];
        shut_down(&runtime);
        ms.into_iter().for_each(|m| m.join().unwrap());
        assert_eq!(runtime.times_abandoned.get(), 1);
    });
}

#[test]
fn an_m_that_comes_to_rest_is_told_to_end_or_is_among_those_to_be_woken() {
    check(4, || {
        let runtime = runtime(false);
        assert!(matches!(runtime.idle.rest(0, Moment::NEVER), Rest::Poll));
        let m = spawn(&runtime, |runtime| matches!(runtime.idle.rest(1, Moment::NEVER), Rest::Exit));
        let sleepers = shut_down(&runtime);
        assert_ne!(m.join().unwrap(), sleepers == [1]);
    });
}
