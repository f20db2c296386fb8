//! What `select!` and `Select` do.

use crate::fixtures::*;
use crate::heap::allocations_of_this_thread;
use crate::support::{on_all_procs, untidy, watchdog};
use crate::tools::*;
use gopark::chan::{Select, SendError, TryRecvError, TrySendError};
use gopark::context::Context;
use gopark::{Chan, go, scope, select, time};
use std::array;

fn closed<T>() -> Chan<T> {
    let chan = Chan::new(0);
    chan.close();
    chan
}

/// Each count is expected to be 2,000, and the margin is over eight standard deviations.
fn assert_even<const N: usize>(mut pick: impl FnMut() -> usize) {
    let mut wins = [0; N];
    (0..2000 * N).for_each(|_| wins[pick()] += 1);
    assert!(wins.iter().all(|count| (1650..2350).contains(count)), "{wins:?}");
}

#[test]
fn ready_arms_win_evenly_wherever_the_idle_ones_are() {
    let test = || {
        let (ready, idle, roomy) = (closed::<()>(), Chan::<()>::new(0), Chan::new(usize::MAX));
        assert_even::<3>(|| {
            select! {
                recv(idle) => unreachable!(),
                recv(None::<Chan<()>>) => unreachable!(),
                recv(ready) => 0,
                recv(ready) => 1,
                recv(idle) => unreachable!(),
                send(roomy, ()) => 2,
                default => unreachable!(),
            }
        });
    };
    watchdog(test);
    on_all_procs(test);
}

#[test]
fn exactly_one_of_several_ready_arms_happens() {
    for _ in 0..100 {
        let (a, b, c) = (Chan::new(1), Chan::new(1), Chan::new(1));
        a.send(1).unwrap();
        let lengths = select! { recv(a) => [0, 0, 0], send(b, 2) => [1, 1, 0], send(c, 3) => [1, 0, 1] };
        assert_eq!([a.len(), b.len(), c.len()], lengths);
    }
}

#[test]
fn a_parked_select_is_served_once_and_leaves_every_other_line() {
    on_one_thread(|| {
        let (a, b, c) = (Chan::new(0), Chan::new(0), Chan::new(0));
        let waiter = go_parked(with!(a, b, c => select! { recv(a) -> n => n, recv(b) -> n => n, send(c, 3) => None }));
        b.try_send(2).unwrap();
        assert_eq!((a.try_send(1), c.try_recv()), (Err(TrySendError::Full(1)), Err(TryRecvError::Empty)));
        assert_eq!(waiter.join().unwrap(), Some(2));
    });
}

#[test]
fn close_wakes_a_select_on_either_side() {
    on_all_procs(|| {
        let (idle, a, b) = (Chan::<u8>::new(0), Chan::<u8>::new(0), Chan::new(0));
        let receiver = go_parked(with!(idle, a => select! { recv(idle) => unreachable!(), recv(a) -> n => n }));
        let sender = go_parked(with!(idle, b => select! { recv(idle) => unreachable!(), send(b, 7) -> sent => sent }));
        a.close();
        b.close();
        assert_eq!((receiver.join().unwrap(), sender.join().unwrap()), (None, Err(SendError(7))));
    });
}

#[test]
fn a_select_never_pairs_with_itself() {
    on_all_procs(|| {
        let chan = Chan::new(0);
        select! { send(chan, 1) => panic!("sent"), recv(chan) => panic!("received"), default => {} }
        select! { send(chan, 1) => panic!("sent"), recv(chan) => panic!("received"), recv(time::after(MILLISECOND)) => {} }
    });
}

#[test]
fn selects_meet_on_both_ends_of_a_rendezvous_whatever_the_order_of_their_arms() {
    on_all_procs(|| {
        let (a, b) = (Chan::new(0), Chan::new(0));
        let party = |id: usize, first: &Chan<usize>, second: &Chan<usize>| -> Vec<Option<usize>> {
            let exchange = |_| {
                select! {
                    send(first, id) => None,
                    recv(second) -> other => other,
                    send(second, id) => None,
                    recv(first) -> other => other,
                }
            };
            (0..2000).map(exchange).collect()
        };
        let (left, right) = scope(|s| {
            let left = s.go(|| party(0, &a, &b));
            let right = party(1, &b, &a);
            (left.join().unwrap(), right)
        });
        assert!(left.into_iter().zip(right).all(|round| matches!(round, (None, Some(0)) | (Some(1), None))));
    });
}

#[test]
fn selects_and_plain_calls_that_compete_move_each_value_once() {
    on_all_procs(|| {
        let [a, b, c] = &[0, 1, 3].map(Chan::new);
        let send = |n| match n % 4 {
            0 => a.send(n),
            _ => select! { send(a, n) -> sent => sent, send(b, n) -> sent => sent, send(c, n) -> sent => sent },
        };
        let receive = || {
            let (mut open, mut values) = ([a, b, c].map(Some), Vec::new());
            while open.iter().any(Option::is_some) {
                let (index, value) = select! { recv(open[2]) -> n => (2, n), recv(open[1]) -> n => (1, n), recv(open[0]) -> n => (0, n) };
                open[index] = open[index].filter(|_| value.is_some());
                values.extend(value);
            }
            values
        };
        let received = scope(|s| {
            let receivers = [s.go(receive), s.go(receive), s.go(|| b.iter().collect())];
            let senders = [0, 1, 2, 3].map(|id| s.go(move || (id * 1000..(id + 1) * 1000).try_for_each(send)));
            senders.into_iter().for_each(|sender| sender.join().unwrap().unwrap());
            [a, b, c].into_iter().for_each(Chan::close);
            receivers.map(|receiver| receiver.join().unwrap()).concat()
        });
        assert!(sorted(received).into_iter().eq(0..4000));
    });
}

