//! Dumps, the report of retakes, and the counters.

use crate::support::child::{endings, ends_with, killed_by, runtime, say};
use crate::support::{self, on_all_procs, untidy, wait_until};
use gopark::net::TcpListener;
use gopark::time::{self, Duration};
use gopark::{Chan, GoBuilder, Handle, Receiver, Runtime, blocking, debug, go, yield_now};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::{io, thread};

#[inline(never)]
fn wait_at_depth(depth: usize, chan: &Receiver<()>) {
    if depth == 0 {
        _ = chan.recv()
    } else {
        wait_at_depth(depth - 1, chan)
    }
    black_box(depth);
}

/// The first dump in which all but the caller are parked. Idle Ps do not show that, since one may have lost its P.
fn settled_dump() -> String {
    let callers = usize::from(gopark::goroutine_id().is_some());
    let mut dump = String::new();
    wait_until(|| {
        dump = debug::dump();
        dump.matches("[run").count() == callers && !dump.contains("goroutines [run")
    });
    dump
}

/// The paragraph of `dump` that has `part`.
#[track_caller]
fn entry<'a>(dump: &'a str, part: &str) -> &'a str {
    dump.split("\n\n").find(|entry| entry.contains(part)).unwrap_or_else(|| panic!("no {part:?} in:\n{dump}"))
}

#[test]
fn a_dump_has_the_state_wait_site_and_stack_of_each_goroutine() {
    untidy(|| {
        let (chan, listener) = (Chan::new(0), TcpListener::bind("127.0.0.1:0").unwrap());
        let (receiver, named) = (chan.receiver(), |name| GoBuilder::new().name(name));
        let (_, line) = (named("reader").go(move || wait_at_depth(2, &receiver)), line!());
        named("server").go(move || drop(listener.accept())).unwrap();
        settled_dump();
        time::sleep(Duration::from_millis(120));

        let dump = debug::dump();
        assert!(dump.starts_with("goroutines: 3\n\ngoroutine 1 \"main\" [running], spawned at"), "{dump}");
        entry(&dump, "\"server\" [IO wait, ");
        let reader = entry(&dump, "\"reader\" [chan receive, ");
        assert!(reader.contains(&format!("spawned at tests/trust/dump.rs:{line}:")), "{reader}");
        assert_eq!(reader.matches("trust::dump::wait_at_depth").count(), 3, "{reader}");
        let seconds: f64 = reader.split_once("receive, ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        assert!((0.1..120.0).contains(&seconds), "{reader}");
    });
}

#[test]
fn like_goroutines_are_grouped_and_a_deep_stack_is_cut() {
    on_all_procs(|| {
        let chan = Chan::new(0);
        for (count, depth) in [(500, 1), (20, 120)] {
            for receiver in std::iter::repeat_n(chan.receiver(), count) {
                go(move || wait_at_depth(black_box(depth), &receiver));
            }
        }
        let dump = settled_dump();
        assert!(entry(&dump, "500 goroutines [chan receive").contains(" and 490 more\n"), "{dump}");
        assert!(entry(&dump, "20 goroutines [chan receive").trim_end().ends_with("..."), "{dump}");
        assert!(dump.lines().count() < 400, "{dump}");
        chan.close();
    });
}

#[test]
fn a_dump_fits_on_the_smallest_stack_and_a_plain_thread_gets_every_runtime() {
    ends_with(0, &[], || {
        assert_eq!(debug::dump(), "no gopark runtime is running\n");
        let runtimes = [(); 2].map(|()| support::build(Runtime::builder().stack_size(16 << 10)));
        for runtime in &runtimes {
            runtime.go(|| time::sleep(Duration::MAX));
        }
        entry(&runtimes[0].go(settled_dump).join().unwrap(), "time::sleep");
        assert_eq!(settled_dump().matches("[sleep").count(), 2);
    });
}

#[test]
fn dumps_under_load_disturb_nobody() {
    on_all_procs(|| {
        let stop = AtomicBool::new(false);
        let churn = |worker: usize| {
            let mut round = 0;
            while !stop.load(Relaxed) {
                let (chan, name) = (Chan::new(0), format!("churn {round}"));
                let (sender, frame) = (chan.sender(), black_box([round; 64]));
                let child = GoBuilder::new().name(name).go(move || sender.send(round).is_ok()).unwrap();
                assert_eq!((chan.recv(), child.join().unwrap()), (Some(round), true));
                match worker % 3 {
                    0 => yield_now(),
                    1 => time::sleep(Duration::from_micros(50)),
                    _ => blocking(|| thread::sleep(Duration::from_micros(200))),
                }
                assert_eq!(black_box(frame), [round; 64]);
                round += 1;
            }
        };
        gopark::scope(|scope| {
            gopark::defer!(stop.store(true, Relaxed));
            (0..24).for_each(|worker| drop(scope.go(move || churn(worker))));
            let dump_often = || {
                for dump in (0..10).map(|_| debug::dump()) {
                    let count: usize = dump.split_whitespace().nth(1).unwrap().parse().unwrap();
                    assert!(count > 24 && dump.contains("\"main\""), "{dump}");
                }
            };
            [(); 2].map(|()| scope.go(dump_often)).into_iter().for_each(|dumper| dumper.join().unwrap());
        });
    });
}

fn quit() {
    // SAFETY: `kill` and `getpid` have no precondition.
    unsafe { libc::kill(libc::getpid(), libc::SIGQUIT) };
}

/// Returns the first line with `part` that is written to standard error after `cause`.
fn await_on_stderr(part: &str, cause: impl FnOnce()) -> String {
    let (reader, writer) = io::pipe().unwrap();
    // SAFETY: both descriptors are open, and standard error stays so.
    unsafe { libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO) };
    cause();
    BufReader::new(reader).lines().map(Result::unwrap).find(|line| line.contains(part)).unwrap()
}

