//! `Chan` and its views.

use crate::fixtures::*;
use crate::support::{on_all_procs, watchdog};
use crate::tools::*;
use gopark::chan::{RecvTimeoutError, SendError, TryRecvError, TrySendError};
use gopark::{Chan, Receiver, Sender, go, scope, select, yield_now};
use std::collections::HashSet;
use std::time::{Duration, Instant};

const CAPACITIES: [usize; 4] = [0, 1, 2, 33];

#[test]
fn a_send_parks_exactly_when_the_buffer_is_full() {
    on_all_procs(|| {
        for capacity in CAPACITIES {
            let chan = Chan::new(capacity);
            (0..capacity).for_each(|n| chan.send(n).unwrap());
            assert_eq!(chan.try_send(99), Err(TrySendError::Full(99)));
            let sender = go_parked(with!(chan => chan.send(capacity)));
            assert!(!sender.is_finished());
            assert_eq!((chan.len(), chan.capacity()), (capacity, capacity));
            assert_eq!(chan.recv(), Some(0));
            assert_eq!(sender.join().unwrap(), Ok(()));
            assert!(chan.try_iter().eq(1..=capacity));
            assert_eq!(chan.try_recv(), Err(TryRecvError::Empty));
        }
    });
}

#[test]
fn waiting_receivers_are_served_in_order_and_by_direct_hand_off() {
    on_one_thread(|| {
        for capacity in CAPACITIES {
            let chan = Chan::new(capacity);
            let receivers: Vec<_> = (0..5).map(|_| go_parked(with!(chan => chan.recv().unwrap()))).collect();
            for n in 0..5 {
                chan.try_send(n).unwrap();
                // The receiver has not run yet, and the value is already out of everyone else's reach.
                assert_eq!((chan.len(), chan.try_recv()), (0, Err(TryRecvError::Empty)));
            }
            assert_eq!(join_all(receivers), [0, 1, 2, 3, 4]);
        }
    });
}

#[test]
fn waiting_senders_are_served_in_order_and_no_newcomer_passes_them() {
    on_one_thread(|| {
        for capacity in CAPACITIES {
            let chan = Chan::new(capacity);
            (0..capacity).for_each(|n| chan.send(n).unwrap());
            let senders: Vec<_> = (0..5).map(|n| go_parked(with!(chan => chan.send(capacity + n).unwrap()))).collect();
            assert_eq!(chan.try_recv(), Ok(0));
            assert_eq!(chan.try_send(99), Err(TrySendError::Full(99)));
            assert!(chan.try_iter().eq(1..capacity + 5));
            join_all(senders);
        }
    });
}

#[test]
fn close_wakes_every_receiver_and_gives_every_sender_its_own_value_back() {
    on_all_procs(|| {
        let (empty, full) = (Chan::<u8>::new(1), Chan::new(1));
        full.send(99).unwrap();
        let receivers: Vec<_> = (0..5).map(|_| go_parked(with!(empty => empty.recv()))).collect();
        let senders: Vec<_> = (0..5).map(|n| go_parked(with!(full => full.send(n).unwrap_err().0))).collect();
        empty.close();
        full.close();
        assert_eq!(join_all(receivers), [None; 5]);
        assert_eq!(join_all(senders), [0, 1, 2, 3, 4]);
        assert!(full.iter().eq([99]));
    });
}

#[test]
fn a_closed_channel_drains_and_then_says_so_to_every_call() {
    let chan = Chan::new(3);
    (0..3).for_each(|n| chan.send(n).unwrap());
    chan.close();
    chan.close();
    assert!(chan.is_closed() && !chan.is_empty());
    assert_eq!((chan.recv(), chan.try_recv(), chan.recv_timeout(HOUR)), (Some(0), Ok(1), Ok(2)));
    assert_eq!(chan.send(7), Err(SendError(7)));
    assert_eq!(chan.try_send(8), Err(TrySendError::Disconnected(8)));
    assert_eq!((chan.recv(), chan.try_recv()), (None, Err(TryRecvError::Disconnected)));
    assert_eq!(chan.recv_timeout(Duration::ZERO), Err(RecvTimeoutError::Disconnected));
}

#[test]
fn views_share_the_channel_and_dropping_them_closes_nothing() {
    let chan = Chan::new(2);
    let (sender, receiver) = (chan.sender(), chan.receiver());
    drop((chan.sender(), chan.receiver()));
    assert_eq!((Sender::from(chan.clone()), Receiver::from(chan.clone())), (sender.clone(), receiver.clone()));
    assert_eq!(HashSet::from([chan.clone(), chan, Chan::new(2)]).len(), 2);
    sender.send('a').unwrap();
    drop(sender);
    assert_eq!((receiver.try_recv(), receiver.try_recv()), (Ok('a'), Err(TryRecvError::Empty)));
}

#[test]
fn a_producers_panic_does_not_strand_its_consumers() {
    on_all_procs(|| {
        let chan = Chan::new(0);
        let guard = chan.close_on_drop();
        let producer = go(move || {
            guard.send(1).unwrap();
            panic!("the producer fails");
        });
        assert!(chan.into_iter().eq([1]));
        assert!(producer.join().is_err());
    });
}

#[test]
fn recv_timeout_waits_its_time_and_leaves_the_line() {
    let test = || {
        let (chan, start) = (Chan::new(0), Instant::now());
        assert_eq!(chan.recv_timeout(Duration::ZERO), Err(RecvTimeoutError::Timeout));
        assert_eq!(chan.recv_timeout(2 * MILLISECOND), Err(RecvTimeoutError::Timeout));
        assert!(start.elapsed() >= 2 * MILLISECOND);
        assert_eq!(chan.try_send(1), Err(TrySendError::Full(1)));
    };
    watchdog(test);
    on_all_procs(test);
}