#[test]
fn default_does_not_run_if_some_arm_was_ready_at_every_instant() {
    on_all_procs(|| {
        for _ in 0..1000 {
            let (a, b) = (Chan::new(1), Chan::new(1));
            a.send(()).unwrap();
            let selector = go(with!(a, b => select! { recv(a) => true, recv(b) => true, default => false }));
            b.send(()).unwrap();
            let _ = a.try_recv();
            assert!(selector.join().unwrap());
        }
    });
}

#[test]
fn nil_arms_are_never_ready_and_a_select_of_nothing_waits_for_ever() {
    untidy(|| {
        let nil = None::<Chan<u8>>;
        select! { recv(nil) => panic!("received"), send(nil, 1) => panic!("sent"), default => {} }
        let waiters = [go_parked(move || select! { recv(nil) => {} }), go_parked(|| select! {})];
        assert!(!waiters.iter().any(|waiter| waiter.is_finished()));
    });
}

#[test]
fn an_offer_gives_up_its_value_only_if_it_wins() {
    on_all_procs(|| {
        let (a, b, quit) = (Chan::new(0), Chan::new(0), closed::<()>());
        let mut job = Some(String::from("job"));
        select! { offer(a, job) => panic!("a"), offer(b, job) => panic!("b"), default => assert!(job.is_some()) }
        select! { offer(a, job) => panic!("a"), recv(quit) => assert!(job.is_some()) }
        select! { offer(a, job) => panic!("a"), recv(time::after(MILLISECOND)) => assert!(job.is_some()) }
        select! { offer(closed(), job) -> sent => assert!(job.replace(sent.unwrap_err().0).is_none()) }

        let receiver = go(with!(b => b.recv()));
        select! { offer(a, job) => panic!("a"), offer(b, job) -> sent => sent.unwrap() }
        assert_eq!(receiver.join().unwrap().as_deref(), Some("job"));
        select! { offer(Chan::new(1), job) => panic!("there is nothing to offer"), default => assert_eq!(job, None) }
    });
}

#[test]
fn one_offered_value_reaches_one_of_many_takers() {
    on_all_procs(|| {
        let workers = [0, 0, 1].map(Chan::new);
        let takers = workers.clone().map(|jobs| go(move || jobs.iter().map(|n: Box<u32>| *n).collect::<Vec<_>>()));
        for n in 0..2000 {
            let mut job = Some(Box::new(n));
            select! { offer(workers[0], job) => {} offer(workers[1], job) => {} offer(workers[2], job) => {} }
            assert_eq!(job, None);
        }
        workers.iter().for_each(Chan::close);
        assert!(sorted(join_all(takers).concat()).into_iter().eq(0..2000));
    });
}

#[test]
fn each_of_fifty_arms_can_win() {
    macro_rules! receive_from_any {
        ($chans:ident: $($index:literal)*) => { select! { $(recv($chans[$index]) -> value => ($index, value),)* } };
    }
    on_all_procs(|| {
        let chans: [Chan<usize>; 50] = array::from_fn(|_| Chan::new(0));
        go(with!(chans => chans.iter().enumerate().try_for_each(|(index, chan)| chan.send(index))));
        for index in 0..50 {
            let winner = receive_from_any!(chans:
                0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
                25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49);
            assert_eq!(winner, (index, Some(index)));
        }
    });
}

#[test]
fn a_select_allocates_nothing_and_starts_no_goroutine() {
    on_one_thread(|| {
        let (ping, pong, idle) = (Chan::new(0), Chan::new(0), Chan::<u32>::new(0));
        let (timer, (context, _cancel)) = (time::Timer::new(HOUR), Context::background().with_timeout(HOUR));
        go(with!(ping, pong => ping.iter().try_for_each(|n| pong.send(n))));
        let round = |n| {
            let mut value = Some(n);
            select! { offer(ping, value) => {} send(idle, n) => panic!("sent"), recv(context.done()) => panic!("done") }
            select! { recv(pong) -> echo => assert_eq!(echo, Some(n)), recv(timer.chan()) => panic!("an hour") }
            select! { recv(pong) => panic!("an echo"), recv(idle) => panic!("received"), default => {} }
            assert_eq!(stats().goroutines, 2);
        };
        // The P's timer heap gets its room.
        (0..10).for_each(round);
        let before = allocations_of_this_thread();
        (0..2000).for_each(round);
        assert_eq!(allocations_of_this_thread(), before);
    });
}

#[test]
fn a_run_time_select_waits_on_thousands_of_channels() {
    on_all_procs(|| {
        let chans: Vec<_> = (0..3000).map(|_| Chan::new(0)).collect();
        let receiver = go_parked(with!(chans => {
            let mut select = Select::new();
            chans.iter().enumerate().for_each(|(index, chan)| select.recv(chan, move |value| (index, value)));
            select.wait()
        }));
        chans[2718].send('e').unwrap();
        assert_eq!(receiver.join().unwrap(), (2718, Some('e')));
    });
}

#[test]
fn a_run_time_select_is_even_and_drops_what_loses() {
    let (chan, nil, drops) = (Chan::new(1), None::<Chan<()>>, Count::default());
    assert_even::<4>(|| {
        let mut select = Select::new();
        select.recv(&nil, |_| unreachable!());
        (0..4).for_each(|index| select.send(&chan, (index, drops.add_on_drop()), move |_| index));
        let winner = select.try_wait().unwrap();
        assert_eq!(drops.get() % 4, 3);
        assert_eq!(chan.recv().unwrap().0, winner);
        winner
    });
    assert_eq!(Select::<()>::new().try_wait(), None);
}
