//! Overloads. Each is bounded, and checks that the runtime works meanwhile and finishes everything afterwards.

use crate::round::Dice;
use crate::{channels, process, timers};
use fastrand::Rng;
use gopark::net::{TcpListener, TcpStream};
use gopark::{Chan, Runtime, blocking, go, time};
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, hint, iter, thread};

/// The longest that a hog holds on where the scenes may need its thread.
const HOLD: Duration = Duration::from_millis(60);
const LONGEST_FLOOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub enum Overload {
    Spinners,
    Sleepers,
    NoAddressSpace,
    NoThreads,
    NoDescriptors,
}

impl Overload {
    pub fn draw(rng: &mut Rng) -> Overload {
        use Overload::*;
        // valgrind and qemu live inside the same limits.
        let may_limit = cfg!(target_os = "linux") && !process::is_emulated();
        [Spinners, Sleepers, NoAddressSpace, NoThreads, NoDescriptors][rng.usize(..if may_limit { 5 } else { 2 })]
    }

    pub fn play(self, runtime: &Runtime, dice: &mut Dice) {
        match self {
            Overload::Spinners => runtime.run(|| flood(dice, 150, hint::spin_loop)),
            Overload::Sleepers => runtime.run(|| flood(dice, 300, || thread::sleep(Duration::from_millis(5)))),
            Overload::NoAddressSpace => {
                starve(runtime, dice, &|is_on| process::allow_address_space(is_on.then_some(128 << 20)))
            }
            Overload::NoThreads => starve(runtime, dice, &crate::faults::refuse_threads),
            Overload::NoDescriptors => runtime.run(|| use_up_descriptors(dice)),
        }
    }
}

/// Plays scenes beside up to `most` goroutines that hold their threads, some of them again and again.
fn flood(dice: &mut Dice, most: usize, pause: fn()) {
    let (is_over, end) = (Arc::new(AtomicBool::new(false)), Instant::now() + LONGEST_FLOOD);
    let hogs = (0..dice.rng.usize(most / 10..most)).map(|_| {
        let (is_over, manner) = (is_over.clone(), dice.rng.u8(..4));
        let is_wanted = move |until| !is_over.load(Relaxed) && Instant::now() < until;
        let is_still_wanted = is_wanted.clone();
        let hold = move |until| iter::repeat_with(pause).take_while(|()| is_still_wanted(until)).count();
        go(move || {
            while is_wanted(end) {
                match manner {
                    0 => _ = hold(end),
                    1 => _ = blocking(|| hold(Instant::now() + HOLD)),
                    _ => _ = hold(Instant::now() + HOLD / 10),
                }
                time::sleep(Duration::from_millis(1));
            }
        })
    });
    let hogs: Vec<_> = hogs.collect();
    timers::sleeps(dice);
    channels::ring(dice);
    is_over.store(true, Relaxed);
    hogs.into_iter().for_each(|hog| hog.join().unwrap());
}

/// Wants more stacks and threads than there are while `set_limit` is on. Some goroutines end only once it is lifted.
fn starve(runtime: &Runtime, dice: &mut Dice, set_limit: &dyn Fn(bool)) {
    let (first_wave, second_wave) = (Chan::<()>::new(0), Chan::<()>::new(0));
    set_limit(true);
    let mut start_all = |gate: &Chan<()>| {
        let start = |gate: gopark::Receiver<()>| {
            let blocks = dice.one_in(16).then(|| dice.moment());
            runtime.go(move || (blocks.map(thread::sleep), gate.recv()).1)
        };
        iter::repeat_n(gate.receiver(), 400).map(start).collect::<Vec<_>>()
    };
    let first = start_all(&first_wave);
    thread::sleep(HOLD / 2);
    first_wave.close();
    first.into_iter().for_each(|goroutine| assert_eq!(goroutine.join().unwrap(), None));
    let second = start_all(&second_wave);
    thread::sleep(HOLD / 2);
    set_limit(false);
    // It needs a stack or a thread beyond those that the others hold.
    runtime.go(move || second_wave.close());
    second.into_iter().for_each(|goroutine| assert_eq!(goroutine.join().unwrap(), None));
}

fn use_up_descriptors(dice: &mut Dice) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.write_all(b"x").unwrap();
    let (soft, hard) = process::open_file_limits();
    process::set_open_file_limits(process::descriptors() as u64 + 8, hard);
    let hoard: Vec<_> = iter::from_fn(|| blocking(|| fs::File::open("/dev/null")).ok()).collect();
    let server = go(move || listener.incoming().next().unwrap().unwrap().read_exact(&mut [0]));
    flood(dice, 20, || thread::sleep(Duration::from_millis(1)));
    drop(hoard);
    server.join().unwrap().unwrap();
    process::set_open_file_limits(soft, hard);
}
