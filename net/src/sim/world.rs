//! The state of a virtual network, under one lock, and the agenda that moves it on.
//!
//! Its maps are ordered, so that nothing depends on a hash. It has no goroutine: an alarm does what is due.

use super::addresses::Binding;
use super::capture::Log;
use super::wire::{Flow, Route};
use super::{Faults, tcp, udp};
use gopark_runtime::fd::{Direction, Edges};
use gopark_runtime::sim::{self, hosts};
use gopark_runtime::time;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use std::{mem, ptr};

pub(super) const OUTSIDE: &str = "a virtual network serves the goroutines of its own simulation, and no others";

/// Names a socket, and no later one. The two ends of a connection differ in the lowest bit alone.
pub(super) type Id = u64;

pub(super) struct Shared(Mutex<World>);

pub(super) struct World {
    pub(super) faults: Faults,
    pub(super) random: fastrand::Rng,
    pub(super) log: Log,
    /// By their numbers.
    pub(super) hosts: Vec<Machine>,
    /// The pairs of hosts that a partition separates, both ways round.
    pub(super) cuts: BTreeSet<(usize, usize)>,
    /// Every open socket is here, and in one of the next three.
    pub(super) bindings: BTreeMap<Id, Binding>,
    pub(super) backlogs: BTreeMap<Id, VecDeque<Id>>,
    pub(super) streams: BTreeMap<Id, tcp::Stream>,
    pub(super) mailboxes: BTreeMap<Id, udp::Mailbox>,
    /// What each end of a connection has sent, that has yet to arrive. It may outlast its socket.
    pub(super) flows: BTreeMap<Id, Flow>,
    last_id: Id,
    agenda: BTreeMap<Instant, Vec<Chore>>,
    /// These two are for when the lock is free, since a waker is user code.
    new_edges: Vec<(Edges, Direction)>,
    new_alarms: Vec<Instant>,
}

/// A host, as its kernel sees it.
pub(super) struct Machine {
    pub(super) name: String,
    pub(super) has_power: bool,
    pub(super) last_port: u16,
}

pub(super) enum Chore {
    /// Deliver what is due of this end's flow.
    Advance(Id),
    /// End the connection, if its flow has been stuck since that moment.
    GiveUp(Id, Instant),
    KeepAlive(Id),
    Datagram(Route, Vec<u8>),
}

impl Shared {
    pub(super) fn new() -> Arc<Shared> {
        Arc::new(Shared(Mutex::new(World {
            faults: Faults::new(),
            random: fastrand::Rng::with_seed(sim::random(..)),
            log: Log::new(),
            hosts: Vec::new(),
            cuts: BTreeSet::new(),
            bindings: BTreeMap::new(),
            backlogs: BTreeMap::new(),
            streams: BTreeMap::new(),
            mailboxes: BTreeMap::new(),
            flows: BTreeMap::new(),
            last_id: 0,
            agenda: BTreeMap::new(),
            new_edges: Vec::new(),
            new_alarms: Vec::new(),
        })))
    }

    /// Whether the caller is a goroutine of this network's simulation.
    pub(super) fn has_caller(self: &Arc<Self>) -> bool {
        hosts::network().is_some_and(|(network, _)| ptr::addr_eq(Arc::as_ptr(&network), Arc::as_ptr(self)))
    }

    #[track_caller]
    pub(super) fn expect_caller(self: &Arc<Self>) {
        assert!(self.has_caller(), "{OUTSIDE}");
    }

    /// Never parks.
    #[inline(never)] // std's lock uses a thread-local, and the callers park.
    pub(super) fn with<T>(self: &Arc<Self>, change: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut world);
        let (edges, alarms) = (mem::take(&mut world.new_edges), mem::take(&mut world.new_alarms));
        drop(world);
        // A socket may be dropped anywhere, and must not disturb another simulation.
        for when in alarms.into_iter().filter(|_| self.has_caller()) {
            let shared = self.clone();
            hosts::go_at(when, move || shared.with(World::do_chores));
        }
        edges.into_iter().for_each(|(edges, direction)| edges.report(direction));
        result
    }
}

impl World {
    /// An even one, whose successor is free too.
    pub(super) fn new_id(&mut self) -> Id {
        self.last_id += 2;
        self.last_id
    }

    pub(super) fn happens(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    pub(super) fn plan(&mut self, when: Instant, chore: Chore) {
        let chores = self.agenda.entry(when).or_default();
        if chores.is_empty() {
            self.new_alarms.push(when);
        }
        chores.push(chore);
    }

    fn do_chores(&mut self) {
        while let Some(due) = self.agenda.first_entry().filter(|due| *due.key() <= time::now()) {
            for chore in due.remove() {
                match chore {
                    Chore::Advance(id) => self.advance(id),
                    Chore::GiveUp(id, since) => self.give_up(id, since),
                    Chore::KeepAlive(id) => self.keep_alive(id),
                    Chore::Datagram(route, bytes) => self.receive_datagram(route, bytes),
                }
            }
        }
    }

    /// Wakes whoever waits on the socket.
    pub(super) fn wake(&mut self, id: Id, direction: Direction) {
        self.new_edges.extend(self.bindings.get(&id).and_then(|binding| Some((binding.edges?, direction))));
    }

    pub(super) fn wake_both(&mut self, id: Id) {
        self.wake(id, Direction::Read);
        self.wake(id, Direction::Write);
    }

    /// Closes a socket as its owner would, which tells its peers.
    pub(super) fn close(&mut self, id: Id) {
        for unaccepted in self.backlogs.remove(&id).unwrap_or_default() {
            self.streams.entry(unaccepted).and_modify(|stream| stream.resets_on_close = true);
            self.close(unaccepted);
        }
        self.say_goodbye(id);
        self.forget(id);
    }

    /// Removes a socket, and tells no peer.
    pub(super) fn forget(&mut self, id: Id) {
        self.wake_both(id);
        self.bindings.remove(&id);
        self.backlogs.remove(&id);
        self.streams.remove(&id);
        self.mailboxes.remove(&id);
    }

    pub(super) fn sockets_of(&self, host: usize) -> Vec<Id> {
        self.bindings.iter().filter(|(_, binding)| binding.host == host).map(|(&id, _)| id).collect()
    }
}

/// The error of a system call.
pub(super) fn errno(number: i32) -> std::io::Error {
    std::io::Error::from_raw_os_error(number)
}

/// For a socket that has been lost with its host, and is still in the hands of another's goroutine.
pub(super) fn lost() -> std::io::Error {
    errno(libc::ENETDOWN)
}

pub(super) fn unsupported(what: &str) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::Unsupported, format!("a virtual network has no {what}"))
}
