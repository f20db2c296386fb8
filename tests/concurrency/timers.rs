//! `Timer`, `Ticker`, `after` and `after_func`.

use crate::fixtures::*;
use crate::heap::assert_flat;
use crate::support::{alone, on_all_procs, on_procs, process, wait_until, watchdog};
use crate::tools::*;
use gopark::chan::{RecvTimeoutError, TryRecvError};
use gopark::context::Context;
use gopark::time::{self, Duration, Instant, Ticker, Timer};
use gopark::{Chan, go, select};

#[test]
fn a_timer_ticks_once_and_never_early() {
    let test = || {
        for duration in [Duration::ZERO, Duration::from_nanos(1), 2 * MILLISECOND] {
            let (start, timer) = (time::now(), Timer::new(duration));
            let tick = timer.chan().recv().unwrap();
            assert!(start + duration <= tick && tick <= time::now());
            assert_eq!(timer.chan().recv_timeout(MILLISECOND), Err(RecvTimeoutError::Timeout));
            assert!(!timer.stop());
        }
    };
    watchdog(test);
    on_all_procs(test);
}

#[test]
fn a_tick_that_was_not_read_is_gone_after_stop_or_reset() {
    on_all_procs(|| {
        let timer = Timer::new(Duration::ZERO);
        time::sleep(MILLISECOND);
        assert_eq!((timer.chan().len(), timer.chan().capacity()), (0, 0));
        assert!(timer.reset(HOUR));
        assert_eq!(timer.chan().try_recv(), Err(TryRecvError::Empty));
        assert!(timer.reset(Duration::ZERO));
        time::sleep(MILLISECOND);
        assert_eq!((timer.stop(), timer.stop()), (true, false));
        assert_eq!(timer.chan().try_recv(), Err(TryRecvError::Empty));
        assert!(!timer.reset(Duration::ZERO));
        assert!(timer.chan().try_recv().is_ok());
    });
}

#[test]
fn stop_and_reset_bind_on_a_receiver_that_is_already_parked() {
    on_all_procs(|| {
        let timer = Timer::new(HOUR);
        let (ticks, idle) = (timer.chan().clone(), Chan::<Instant>::new(0));
        let receivers = [
            go_parked(with!(ticks => ticks.recv().unwrap())),
            go_parked(move || select! { recv(ticks) -> tick => tick, recv(idle) -> tick => tick }.unwrap()),
        ];
        timer.stop();
        let start = time::now();
        timer.reset(MILLISECOND);
        wait_until(|| receivers.iter().any(|receiver| receiver.is_finished()));
        assert!(!timer.reset(MILLISECOND));
        let ticks = sorted(join_all(receivers));
        assert!(start + MILLISECOND <= ticks[0] && ticks[0] + MILLISECOND <= ticks[1]);
    });
}

#[test]
fn when_stop_races_with_a_receiver_exactly_one_of_them_gets_the_tick() {
    on_all_procs(|| {
        for round in 0..200 {
            let (timer, quit) = (Timer::new(Duration::from_micros(round % 50)), Chan::<()>::new(0));
            let ticks = timer.chan().clone();
            let receiver = go(with!(quit => select! { recv(ticks) => true, recv(quit) => false }));
            time::sleep(Duration::from_micros(round % 30));
            let was_stopped = timer.stop();
            quit.close();
            assert_ne!(receiver.join().unwrap(), was_stopped);
        }
    });
}

#[test]
fn a_ticker_drops_missed_ticks_and_keeps_its_phase() {
    on_all_procs(|| {
        let ticker = Ticker::new(MILLISECOND);
        let first = ticker.chan().recv().unwrap();
        time::sleep(Duration::from_micros(5500));
        let woke = time::now();
        let ticks: Vec<_> = ticker.chan().iter().take(4).collect();
        assert!(first < ticks[0] && woke < ticks[1], "one tick stands for all that were missed");
        assert!(ticks.is_sorted_by(|a, b| a < b));
        assert!(ticks.iter().all(|&tick| (tick - first).as_nanos().is_multiple_of(MILLISECOND.as_nanos())));
    });
}

#[test]
fn a_stopped_ticker_is_silent_until_reset_gives_it_a_new_period() {
    on_all_procs(|| {
        let ticker = Ticker::new(Duration::from_nanos(1));
        ticker.chan().recv();
        ticker.stop();
        assert_eq!(ticker.chan().recv_timeout(MILLISECOND), Err(RecvTimeoutError::Timeout));
        let start = time::now();
        ticker.reset(2 * MILLISECOND);
        assert!(ticker.chan().iter().nth(1).unwrap() >= start + 4 * MILLISECOND);
    });
}

#[test]
fn receivers_that_share_a_ticker_get_different_ticks() {
    on_all_procs(|| {
        let ticks = time::tick(Duration::from_micros(200));
        let received = in_parallel(4, |_| ticks.iter().take(5).collect::<Vec<_>>());
        assert!(sorted(received.concat()).is_sorted_by(|a, b| a < b));
    });
}

#[test]
fn ticks_arrive_while_the_goroutine_that_started_the_ticker_computes() {
    on_all_procs(|| {
        let (ticker, received) = (Ticker::new(MILLISECOND), Count::default());
        go(with!(received => ticker.chan().iter().take(20).for_each(|_| received.add())));
        received.spin_until(20);
    });
}

