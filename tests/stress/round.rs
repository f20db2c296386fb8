//! A round: one runtime, on which several scenes play at once. Each scene checks its own outcome.

use crate::overload::Overload;
use crate::{channels, faults, goroutines, leaks, locks, sockets, timers};
use fastrand::Rng;
use gopark::{Chan, JoinHandle, Kind, Runtime, go, time};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{hint, thread};

const SCENES: &[fn(&mut Dice)] = &[
    goroutines::tree,
    goroutines::burst,
    goroutines::panics,
    goroutines::hogs,
    channels::many_to_many,
    channels::close_under_senders,
    channels::ring,
    locks::accounts,
    locks::semaphore,
    locks::turns,
    timers::sleeps,
    timers::stop_against_firing,
    timers::contexts,
    sockets::tcp_echo,
    sockets::unix_echo,
    sockets::close_under_calls,
    sockets::moved_deadline,
];

#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub number: u64,
    seed: u64,
    procs: usize,
    max_threads: Option<usize>,
    kind: Kind,
    plain_threads: bool,
    dumps: bool,
    faults: bool,
    overload: Option<Overload>,
}

impl Round {
    pub fn plan(seed: u64, number: u64, may_inject: bool) -> Round {
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number);
        let most_procs = if rng.bool() { 4 } else { 16 };
        Round {
            number,
            seed: rng.u64(..),
            procs: rng.usize(1..=most_procs),
            max_threads: (rng.u8(..5) == 0).then(|| rng.usize(1..=4)),
            kind: match rng.u8(..10) {
                0 => Kind::ThreadPerGoroutine,
                1..4 => Kind::SharedThreadLocals,
                _ => Kind::OwnThreadLocals,
            },
            plain_threads: rng.u8(..3) == 0,
            dumps: rng.u8(..8) == 0,
            // Only every other round, because false readiness would make up for a lost wake-up.
            faults: may_inject && number % 2 == 1,
            overload: (number % 4 == 2).then(|| Overload::draw(&mut rng)),
        }
    }

    /// The scenes follow the overload, if there is one, on the same runtime. Returns how many were played.
    pub fn play(self) -> usize {
        let runtime = self.build();
        let mut dice = Dice { rng: Rng::with_seed(self.seed), round: self };
        let (count, is_over) = (dice.rng.usize(1..=12), AtomicBool::new(false));
        if self.faults {
            faults::arm(self.seed, self.number % 8 == 1);
        }
        if let Some(overload) = self.overload {
            overload.play(&runtime, &mut dice);
        }
        thread::scope(|threads| {
            if self.dumps {
                threads.spawn(|| dump_until(&is_over));
            }
            runtime.run(|| {
                let scenes = (0..count).map(|_| {
                    let (scene, mut dice) = (SCENES[dice.rng.usize(..SCENES.len())], dice.fork());
                    go(move || scene(&mut dice))
                });
                scenes.collect::<Vec<_>>().into_iter().for_each(|scene| scene.join().unwrap());
            });
            is_over.store(true, Relaxed);
        });
        assert_eq!(runtime.shutdown_timeout(Duration::MAX), 0);
        faults::disarm();
        count
    }

    fn build(self) -> Runtime {
        let mut builder = Runtime::builder().procs(self.procs);
        if let Some(cap) = self.max_threads {
            builder = builder.max_threads(cap);
        }
        let runtime = match self.kind {
            Kind::ThreadPerGoroutine => builder.build_thread_per_goroutine(),
            // SAFETY: this program uses thread-locals only in functions that are never inlined and never park.
            Kind::SharedThreadLocals => unsafe { builder.share_thread_locals() }.build(),
            _ => builder.build(),
        };
        runtime.unwrap()
    }
}

fn dump_until(is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        leaks::uncounted(|| assert!(gopark::debug::dump().contains("goroutine")));
        thread::sleep(Duration::from_millis(1));
    }
}

/// The random choices of one goroutine or thread.
pub struct Dice {
    pub rng: Rng,
    round: Round,
}

impl Dice {
    pub fn fork(&mut self) -> Dice {
        Dice { rng: self.rng.fork(), round: self.round }
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    /// Up to 2 ms, and as likely to be microseconds.
    pub fn moment(&mut self) -> Duration {
        let longest = 1 << self.rng.u32(1..=11);
        Duration::from_micros(self.rng.u64(1..=longest))
    }

    /// Whether a goroutine may keep its thread while it waits for another. At a cap that could deadlock.
    pub fn has_threads_to_spare(&self) -> bool {
        self.round.max_threads.is_none()
    }

    /// Now and then lets time pass, in one of the ways that the scheduler tells apart. Parks.
    pub fn dawdle(&mut self) {
        match self.rng.u32(..128) {
            0 => time::sleep(self.moment()),
            1 => gopark::blocking(|| thread::sleep(self.moment() / 8)),
            2..10 => gopark::yield_now(),
            spins @ 10..32 => (0..spins * 8).for_each(|_| hint::spin_loop()),
            _ => {}
        }
    }

    /// Runs `part` on a goroutine, which may be tied to its thread, or on a plain thread.
    #[track_caller]
    pub fn start<T: Send + 'static>(&mut self, part: impl FnOnce(&mut Dice) -> T + Send + 'static) -> Actor<T> {
        let mut dice = self.fork();
        let part = move || part(&mut dice);
        match self.rng.u32(..24) {
            0..6 if self.round.plain_threads => Actor::Thread(on_plain_thread(part)),
            6 if self.has_threads_to_spare() => Actor::Goroutine(go(|| gopark::blocking(part))),
            7 => Actor::Goroutine(go(|| {
                let _tied = gopark::lock_os_thread();
                part()
            })),
            _ => Actor::Goroutine(go(part)),
        }
    }

    /// Starts `count` actors, and tells each which one it is.
    #[track_caller]
    pub fn start_many<T: Send + 'static>(
        &mut self,
        count: usize,
        part: impl FnOnce(&mut Dice, usize) -> T + Clone + Send + 'static,
    ) -> Vec<Actor<T>> {
        let mut actors = Vec::new();
        for index in 0..count {
            let part = part.clone();
            actors.push(self.start(move |dice| part(dice, index)));
        }
        actors
    }
}

#[inline(never)]
fn on_plain_thread<T: Send + 'static>(part: impl FnOnce() -> T + Send + 'static) -> Chan<T> {
    let outcome = Chan::new(1);
    let sender = outcome.sender();
    thread::spawn(move || assert!(sender.send(part()).is_ok()));
    outcome
}

pub enum Actor<T> {
    Goroutine(JoinHandle<T>),
    Thread(Chan<T>),
}

impl<T> Actor<T> {
    pub fn join(self) -> T {
        match self {
            Actor::Goroutine(goroutine) => goroutine.join().unwrap(),
            Actor::Thread(outcome) => outcome.recv().unwrap(),
        }
    }
}

pub fn join_all<T>(actors: Vec<Actor<T>>) -> Vec<T> {
    actors.into_iter().map(Actor::join).collect()
}
