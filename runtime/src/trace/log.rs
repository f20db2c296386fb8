//! The bounded buffer of a trace. It keeps the latest events.
//!
//! A reader could not rebuild the queues from those alone. So of the events that are dropped, the last
//! word on each goroutine, P, M and descriptor that still exists is kept aside.

use super::event::{Actor, Event, Record};
use std::collections::{HashMap, VecDeque};

pub(crate) struct Log {
    capacity: usize,
    latest: VecDeque<Record>,
    earlier: HashMap<Topic, Record>,
    dropped: u64,
}

/// A trace as it is written out.
pub(crate) struct Snapshot {
    pub(crate) procs: usize,
    /// The seed, if it is of a simulation.
    pub(crate) seed: Option<u64>,
    pub(crate) dropped: u64,
    /// Dropped events that, applied in order, give the state before the first of `events`.
    pub(crate) earlier: Vec<Record>,
    pub(crate) events: Vec<Record>,
}

/// Something about which only the last event matters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    Name(u64),
    Place(u64),
    Syscall(u64),
    P(usize),
    M(usize),
    Sysmon,
    Desc(u64),
    Slot(u64, usize),
}

impl Log {
    pub(crate) fn new(capacity: usize) -> Log {
        Log { capacity, latest: VecDeque::new(), earlier: HashMap::new(), dropped: 0 }
    }

    /// `time` is moved on if need be, so that sorting by it keeps the order.
    pub(crate) fn push(&mut self, time: u64, by: Actor, event: Event) {
        let time = self.latest.back().map_or(time, |last| time.max(last.time + 1));
        if self.latest.len() == self.capacity
            && let Some(oldest) = self.latest.pop_front()
        {
            self.dropped += 1;
            self.remember(oldest);
        }
        self.latest.push_back(Record { time, by, event });
    }

    fn remember(&mut self, record: Record) {
        let topic = match (&record.event, record.by) {
            (&Event::Spawn { g, .. }, _) => Topic::Name(g),
            (
                &(Event::Ready { g, .. }
                | Event::Enqueue { g, .. }
                | Event::Pick { g, .. }
                | Event::NoStack { g }
                | Event::Run { g, .. }
                | Event::Park { g, .. }
                | Event::ParkRefused { g }
                | Event::Yield { g, .. }),
                _,
            ) => Topic::Place(g),
            (&Event::SyscallEnter { g }, _) => Topic::Syscall(g),
            (&Event::AcquireP { p }, _) => Topic::P(p),
            (&Event::MState(_), Actor::M { m, .. }) | (&Event::NewM { m }, _) => Topic::M(m),
            (Event::Sysmon { .. }, _) => Topic::Sysmon,
            (&Event::PollOpen { desc, .. }, _) => Topic::Desc(desc),
            (&Event::PollDesc { desc, slot, .. }, _) => Topic::Slot(desc, slot),

            (&Event::Exit { g }, _) => return self.forget(&[Topic::Name(g), Topic::Place(g)]),
            (&Event::SyscallExit { g }, _) => return self.forget(&[Topic::Syscall(g)]),
            (&(Event::ReleaseP { p } | Event::Retake { p, .. }), _) => return self.forget(&[Topic::P(p)]),
            (&Event::PollClose { desc }, _) => {
                return self.forget(&[Topic::Desc(desc), Topic::Slot(desc, 0), Topic::Slot(desc, 1)]);
            }
            _ => return,
        };
        self.earlier.insert(topic, record);
    }

    fn forget(&mut self, topics: &[Topic]) {
        for topic in topics {
            self.earlier.remove(topic);
        }
    }

    pub(crate) fn snapshot(&self, procs: usize, seed: Option<u64>) -> Snapshot {
        let mut earlier: Vec<_> = self.earlier.values().cloned().collect();
        earlier.sort_unstable_by_key(|record| record.time);
        Snapshot { procs, seed, dropped: self.dropped, earlier, events: self.latest.iter().cloned().collect() }
    }
}
