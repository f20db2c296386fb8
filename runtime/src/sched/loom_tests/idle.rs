//! The spinning protocol: no job is left waiting beside an idle P.
//!
//! [`Idle`] is the production code. Around it is the least that can drive it: [`World::run_m`] makes
//! its calls in the order that `find_runnable` does. A job keeps its M and its P for good, so each
//! needs a wake-up of its own. The last one closes the world, and a job that is missed is a deadlock.

use crate::clock::Moment;
use crate::sched::idle::{Idle, Rest, Wake};
use crate::shim::model::{check, spawn};
use crate::shim::{AtomicBool, AtomicU64};
use loom::sync::{Condvar, Mutex};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct P;

/// A place to block: an M's mailbox, the poller's eventfd or sysmon's bell.
struct Mailbox<T>(Mutex<Option<T>>, Condvar);

impl<T> Mailbox<T> {
    fn new() -> Self {
        Mailbox(Mutex::new(None), Condvar::new())
    }

    fn send(&self, message: T) {
        *self.0.lock().unwrap() = Some(message);
        self.1.notify_one();
    }

    fn receive(&self) -> T {
        let mut mail = self.0.lock().unwrap();
        while mail.is_none() {
            mail = self.1.wait(mail).unwrap();
        }
        mail.take().unwrap()
    }
}

/// An M is woken with a P, or with `None` to stop.
type M = Arc<Mailbox<Option<P>>>;

struct World {
    idle: Idle<P, M>,
    procs: usize,
    /// One queue for each job.
    queues: Vec<AtomicBool>,
    timer: AtomicU64,
    poller: Mailbox<()>,
    sysmon: Mailbox<()>,
    /// Hidden from loom, so that keeping count orders nothing.
    jobs_left: std::sync::atomic::AtomicUsize,
}

impl World {
    fn new(procs: usize, jobs: usize) -> Arc<World> {
        Arc::new(World {
            idle: Idle::new((0..procs).map(|_| P).collect()),
            procs,
            queues: (0..jobs).map(|_| AtomicBool::new(false)).collect(),
            timer: AtomicU64::new(Moment::NEVER.0),
            poller: Mailbox::new(),
            sysmon: Mailbox::new(),
            jobs_left: jobs.into(),
        })
    }

    fn produce(&self, job: usize) {
        self.queues[job].store(true, Release);
        self.start_m(self.idle.wake());
    }

    fn handoff_p(&self, p: P) {
        self.idle.release(p, false);
        self.start_m(self.idle.wake());
    }

    fn start_m(&self, wake: Wake<P, M>) {
        match wake {
            Wake::Nobody => {}
            Wake::Sleeper(m, p) => m.send(Some(p)),
            Wake::Poller => self.poller.send(()),
            Wake::NewThread => self.sysmon.send(()),
        }
    }

    fn has_work(&self) -> bool {
        self.queues.iter().any(|queue| queue.load(Acquire))
    }

    fn take_job(&self) -> bool {
        self.queues.iter().any(|queue| queue.load(Acquire) && queue.swap(false, Acquire))
    }

    fn count_job(&self) {
        if self.jobs_left.fetch_sub(1, Relaxed) == 1 {
            self.idle.close().iter().for_each(|m| m.send(None));
            self.poller.send(());
            self.sysmon.send(());
        }
    }

    /// Searches and rests until this M has a job, or the world is closed.
    fn run_m(&self, mut held: Option<P>, mut spinning: bool) {
        loop {
            if let Some(p) = held {
                spinning = spinning || self.idle.start_spinning(self.procs);
                // Only a spinner looks in the queues of others.
                if spinning && self.take_job() {
                    self.start_m(self.idle.stop_spinning(|| self.has_work()));
                    return self.count_job();
                }
                self.idle.release(p, spinning);
            }
            let Some(p) = self.wait_for_p() else { return };
            (held, spinning) = (Some(p), true);
        }
    }

    fn wait_for_p(&self) -> Option<P> {
        let m = Arc::new(Mailbox::new());
        loop {
            if let Some(p) = self.idle.recheck(|| self.has_work()) {
                return Some(p);
            }
            let next_timer = Moment(self.timer.load(Relaxed));
            match self.idle.rest(m.clone(), next_timer) {
                Rest::Spin(p) => return Some(p),
                // A timer is a job that is done once the poller's wait is limited by it.
                Rest::Poll if next_timer != Moment::NEVER => {
                    self.count_job();
                    return None;
                }
                Rest::Poll => {
                    self.poller.receive();
                    if let Some(p) = self.idle.leave_poller(false) {
                        return Some(p);
                    }
                }
                Rest::Sleep { interrupt_poller } => {
                    if interrupt_poller {
                        self.poller.send(());
                    }
                    return m.receive();
                }
                Rest::Exit => return None,
            }
        }
    }

