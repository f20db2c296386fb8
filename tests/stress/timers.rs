//! Scenes for timers and contexts: nothing fires early, twice or after it was stopped.

use crate::round::{Dice, join_all};
use gopark::context::{Context, Error};
use gopark::time::{self, Ticker, Timer};
use gopark::{Chan, select};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

pub fn sleeps(dice: &mut Dice) {
    let actors = dice.rng.usize(1..16);
    join_all(dice.start_many(actors, |dice, _| {
        let (start, period) = (time::now(), dice.moment());
        time::sleep(period);
        assert!(time::since(start) >= period);

        let ticker = Ticker::new(period);
        (0..3).for_each(|_| assert!(ticker.chan().recv().is_some()));
        assert!(time::since(start) >= 4 * period);
        ticker.stop();

        let timer = Timer::new(dice.moment());
        time::sleep(dice.moment());
        assert!(timer.reset(HOUR), "a tick that nobody received is gone");
        assert!(timer.chan().recv_timeout(dice.moment()).is_err(), "a tick from before the reset");
        assert!(ticker.chan().try_recv().is_err(), "a tick after the stop");
    }));
}

pub fn stop_against_firing(dice: &mut Dice) {
    let calls = Chan::new(32);
    let mut expected = Vec::new();
    for number in 0..dice.rng.usize(1..16) {
        let (calls, delay) = (calls.clone(), dice.moment());
        let timer = time::after_func(delay, move || calls.send(number).unwrap());
        time::sleep(if dice.one_in(2) { delay } else { delay / 2 });
        if dice.one_in(4) || !timer.stop() {
            expected.push(number);
        }
    }
    let mut called: Vec<_> = calls.iter().take(expected.len()).collect();
    called.sort_unstable();
    assert_eq!(called, expected);
    assert!(calls.recv_timeout(dice.moment()).is_err(), "a function ran twice, or after it was stopped");
}

/// Children are made, and time out, while their parent is being cancelled.
pub fn contexts(dice: &mut Dice) {
    let (parent, cancel) = Context::background().with_cancel();
    let actors = dice.rng.usize(1..10);
    let waiting = dice.start_many(actors, move |dice, _| {
        dice.dawdle();
        let (child, _cancel) = parent.with_timeout(if dice.one_in(2) { HOUR } else { dice.moment() });
        let (grandchild, _cancel) = child.with_cancel();
        let calls = Chan::new(2);
        let caller = calls.sender();
        let _callback = grandchild.on_done(move || caller.try_send(()).unwrap());
        select! {
            recv(grandchild.done()) => {}
            recv(time::after(HOUR)) => panic!("an hour has passed"),
        }
        match grandchild.err().expect("done, so it has an error") {
            Error::Canceled => assert_eq!(parent.err(), Some(Error::Canceled)),
            _ => assert!(child.deadline().unwrap() <= time::now()),
        }
        calls.recv().unwrap();
        assert!(calls.is_empty(), "a callback ran twice");
    });
    time::sleep(dice.moment());
    cancel.cancel();
    join_all(waiting);
}
