//! Model checks of send, receive, close and select against each other.
//!
//! Every value is a [`Token`], so each test also checks that values are dropped exactly once, and that
//! what a sender wrote is visible to its receiver.

use super::arms::{Operation, receiving, recv_arm};
use super::select::{Arm, Hold};
use super::{Chan, RecvTimeoutError, SendError};
use crate::clock::Moment;
use crate::shim::Lock;
use crate::shim::model::{Plain, check, spawn};
use crate::wait::Wait;
use crate::{select, time};
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[derive(Debug)]
struct Token {
    number: Plain,
    alive: Arc<AtomicIsize>,
}

impl Drop for Token {
    fn drop(&mut self) {
        // A write, which loom wants ordered after every earlier use.
        self.number.add(0);
        self.alive.fetch_sub(1, Relaxed);
    }
}

fn number(token: Option<Token>) -> Option<usize> {
    token.map(|token| token.number.get())
}

fn handed_back(sent: Result<(), SendError<Token>>) -> Option<usize> {
    number(sent.err().map(|error| error.0))
}

struct World {
    a: Chan<Token>,
    b: Chan<Token>,
    alive: Arc<AtomicIsize>,
}

impl World {
    fn token(&self, number: usize) -> Token {
        self.alive.fetch_add(1, Relaxed);
        let token = Token { number: Plain::default(), alive: self.alive.clone() };
        token.number.add(number);
        token
    }
}

/// Checks `test` on two channels, once for each of `capacities`.
fn check_channels(preemptions: usize, capacities: &[usize], test: fn(&Arc<World>)) {
    for &capacity in capacities {
        check(preemptions, move || {
            let mut channels = [(); 2].map(|()| Chan::new(capacity));
            // A select locks in the order of addresses, and loom needs the same order on every replay.
            channels.sort_by_key(|channel| Arc::as_ptr(&channel.0));
            let ([a, b], alive) = (channels, Arc::new(AtomicIsize::new(0)));
            test(&Arc::new(World { a, b, alive: alive.clone() }));
            assert_eq!(alive.load(Relaxed), 0, "a value was leaked, or dropped twice");
        });
    }
}

