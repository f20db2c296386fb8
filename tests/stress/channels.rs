//! Scenes for channels: each value arrives once, or comes back to its sender.
//!
//! Values are boxed, so that one that is dropped twice or never shows in the heap.

use crate::round::{Dice, join_all};
use gopark::{Chan, select, time};

fn channel<T>(dice: &mut Dice) -> Chan<T> {
    Chan::new([0, 0, 1, 2, 16][dice.rng.usize(..5)])
}

fn assert_each_once(mut values: Vec<usize>, count: usize) {
    values.sort_unstable();
    assert!(values.iter().copied().eq(0..count), "expected each of 0..{count} once, and got {values:?}");
}

/// Senders and receivers share two channels, and use every way of waiting on them.
pub fn many_to_many(dice: &mut Dice) {
    let (senders, receivers, each) = (dice.rng.usize(1..6), dice.rng.usize(1..6), dice.rng.usize(1..100));
    let (a, b) = (channel(dice), channel(dice));
    let sending = dice.start_many(senders, {
        let (a, b) = (a.clone(), b.clone());
        move |dice, sender| (0..each).for_each(|n| send_somehow(dice, &a, &b, Box::new(sender * each + n)))
    });
    let receiving = dice.start_many(receivers, {
        let (a, b) = (a.clone(), b.clone());
        move |dice, _| receive_all(dice, &a, &b)
    });
    join_all(sending);
    a.close();
    b.close();
    assert_each_once(join_all(receiving).concat(), senders * each);
}

fn send_somehow(dice: &mut Dice, a: &Chan<Box<usize>>, b: &Chan<Box<usize>>, value: Box<usize>) {
    let mut value = Some(value);
    while value.is_some() {
        dice.dawdle();
        match dice.rng.u8(..5) {
            0 => a.send(value.take().unwrap()).unwrap(),
            1 => b.send(value.take().unwrap()).unwrap(),
            2 => select! {
                offer(a, value) -> sent => sent.unwrap(),
                offer(b, value) -> sent => sent.unwrap(),
            },
            3 => select! {
                offer(b, value) -> sent => sent.unwrap(),
                recv(time::after(dice.moment())) => {}
            },
            _ => select! {
                offer(a, value) -> sent => sent.unwrap(),
                default => {}
            },
        }
    }
}

fn receive_all(dice: &mut Dice, a: &Chan<Box<usize>>, b: &Chan<Box<usize>>) -> Vec<usize> {
    let (mut open, mut received) = ([Some(a), Some(b)], Vec::new());
    while open.iter().any(Option::is_some) {
        dice.dawdle();
        if dice.one_in(8) {
            received.extend(a.recv_timeout(dice.moment() / 16).map(|value| *value));
        }
        let limit = dice.one_in(4).then(|| time::after(dice.moment()));
        let (from, value) = select! {
            recv(open[0]) -> value => (0, value),
            recv(open[1]) -> value => (1, value),
            recv(limit) => continue,
        };
        match value {
            Some(value) => received.push(*value),
            None => open[from] = None,
        }
    }
    received
}

pub fn close_under_senders(dice: &mut Dice) {
    let (senders, each, values) = (dice.rng.usize(1..8), dice.rng.usize(1..40), channel(dice));
    let sender = values.sender();
    let sending = dice.start_many(senders, move |_, index| {
        let refused = (0..each).filter_map(|n| sender.send(Box::new(index * each + n)).err());
        refused.map(|error| *error.0).collect::<Vec<_>>()
    });
    let closer = values.sender();
    let closing = dice.start(move |dice| {
        time::sleep(dice.moment());
        closer.close();
    });
    // Nobody receives while the senders are joined, so only the close can wake them.
    let mut received: Vec<_> = values.iter().take(dice.rng.usize(..senders * each)).map(|value| *value).collect();
    let refused = join_all(sending).concat();
    received.extend(values.iter().map(|value| *value));
    for index in 0..senders {
        assert!(received.iter().filter(|&value| value / each == index).is_sorted(), "out of order: {received:?}");
    }
    closing.join();
    assert_each_once([received, refused].concat(), senders * each);
}

/// One token goes round, so a single lost wake-up stops everything.
pub fn ring(dice: &mut Dice) {
    let (size, laps) = (dice.rng.usize(1..12), dice.rng.usize(1..40));
    let links: Vec<Chan<usize>> = (0..=size).map(|_| channel(dice)).collect();
    let (first, last) = (links[0].clone(), links[size].clone());
    let relays = dice.start_many(size, move |dice, index| {
        let _closing = links[index + 1].close_on_drop();
        for token in &links[index] {
            dice.dawdle();
            links[index + 1].send(token + 1).unwrap();
        }
    });
    for lap in 0..laps {
        first.send(lap * size).unwrap();
        assert_eq!(last.recv(), Some((lap + 1) * size));
    }
    first.close();
    assert_eq!(last.recv(), None);
    join_all(relays);
}