    /// Waits as sysmon does until a thread is wanted, and then is that thread.
    fn supply_one_m(&self) {
        while self.jobs_left.load(Relaxed) > 0 {
            self.sysmon.receive();
            if self.idle.wants_thread() {
                return self.run_m(self.idle.recheck(|| true), true);
            }
        }
    }
}

type Thread = loom::thread::JoinHandle<()>;

/// An M that has a P and has just run out of work.
fn searching_m(world: &Arc<World>) -> Thread {
    let p = world.idle.take_p().expect("a P is idle");
    spawn(world, |world| world.run_m(Some(p), false))
}

/// An M with no P, on its way to the poller or to sleep.
fn resting_m(world: &Arc<World>) -> Thread {
    spawn(world, |world| world.run_m(None, false))
}

fn finish<const N: usize>(world: &World, threads: [Thread; N]) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(world.jobs_left.load(Relaxed), 0);
}

#[test]
fn a_job_is_found_by_an_m_that_is_giving_up() {
    check(5, || {
        let world = World::new(1, 1);
        let m = searching_m(&world);
        world.produce(0);
        finish(&world, [m]);
    });
}

#[test]
fn a_job_is_found_when_two_ms_give_up_together() {
    check(2, || {
        let world = World::new(2, 1);
        let ms = [searching_m(&world), searching_m(&world)];
        world.produce(0);
        finish(&world, ms);
    });
}

#[test]
fn a_spinner_that_finds_a_job_starts_the_next_spinner() {
    check(2, || {
        let world = World::new(2, 2);
        let ms = [searching_m(&world), resting_m(&world)];
        world.produce(0);
        world.produce(1);
        finish(&world, ms);
    });
}

#[test]
fn the_poller_and_a_sleeper_are_both_woken_for_two_jobs() {
    check(2, || {
        let world = World::new(2, 2);
        let ms = [resting_m(&world), resting_m(&world)];
        world.produce(0);
        world.produce(1);
        finish(&world, ms);
    });
}

#[test]
fn a_thread_is_started_when_no_m_is_left() {
    check(2, || {
        let world = World::new(2, 2);
        let ms = [searching_m(&world), spawn(&world, World::supply_one_m)];
        world.produce(0);
        world.produce(1);
        finish(&world, ms);
    });
}

#[test]
fn a_p_that_is_handed_off_serves_a_job_that_came_while_it_was_busy() {
    check(3, || {
        let world = World::new(1, 1);
        let p = world.idle.take_p().expect("a P is idle");
        let threads = [resting_m(&world), spawn(&world, |world| world.produce(0))];
        world.handoff_p(p);
        finish(&world, threads);
    });
}

#[test]
fn a_job_waits_for_a_p_that_was_taken_from_under_its_wake_up() {
    check(3, || {
        let world = World::new(1, 1);
        let back_from_a_syscall =
            spawn(&world, |world| world.idle.take_p().into_iter().for_each(|p| world.handoff_p(p)));
        let threads = [resting_m(&world), back_from_a_syscall];
        world.produce(0);
        finish(&world, threads);
    });
}

#[test]
fn the_poller_does_not_oversleep_a_new_timer() {
    check(4, || {
        let world = World::new(2, 1);
        let p = world.idle.take_p().expect("a P is idle");
        let poller = resting_m(&world);
        world.timer.store(1, Relaxed);
        world.run_m(Some(p), false);
        finish(&world, [poller]);
    });
}

#[test]
fn a_handoff_leaves_an_m_watching_the_timers() {
    check(5, || {
        let world = World::new(1, 1);
        let p = world.idle.take_p().expect("a P is idle");
        let m = resting_m(&world);
        world.timer.store(1, Relaxed);
        world.handoff_p(p);
        finish(&world, [m]);
    });
}

/// The steps of `wake_net_poller`, against an M whose wait is cut short and which then waits again.
#[test]
fn a_poller_between_two_waits_does_not_miss_a_timer_from_a_plain_thread() {
    const CANCELLED: Moment = Moment(1);
    const NEW: Moment = Moment(2);
    check(5, || {
        let (world, m) = (World::new(1, 0), Arc::new(Mailbox::new()));
        assert!(matches!(world.idle.rest(m.clone(), CANCELLED), Rest::Poll));
        let setter = spawn(&world, |world| {
            world.timer.store(NEW.0, Relaxed);
            world.idle.poller_wakes_at().is_none_or(|wakes_at| NEW < wakes_at)
        });
        assert!(world.idle.leave_poller(false).is_none());
        let next_timer = Moment(world.timer.load(Relaxed));
        assert!(matches!(world.idle.rest(m, next_timer), Rest::Poll));
        let wakes_someone = setter.join().unwrap();
        assert!(next_timer == NEW || wakes_someone);
    });
}
