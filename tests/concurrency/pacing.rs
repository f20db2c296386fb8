//! Sends and sleeps that give up, limits on rates, and shared calls. Time is virtual, so it is exact.

use crate::support::watchdog;
use crate::tools::{in_parallel, panic_message, sorted};
use gopark::chan::SendTimeoutError;
use gopark::context::{Context, Error};
use gopark::sync::SingleFlight;
use gopark::time::{self, Duration, Limiter};
use gopark::{Chan, go, sim};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const SECOND: Duration = Duration::from_secs(1);

/// `test` is given the milliseconds since its start.
fn simulate(test: fn(&(dyn Fn() -> u128 + Sync))) {
    let run = move || {
        let start = time::now();
        test(&|| (time::since(start).as_micros() + 500) / 1000);
    };
    watchdog(|| (0..8).for_each(|seed| sim::run(seed, run)));
}

#[test]
fn a_send_that_fails_gives_its_value_back() {
    simulate(|clock| {
        let chan = Chan::new(1);
        assert_eq!(chan.send_timeout(1, Duration::ZERO), Ok(()));
        assert_eq!((chan.send_timeout(2, SECOND), clock()), (Err(SendTimeoutError::Timeout(2)), 1000));
        let other = chan.clone();
        go(move || (time::sleep(SECOND), other.recv(), time::sleep(SECOND), other.close()));
        assert_eq!((chan.send_timeout(3, 9 * SECOND), clock()), (Ok(()), 2000));
        assert_eq!((chan.send_timeout(4, 9 * SECOND), clock()), (Err(SendTimeoutError::Disconnected(4)), 3000));
        assert!(chan.iter().eq([3]));
    });
}

#[test]
fn a_context_ends_a_sleep() {
    simulate(|clock| {
        let (timed, _cancel) = Context::background().with_timeout(5 * SECOND);
        let (child, cancel) = timed.with_cancel();
        assert_eq!((Context::background().sleep(SECOND), child.sleep(SECOND), clock()), (Ok(()), Ok(()), 2000));
        time::after_func(SECOND, move || cancel.cancel());
        assert_eq!((child.sleep(Duration::MAX), clock()), (Err(Error::Canceled), 3000));
        assert_eq!(child.sleep(Duration::ZERO), Err(Error::Canceled));
        assert_eq!((timed.sleep(9 * SECOND), clock()), (Err(Error::DeadlineExceeded), 5000));
    });
}

#[test]
fn a_limiter_gives_its_burst_and_then_its_rate() {
    simulate(|clock| {
        let limiter = Limiter::new(10.0, 3);
        assert_eq!(sorted(in_parallel(6, |_| (limiter.wait(), clock()).1)), [0, 0, 0, 100, 200, 300]);
        assert!(!limiter.allow());
        time::sleep(60 * SECOND);
        assert!(!limiter.allow_many(4) && limiter.allow_many(3) && !limiter.allow());
        limiter.set(1.0, 1);
        assert_eq!((limiter.wait(), clock()).1, 61_300);
    });
}

#[test]
fn a_wait_that_is_given_up_spends_no_token() {
    simulate(|clock| {
        let limiter = Limiter::every(10 * SECOND, 1);
        limiter.wait();
        let (hurried, _cancel) = Context::background().with_timeout(SECOND);
        assert_eq!((limiter.wait_context(&hurried, 1), clock()), (Err(Error::DeadlineExceeded), 0));
        for _ in 0..3 {
            let (context, cancel) = Context::background().with_cancel();
            time::after_func(SECOND, move || cancel.cancel());
            assert_eq!(limiter.wait_context(&context, 1), Err(Error::Canceled));
        }
        assert_eq!((limiter.wait(), clock()).1, 10_000);
        let (shared, cancel) = Context::background().with_cancel();
        time::after_func(SECOND, move || cancel.cancel());
        assert!(in_parallel(20, |_| limiter.wait_context(&shared, 1)).iter().all(Result::is_err));
        assert_eq!((limiter.wait(), clock()).1, 20_000);
    });
}

#[test]
fn rates_of_zero_and_infinity_work_and_bad_ones_are_named() {
    let (none, all) = (Limiter::new(0.0, 1), Limiter::every(Duration::ZERO, 0));
    assert!(none.allow() && !none.allow() && all.allow_many(usize::MAX));
    all.wait();
    assert!(panic_message(|| Limiter::new(f64::NAN, 1)).contains("rate is NaN"));
    assert!(panic_message(|| Limiter::new(1.0, 0).wait()).contains("burst is 0"));
}

#[test]
fn callers_of_one_key_share_a_call_and_later_ones_make_another() {
    simulate(|clock| {
        let (flights, calls) = (SingleFlight::new(), AtomicUsize::new(0));
        let call = |key: usize| flights.run(key, || (calls.fetch_add(1, SeqCst), time::sleep(SECOND), key).2);
        assert_eq!(in_parallel(6, |number| call(number % 2)), [0, 1, 0, 1, 0, 1]);
        assert_eq!((calls.load(SeqCst), clock()), (2, 1000));
        in_parallel(2, |number| (time::sleep(SECOND / 2 * number as u32), flights.forget(&0), call(0)));
        assert_eq!((calls.load(SeqCst), clock()), (4, 2500));
    });
}

#[test]
fn after_a_shared_call_panics_a_waiter_makes_its_own() {
    simulate(|clock| {
        let flights = SingleFlight::new();
        let first = flights.clone();
        let doomed = go(move || {
            first.run("key", || (time::sleep(2 * SECOND), std::hint::black_box(None::<u8>).expect("planned")).1)
        });
        time::sleep(SECOND);
        assert_eq!((flights.run("key", || 7), clock()), (7, 2000));
        assert!(doomed.join().is_err());
    });
}