#[test]
fn a_zero_period_panics_with_the_cause() {
    let ticker = Ticker::new(MILLISECOND);
    assert!(panic_message(|| Ticker::new(Duration::ZERO)).contains("period must be above zero"));
    assert!(panic_message(|| time::tick(Duration::ZERO)).contains("period must be above zero"));
    assert!(panic_message(|| ticker.reset(Duration::ZERO)).contains("period must be above zero"));
    assert!(watchdog(|| ticker.chan().recv()).is_some());
}

#[test]
fn the_longest_durations_mean_never() {
    let test = || {
        for never in [Duration::MAX, Duration::from_nanos(u64::MAX - 1), Duration::from_nanos(i64::MAX as u64)] {
            let (timer, ticker, chan) = (Timer::new(never), Ticker::new(never), Chan::new(0));
            let (context, _cancel) = Context::background().with_timeout(never);
            let _callback = context.on_done(with!(chan => chan.close()));
            select! {
                recv(timer.chan()) => panic!("the timer"),
                recv(ticker.chan()) => panic!("the ticker"),
                recv(context.done()) => panic!("the context"),
                recv(time::after(MILLISECOND)) => {}
            }
            std::thread::spawn(with!(chan => chan.send(7)));
            assert_eq!(chan.recv_timeout(never), Ok(7));
            assert!(context.deadline().is_none_or(|deadline| time::until(deadline) > HOUR));
            assert!(timer.reset(never) && timer.stop());
        }
    };
    watchdog(test);
    on_all_procs(test);
    assert!(on_procs(1, || time::after_func(Duration::MAX, || {}).stop()));
}

#[test]
fn since_and_until_stop_at_zero() {
    let (past, future) = (time::now(), time::now() + HOUR);
    assert_eq!((time::until(past), time::since(future)), (Duration::ZERO, Duration::ZERO));
    assert!(time::since(past) < HOUR / 2 && time::until(future) > HOUR / 2);
}

#[test]
fn after_func_has_no_goroutine_until_it_is_due_and_may_then_park() {
    on_all_procs(|| {
        let rang = Chan::new(0);
        let timer = time::after_func(HOUR, with!(rang => rang.send((time::now(), gopark::goroutine_id())).unwrap()));
        assert_eq!(stats().goroutines, 1);
        let start = time::now();
        assert!(timer.reset(MILLISECOND));
        let (at, goroutine) = rang.recv().unwrap();
        assert!(at >= start + MILLISECOND && goroutine.is_some() && goroutine != gopark::goroutine_id());
        assert!(!timer.stop());
    });
    assert!(panic_message(|| time::after_func(HOUR, || {})).contains("no gopark runtime"));
}

#[test]
fn after_func_runs_if_and_only_if_stop_came_too_late() {
    on_all_procs(|| {
        let (ran, gone) = (Count::default(), Count::default());
        let is_late = |round: &u64| {
            let captured = gone.add_on_drop();
            let timer =
                time::after_func(Duration::from_micros(round % 50), with!(ran => drop((ran.add_on_drop(), captured))));
            time::sleep(Duration::from_micros(round % 30));
            !timer.stop()
        };
        let late = (0..200).filter(is_late).count();
        gone.park_until(200);
        assert_eq!(ran.get(), late);
    });
}

#[test]
fn a_stopped_after_func_can_be_reset_and_a_dropped_one_still_runs() {
    on_all_procs(|| {
        let rang = Chan::new(0);
        let timer = time::after_func(HOUR, with!(rang => rang.send(7).unwrap()));
        assert_eq!((timer.stop(), timer.reset(MILLISECOND)), (true, false));
        drop(timer);
        assert_eq!(rang.recv(), Some(7));
    });
}

#[test]
fn time_outs_that_lose_and_timers_that_are_dropped_keep_no_memory() {
    alone(|| {
        on_one_thread(|| {
            let chan = Chan::new(0);
            go(with!(chan => while chan.send(()).is_ok() {}));
            let rounds = if cfg!(debug_assertions) { 100_000 } else { 2_000_000 };
            assert_flat(rounds, || select! { recv(chan) => {} recv(time::after(HOUR)) => panic!("an hour") });
            assert_flat(20_000, || chan.recv_timeout(HOUR).unwrap());
            assert_flat(20_000, || drop((Timer::new(HOUR), time::tick(MILLISECOND))));
            assert_flat(20_000, || assert!(time::after_func(HOUR, || {}).stop()));
        });
    });
}

#[test]
fn timers_that_were_moved_earlier_and_stopped_or_that_nobody_reads_use_no_cpu() {
    alone(|| {
        on_procs(2, || {
            let (timer, function) = (Timer::new(HOUR), time::after_func(HOUR, || {}));
            let ticks = timer.chan().clone();
            let receiver = go_parked(move || ticks.recv());
            timer.reset(10 * MILLISECOND);
            function.reset(10 * MILLISECOND);
            timer.stop();
            function.stop();
            let _unread = Ticker::new(Duration::from_micros(1));
            let before = process::cpu_time();
            time::sleep(300 * MILLISECOND);
            let used = process::cpu_time() - before;
            assert!(used < 30 * MILLISECOND, "{used:?}");
            timer.reset(Duration::ZERO);
            receiver.join().unwrap();
        });
    });
}
