//! Model checks of what a descriptor is made of: the PollDesc and the close gate.
//!
//! The waiters are threads. A goroutine takes the same steps on the same slot, and only sleeps differently.

use super::gate::Gate;
use crate::clock::Moment;
use crate::netpoll::Direction::{Read, Write};
use crate::netpoll::{PollDesc, Wakeup};
use crate::shim::AtomicBool;
use crate::shim::model::{Plain, check, spawn};
use crate::sys::Event;
use crate::wait::Waiter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const PAST: Moment = Moment(0);
const READABLE: Event = Event { token: 0, readable: true, writable: false, exceptional: false };

fn report(desc: &PollDesc, event: Event) {
    desc.set_ready(event, Waiter::wake);
}

fn new_desc() -> Arc<PollDesc> {
    Arc::new(PollDesc::new())
}

#[test]
fn an_edge_ends_a_wait_and_is_used_up() {
    check(5, || {
        let desc = new_desc();
        let poller = spawn(&desc, |desc| report(desc, READABLE));
        assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Ready);
        poller.join().unwrap();
        assert_eq!(desc.wait(Read, PAST), Wakeup::TimedOut);
    });
}

#[test]
fn an_edge_that_races_a_time_out_is_delivered_exactly_once() {
    check(5, || {
        let desc = new_desc();
        let poller = spawn(&desc, |desc| report(desc, READABLE));
        let first = desc.wait(Read, PAST);
        poller.join().unwrap();
        let waits = [first, desc.wait(Read, PAST)];
        assert!(waits.contains(&Wakeup::Ready) && waits.contains(&Wakeup::TimedOut), "{waits:?}");
    });
}

#[test]
fn a_deadline_that_is_moved_into_the_past_ends_a_wait() {
    check(5, || {
        let desc = new_desc();
        let setter = spawn(&desc, |desc| desc.set_deadline(Read, PAST));
        assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::TimedOut);
        setter.join().unwrap();
    });
}

#[test]
fn a_waiter_that_wakes_for_a_new_deadline_still_gets_its_edge() {
    check(3, || {
        let desc = new_desc();
        let setter = spawn(&desc, |desc| desc.set_deadline(Read, Moment::NEVER));
        let poller = spawn(&desc, |desc| report(desc, READABLE));
        assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Ready);
        setter.join().unwrap();
        poller.join().unwrap();
    });
}

#[test]
fn a_close_ends_the_waits_of_a_reader_and_a_writer() {
    check(3, || {
        let desc = new_desc();
        let waiters = [Read, Write].map(|direction| spawn(&desc, move |desc| desc.wait(direction, Moment::NEVER)));
        desc.evict();
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Wakeup::Closing; 2]);
    });
}

#[test]
fn a_close_is_not_hidden_by_an_edge() {
    check(3, || {
        let desc = new_desc();
        let closer = spawn(&desc, PollDesc::evict);
        let poller = spawn(&desc, |desc| report(desc, READABLE));
        if desc.wait(Read, Moment::NEVER) != Wakeup::Closing {
            assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Closing);
        }
        closer.join().unwrap();
        poller.join().unwrap();
    });
}

#[test]
fn forgetting_old_edges_before_a_system_call_loses_no_data() {
    check(5, || {
        let socket = Arc::new((PollDesc::new(), AtomicBool::new(false)));
        let (desc, has_data) = &*socket;
        report(desc, READABLE);
        let kernel = spawn(&socket, |(desc, has_data)| {
            has_data.store(true, Relaxed);
            report(desc, READABLE);
        });
        desc.reset(Read);
        while !has_data.load(Relaxed) {
            assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Ready);
            desc.reset(Read);
        }
        kernel.join().unwrap();
    });
}

/// The steps of `read_tcp`, when data and an end of file share one edge.
#[test]
fn the_read_after_a_short_one_does_not_sleep_through_an_end_of_file() {
    for first_read_waits in [false, true] {
        check(5, move || {
            let desc = new_desc();
            let poller = spawn(&desc, |desc| report(desc, Event { exceptional: true, ..READABLE }));
            if first_read_waits {
                assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Ready);
            }
            desc.reset(Read);
            // The short read is here. The next must either try at once, or have an edge still to come.
            if !desc.is_exceptional() {
                assert_eq!(desc.wait(Read, Moment::NEVER), Wakeup::Ready);
            }
            poller.join().unwrap();
        });
    }
}

/// A system call reads the item, and a close changes it.
fn use_item(gate: &Gate<Arc<Plain>>) {
    if let Some(item) = gate.enter() {
        assert_eq!(item.get(), 0, "used after its close");
    }
}

fn close_item(gate: &Gate<Arc<Plain>>) -> bool {
    gate.shut().map(|closer| closer.take().add(1)).is_some()
}

#[test]
fn a_close_waits_for_every_system_call_inside() {
    check(3, || {
        let gate = Arc::new(Gate::new(Arc::default()));
        let users = [(); 2].map(|()| spawn(&gate, use_item));
        assert!(close_item(&gate));
        assert!(gate.enter().is_none());
        users.into_iter().for_each(|user| user.join().unwrap());
    });
}

#[test]
fn exactly_one_of_two_closes_gets_the_item() {
    check(3, || {
        let gate = Arc::new(Gate::new(Arc::default()));
        let (user, rival) = (spawn(&gate, use_item), spawn(&gate, close_item));
        assert_ne!(close_item(&gate), rival.join().unwrap());
        user.join().unwrap();
    });
}