#[test]
fn sigquit_prints_a_dump_and_the_program_goes_on() {
    ends_with(0, &[], || {
        let (runtime, chan) = (support::build(Runtime::builder().dump_on_sigquit(true)), Chan::new(0));
        let receiver = chan.receiver();
        let waiter = runtime.go(move || wait_at_depth(0, &receiver));
        settled_dump();
        await_on_stderr("gopark: SIGQUIT", quit);
        await_on_stderr("wait_at_depth", quit);
        chan.close();
        waiter.join().unwrap();
    });
}

#[test]
fn sigquit_is_left_alone_by_default() {
    ends_with(killed_by(libc::SIGQUIT), &[], || {
        // A shell has its background jobs ignore it.
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(libc::SIGQUIT, libc::SIG_DFL) };
        runtime().run(|| (quit(), time::sleep(Duration::MAX)));
    });
}

/// Blocks until no P is in use, and says whether that took a retake. On a slow machine its P may have gone before.
#[inline(never)]
fn block_until_retaken(runtime: &Handle) -> bool {
    let before = runtime.stats();
    while runtime.stats().idle_procs < before.procs {
        thread::sleep(Duration::from_millis(30));
    }
    runtime.stats().retakes > before.retakes
}

/// Has one goroutine lose its P inside `blocking`, and then one outside. Returns the number of retakes.
fn lose_two_ps(runtime: Runtime) -> u64 {
    let (handle, (has_lost_it, lost)) = (runtime.handle(), mpsc::channel());
    runtime.run(|| while !blocking(|| block_until_retaken(&handle)) {});
    let rude = move || {
        while !block_until_retaken(&handle) {
            yield_now();
        }
        has_lost_it.send(()).unwrap();
        // If it lost its P while it waited for a processor, only this makes it guilty.
        thread::sleep(Duration::MAX);
    };
    GoBuilder::new().name("rude").go_on(&runtime.handle(), rude).unwrap();
    lost.recv().unwrap();
    let handle = runtime.handle();
    drop(runtime);
    handle.stats().retakes
}

#[test]
fn on_request_a_goroutine_that_loses_its_p_unannounced_is_named() {
    let asked = std::env::var_os("ASK_THE_BUILDER").is_some();
    let lose = || say(&lose_two_ps(support::build(Runtime::builder().report_retakes(asked))).to_string());
    for variable in [("ASK_THE_BUILDER", "1"), ("GOPARK_DEBUG", "reportretakes=1")] {
        for ending in endings(&[variable], lose) {
            ending.expect(0, &["\"rude\", spawned at tests/trust/dump.rs:", "lost its P"]);
            // A loaded machine may cause more retakes, but the one inside `blocking` is never named.
            let retakes: usize = ending.text.lines().last().unwrap().parse().unwrap();
            assert!(ending.text.matches("lost its P").count() < retakes, "{}", ending.text);
        }
    }
}