#[test]
fn a_send_that_races_with_a_time_out_is_never_lost() {
    on_all_procs(|| {
        let (chan, mut next) = (Chan::new(0), 0);
        let producer = chan.close_on_drop();
        go(move || {
            (0..300).inspect(|n| gopark::time::sleep(Duration::from_micros(n % 40))).try_for_each(|n| producer.send(n))
        });
        loop {
            match chan.recv_timeout(Duration::from_micros(20)) {
                Ok(n) => assert_eq!(n, std::mem::replace(&mut next, n + 1)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break assert_eq!(next, 300),
            }
        }
    });
}

#[test]
fn many_senders_and_receivers_move_each_value_once_and_in_each_senders_order() {
    on_all_procs(|| {
        for capacity in CAPACITIES {
            let chan = Chan::<(usize, usize)>::new(capacity);
            let receivers: Vec<_> = (0..4).map(|_| go(with!(chan => chan.iter().collect::<Vec<_>>()))).collect();
            let sender = chan.sender();
            join_all(go_many(4, move |id| (0..500).for_each(|n| sender.send((id, n)).unwrap())));
            chan.close();
            let received = join_all(receivers);
            for (values, id) in received.iter().flat_map(|values| (0..4).map(move |id| (values, id))) {
                assert!(values.iter().filter(|value| value.0 == id).is_sorted());
            }
            assert!(sorted(received.concat()).into_iter().eq((0..4).flat_map(|id| (0..500).map(move |n| (id, n)))));
        }
    });
}

#[test]
fn whatever_races_with_close_a_value_is_received_or_handed_back_and_dropped_once() {
    on_all_procs(|| {
        for round in 0..200 {
            let (chan, idle, drops) = (&Chan::new(round % 3), &Chan::<()>::new(0), &Count::default());
            let send = |n| match n % 2 {
                0 => chan.send((n, drops.add_on_drop())),
                _ => select! { send(chan, (n, drops.add_on_drop())) -> sent => sent, recv(idle) => unreachable!() },
            };
            let seen = scope(|s| {
                let senders: Vec<_> = (0..6).map(|n| s.go(move || send(n).err().map(|error| error.0.0))).collect();
                let receivers: Vec<_> = (0..3).map(|_| s.go(|| chan.recv().map(|value| value.0))).collect();
                (0..round % 5).for_each(|_| yield_now());
                chan.close();
                sorted(senders.into_iter().chain(receivers).filter_map(|party| party.join().unwrap()))
            });
            assert_eq!(sorted(seen.into_iter().chain(chan.iter().map(|value| value.0))), [0, 1, 2, 3, 4, 5]);
            assert_eq!(drops.get(), 6);
        }
    });
}

#[test]
fn buffered_values_are_dropped_with_the_last_handle() {
    let (chan, drops) = (Chan::new(4), Count::default());
    (0..3).for_each(|_| assert!(chan.send(drops.add_on_drop()).is_ok()));
    let receiver = chan.receiver();
    chan.close();
    drop(chan);
    assert_eq!(drops.get(), 0);
    drop(receiver);
    assert_eq!(drops.get(), 3);
}

#[test]
fn a_losing_values_destructor_may_use_the_channel() {
    watchdog(|| {
        let (full, ready) = (Chan::new(0), Chan::new(1));
        let closer = full.sender();
        let value: Box<dyn Send> = Box::new(OnDrop(move || closer.close()));
        select! { send(full, value) => unreachable!(), send(ready, ()) => assert!(full.is_closed()) }
    });
}

#[test]
fn try_recv_never_finds_a_channel_closed_before_its_last_value() {
    on_all_procs(|| {
        for _ in 0..300 {
            let chan = Chan::new(1);
            let producer = chan.close_on_drop();
            go(move || producer.send(1));
            let mut attempts = std::iter::repeat_with(|| chan.try_recv()).inspect(|_| yield_now());
            assert_eq!(attempts.find(|result| *result != Err(TryRecvError::Empty)), Some(Ok(1)));
        }
    });
}

#[test]
fn values_may_be_empty_large_or_over_aligned_and_a_buffer_may_have_no_bound() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Large([u8; 4000]);

    fn pass<T: Clone + std::fmt::Debug + PartialEq + Send + 'static>(value: T) {
        for capacity in [0, 1, usize::MAX] {
            let chan = Chan::new(capacity);
            go(with!(chan, value => (0..40).try_for_each(|_| chan.send(value.clone()))));
            chan.iter().take(40).for_each(|received| assert_eq!(received, value));
        }
    }
    on_all_procs(|| {
        pass(());
        pass(Large([7; 4000]));
    });
    let unbounded = Chan::new(usize::MAX);
    (0..50_000_u64).for_each(|n| unbounded.try_send(n).unwrap());
    assert!(unbounded.try_iter().eq(0..50_000));
}

#[test]
fn a_chain_of_filters_sieves_primes() {
    on_all_procs(|| {
        let first = Chan::new(0);
        let (mut numbers, source) = (first.receiver(), first.close_on_drop());
        go(move || (2..1000).try_for_each(|n| source.send(n)));
        let mut primes = Vec::new();
        while let Some(prime) = numbers.recv() {
            primes.push(prime);
            let next = Chan::new(0);
            let (input, output) = (std::mem::replace(&mut numbers, next.receiver()), next.close_on_drop());
            go(move || input.iter().filter(|n| n % prime != 0).try_for_each(|n| output.send(n)));
        }
        assert_eq!((primes.len(), primes.last()), (168, Some(&997)));
    });
}