fn sorted(numbers: impl IntoIterator<Item = Option<usize>>) -> Vec<usize> {
    let mut numbers: Vec<_> = numbers.into_iter().flatten().collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn one_senders_values_arrive_in_order() {
    check_channels(4, &[0, 1, 2], |world| {
        let sender = spawn(world, |world| (1..=3).for_each(|n| world.a.send(world.token(n)).unwrap()));
        (1..=3).for_each(|n| assert_eq!(number(world.a.recv()), Some(n)));
        sender.join().unwrap();
    });
}

#[test]
fn a_send_returns_only_after_the_receive_that_made_room_for_it() {
    check_channels(5, &[0, 1], |world| {
        let before_receive = Arc::new(Plain::default());
        let written = before_receive.clone();
        let receiver = spawn(world, move |world| {
            written.add(1);
            number(world.a.recv())
        });
        (0..=world.a.capacity()).for_each(|n| world.a.send(world.token(n)).unwrap());
        assert_eq!(before_receive.get(), 1);
        assert_eq!(receiver.join().unwrap(), Some(0));
    });
}

#[test]
fn two_receivers_each_get_one_value() {
    check_channels(3, &[0, 1], |world| {
        let receivers = [(); 2].map(|()| spawn(world, |world| number(world.a.recv())));
        (1..=2).for_each(|n| world.a.send(world.token(n)).unwrap());
        assert_eq!(sorted(receivers.map(|receiver| receiver.join().unwrap())), [1, 2]);
    });
}

#[test]
fn values_that_race_with_close_are_received_or_handed_back() {
    check_channels(3, &[0, 1], |world| {
        let sender = spawn(world, |world| [1, 2].map(|n| handed_back(world.a.send(world.token(n)))));
        let receiver = spawn(world, |world| world.a.iter().map(|token| number(Some(token))).collect::<Vec<_>>());
        world.a.close();
        let mut numbers = receiver.join().unwrap();
        numbers.extend(sender.join().unwrap().into_iter().filter(Option::is_some));
        assert_eq!(numbers, [Some(1), Some(2)]);
    });
}

#[test]
fn close_hands_every_waiting_sender_its_value_back() {
    check_channels(3, &[0], |world| {
        let senders = [1, 2].map(|n| spawn(world, move |world| handed_back(world.a.send(world.token(n)))));
        world.a.close();
        assert_eq!(senders.map(|sender| sender.join().unwrap()), [Some(1), Some(2)]);
    });
}

#[test]
fn close_wakes_a_receiver_and_a_select() {
    check_channels(3, &[0], |world| {
        let receiver = spawn(world, |world| world.a.recv().is_none());
        let selector = spawn(world, |world| {
            select! {
                recv(world.a) -> token => token.is_none(),
                send(world.b, world.token(1)) => false,
            }
        });
        world.a.close();
        assert!(receiver.join().unwrap() && selector.join().unwrap());
    });
}

#[test]
fn a_receive_that_times_out_has_taken_nothing() {
    check_channels(6, &[0, 1], |world| {
        let sender = spawn(world, |world| world.a.send(world.token(1)).unwrap());
        let token = world.a.recv_timeout(Duration::ZERO).ok().or_else(|| world.a.recv());
        assert_eq!(number(token), Some(1));
        sender.join().unwrap();
    });
}

#[test]
fn a_time_out_a_send_and_a_close_agree_on_who_has_the_value() {
    check_channels(3, &[0], |world| {
        let receiver = spawn(world, |world| world.a.recv_timeout(Duration::ZERO));
        let sender = spawn(world, |world| handed_back(world.a.send(world.token(1))));
        world.a.close();
        assert_eq!(sorted([number(receiver.join().unwrap().ok()), sender.join().unwrap()]), [1]);
        assert_eq!(world.a.recv_timeout(Duration::ZERO).err(), Some(RecvTimeoutError::Disconnected));
    });
}

fn receive_from_either(world: &World) -> Option<usize> {
    select! {
        recv(world.a) -> token => number(token),
        recv(world.b) -> token => number(token),
    }
}

#[test]
fn a_select_takes_from_only_one_of_two_senders() {
    check_channels(3, &[0, 1], |world| {
        let senders = [
            spawn(world, |world| world.a.send(world.token(1)).unwrap()),
            spawn(world, |world| world.b.send(world.token(2)).unwrap()),
        ];
        let first = receive_from_either(world);
        let second = number(if first == Some(1) { &world.b } else { &world.a }.recv());
        assert_eq!(sorted([first, second]), [1, 2]);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
    });
}

#[test]
fn selects_meet_on_one_channel_whatever_the_order_of_their_arms() {
    check_channels(4, &[0, 1], |world| {
        let sender = spawn(world, |world| {
            select! {
                send(world.b, world.token(2)) => 2,
                send(world.a, world.token(1)) => 1,
            }
        });
        assert_eq!(receive_from_either(world), Some(sender.join().unwrap()));
        assert!(world.a.is_empty() && world.b.is_empty());
    });
}

#[test]
fn selects_on_both_ends_of_a_rendezvous_pair_with_each_other() {
    fn send_or_receive(world: &World, own: usize) -> Option<usize> {
        select! {
            send(world.a, world.token(own)) => None,
            recv(world.a) -> token => number(token),
        }
    }
    check_channels(5, &[0], |world| {
        let other = spawn(world, |world| send_or_receive(world, 2));
        let received = (send_or_receive(world, 1), other.join().unwrap());
        assert!(matches!(received, (Some(2), None) | (None, Some(1))), "{received:?}");
    });
}

#[test]
fn a_value_that_is_offered_twice_is_received_or_handed_back_once() {
    check_channels(3, &[0], |world| {
        let taker = spawn(world, |world| number(world.a.try_recv().ok()));
        let closer = spawn(world, |world| {
            let taken = number(world.b.try_recv().ok());
            world.b.close();
            taken
        });
        let mut token = Some(world.token(1));
        let returned = select! {
            offer(world.a, token) -> sent => handed_back(sent),
            offer(world.b, token) -> sent => handed_back(sent),
        };
        assert!(token.is_none());
        assert_eq!(sorted([returned, taker.join().unwrap(), closer.join().unwrap()]), [1]);
    });
}

#[test]
fn default_runs_only_if_at_one_instant_no_arm_is_ready() {
    /// There is always a value in one channel or the other.
    fn look_while_moving(world: &Arc<World>, from: &Chan<Token>, to: &Chan<Token>) {
        from.send(world.token(1)).unwrap();
        let (from, to) = (from.clone(), to.clone());
        let mover = spawn(world, move |world| {
            to.send(world.token(2)).unwrap();
            drop(from.try_recv());
        });
        select! {
            recv(world.a) => {}
            recv(world.b) => {}
            default => panic!("an arm was ready all the time"),
        }
        mover.join().unwrap();
    }
    check_channels(5, &[1], |world| look_while_moving(world, &world.a, &world.b));
    check_channels(5, &[1], |world| look_while_moving(world, &world.b, &world.a));
}

#[test]
fn a_select_that_takes_its_default_has_sent_nothing() {
    check_channels(5, &[0], |world| {
        let receiver = spawn(world, receive_from_either);
        let mut token = Some(world.token(1));
        select! {
            offer(world.a, token) => assert!(token.is_none()),
            offer(world.b, token) => assert!(token.is_none()),
            default => world.a.send(token.take().unwrap()).unwrap(),
        }
        assert_eq!(receiver.join().unwrap(), Some(1));
    });
}

#[test]
fn a_reset_reaches_a_receiver_that_is_waiting_on_a_stopped_timer() {
    check(5, || {
        let timer = Arc::new(time::Timer::new(Duration::MAX));
        assert!(timer.stop());
        let receiver = spawn(&timer, |timer| timer.chan().recv());
        assert!(!timer.reset(Duration::ZERO));
        assert!(receiver.join().unwrap().is_some());
        assert!(!timer.stop());
    });
}

/// A timer's arm that falls due just as its select parks. loom has no clock to do that with.
#[derive(Default)]
struct DueOnParking {
    is_due: bool,
}

#[allow(unsafe_code)]
impl<'a> Arm<'a> for DueOnParking {
    fn lock(&self) -> Option<&'a Lock<()>> {
        None
    }

    fn attempt(&mut self) -> bool {
        self.is_due
    }

    fn has_won(&self) -> bool {
        false
    }

    unsafe fn attempt_locked(&mut self) -> bool {
        self.is_due
    }

    unsafe fn enqueue(&mut self, _: &Wait) -> Moment {
        self.is_due = true;
        Moment(0)
    }

    fn dequeue(&self) {}

    unsafe fn collect(&mut self) -> bool {
        false
    }
}

#[test]
fn a_select_that_is_served_as_it_times_out_keeps_the_value() {
    check_channels(6, &[0, 1], |world| {
        let sender = spawn(world, |world| world.a.send(world.token(1)).unwrap());
        let (mut receive, mut timer) = (recv_arm(receiving(&world.a)), DueOnParking::default());
        super::select::select(&mut [receive.arm(), &mut timer], <[Hold<'_>; 2]>::default, true);
        assert_eq!(number(receive.output().unwrap_or_else(|| world.a.recv())), Some(1));
        sender.join().unwrap();
    });
}