#[test]
fn retakes_are_silent_by_default() {
    for ending in endings(&[], || _ = lose_two_ps(runtime())) {
        assert_eq!((ending.status, &ending.text[..]), (0, ""));
    }
}

#[test]
fn the_counters_follow_goroutines_and_stacks() {
    support::with_each_runtime(|runtime| {
        let chan = Chan::<()>::new(0);
        for receiver in std::iter::repeat_n(chan.receiver(), 100) {
            runtime.go(move || receiver.recv());
        }
        wait_until(|| runtime.stats().stacks >= 100 && runtime.stats().stack_bytes >= 100 * (256 << 10));
        let stats = runtime.stats();
        assert_eq!((stats.goroutines, stats.stacks, stats.stack_bytes), (100, 100, 100 * (256 << 10)));
        chan.close();
        wait_until(|| runtime.stats().goroutines == 0);
    });
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "only with glibc does the report have the stack")]
fn the_report_of_a_retake_shows_the_call_that_blocked() {
    #[inline(never)]
    fn wait_unannounced(released: &mpsc::Receiver<()>) {
        black_box(released.recv()).unwrap();
    }
    ends_with(0, &[], || {
        let (runtime, (release, released)) = (support::build(Runtime::builder().report_retakes(true)), mpsc::channel());
        // An early retake shows some other call, so it blocks again each time that it is released.
        thread::spawn(move || {
            while release.send(()).is_ok() {
                thread::sleep(Duration::from_millis(200))
            }
        });
        await_on_stderr("wait_unannounced", || {
            runtime.go(move || {
                loop {
                    wait_unannounced(&released);
                    yield_now();
                }
            });
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_dump_needs_no_room_on_the_stack_that_it_reads() {
    const STACK: usize = 64 << 10;

    /// Yields below `limit`, in frames so small that it ends up very near it.
    #[inline(never)]
    fn yield_below(limit: usize, stop: &AtomicBool) {
        if black_box(&raw const limit).addr() > limit {
            return (yield_below(limit, stop), black_box(())).0;
        }
        while !stop.load(Relaxed) {
            yield_now();
        }
    }

    ends_with(0, &[], || {
        static STOP: AtomicBool = AtomicBool::new(false);
        support::build(Runtime::builder().procs(1).stack_size(STACK)).run(|| {
            // SAFETY: `sysconf` has no precondition.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
            let room =
                if cfg!(debug_assertions) { 900 } else { 250 } * if cfg!(target_arch = "aarch64") { 2 } else { 1 };
            let deep = go(move || {
                let bottom = (1..).map(|pages| black_box(&raw const page).addr() / page * page - pages * page);
                let guard = { bottom }.find(|&address| !support::process::is_readable(address)).unwrap();
                yield_below(guard + page + room, &STOP);
            });
            wait_until(|| debug::dump().contains("too full to be read"));
            STOP.store(true, Relaxed);
            deep.join().unwrap();
        });
    });
}

#[test]
fn the_frames_are_the_users_own_with_their_files_and_lines() {
    on_all_procs(|| {
        let chan = Chan::new(0);
        let receiver = chan.receiver();
        go(move || wait_at_depth(black_box(1), &receiver));
        let dump = settled_dump();
        let frames: Vec<_> = entry(&dump, "wait_at_depth").lines().skip(1).collect();
        let plumbing =
            ["corosensei", "backtrace", "panicking.rs", "ops/function.rs", "/sched/", "/wait/", "catch_unwind"];
        assert!(!frames.iter().any(|line| plumbing.iter().any(|word| line.contains(word))), "{dump}");
        let has_lines = frames.iter().any(|line| line.contains(" at "));
        assert_eq!(frames.iter().any(|line| line.contains("tests/trust/dump.rs:")), has_lines, "{dump}");
        chan.close();
    });
}
