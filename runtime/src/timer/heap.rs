//! A four-way heap of timers, any of which can be removed at once by its key.
//!
//! Removing at once keeps memory flat when time-outs are set and seldom reached. Positions are kept
//! here and not with the waiters, so that sifting touches no goroutine's stack.

use crate::clock::Moment;
use slab::Slab;

const ARITY: usize = 4;

/// Names one timer, and no later one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    record: u32,
    serial: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    when: Moment,
    record: u32,
}

pub(crate) struct TimerHeap<T> {
    entries: Vec<Entry>,
    /// For each record, where its entry is.
    positions: Vec<u32>,
    /// Each timer's serial number and value.
    records: Slab<(u64, T)>,
    last_serial: u64,
}

impl<T> TimerHeap<T> {
    pub(crate) fn new() -> Self {
        TimerHeap { entries: Vec::new(), positions: Vec::new(), records: Slab::new(), last_serial: 0 }
    }

    pub(crate) fn earliest(&self) -> Moment {
        self.entries.first().map_or(Moment::NEVER, |entry| entry.when)
    }

    pub(crate) fn insert(&mut self, when: Moment, value: T) -> Key {
        self.last_serial += 1;
        let record = self.records.insert((self.last_serial, value)) as u32;
        if record as usize == self.positions.len() {
            self.positions.push(0);
        }
        let entry = Entry { when, record };
        self.entries.push(entry);
        self.sift_up(self.entries.len() - 1, entry);
        Key { record, serial: self.last_serial }
    }

    /// Returns `None` if the timer has been popped or removed already.
    pub(crate) fn remove(&mut self, key: Key) -> Option<T> {
        let record = key.record as usize;
        if self.records.get(record)?.0 == key.serial { self.remove_at(self.positions[record] as usize) } else { None }
    }

    pub(crate) fn pop_due(&mut self, now: Moment) -> Option<T> {
        if self.entries.first()?.when <= now { self.remove_at(0) } else { None }
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.pop_due(Moment::NEVER)
    }

    fn remove_at(&mut self, position: usize) -> Option<T> {
        let removed = self.entries.swap_remove(position);
        if let Some(&moved) = self.entries.get(position) {
            // The last entry nearly always belongs near the bottom, so it is compared only from there.
            let bottom = self.sink_hole(position);
            self.sift_up(bottom, moved);
        }
        Some(self.records.remove(removed.record as usize).1)
    }

    fn place(&mut self, position: usize, entry: Entry) {
        self.entries[position] = entry;
        self.positions[entry.record as usize] = position as u32;
    }

    fn sift_up(&mut self, mut position: usize, entry: Entry) {
        while position > 0 {
            let parent = (position - 1) / ARITY;
            if self.entries[parent].when <= entry.when {
                break;
            }
            self.place(position, self.entries[parent]);
            position = parent;
        }
        self.place(position, entry);
    }

    /// Fills `hole` with its earliest child, and so on down. Returns where the hole ends up.
    fn sink_hole(&mut self, mut hole: usize) -> usize {
        loop {
            let first = hole * ARITY + 1;
            let child = match self.entries.get(first..).unwrap_or_default() {
                [] => return hole,
                // A knock-out with no branch, since which child wins cannot be predicted.
                [a, b, c, d, ..] => {
                    let (left, right) = (usize::from(b.when < a.when), 2 + usize::from(d.when < c.when));
                    std::hint::select_unpredictable(c.when.min(d.when) < a.when.min(b.when), right, left)
                }
                few => (0..few.len()).min_by_key(|&child| few[child].when).unwrap_or(0),
            };
            self.place(hole, self.entries[first + child]);
            hole = first + child;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn agrees_with_a_sorted_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut heap, mut model, mut keys) = (TimerHeap::new(), BTreeSet::new(), Vec::new());
        for serial in 0..50_000u64 {
            match random.u8(..5) {
                0..3 => {
                    let when = Moment(random.u64(..1000) << 20 | serial);
                    keys.push((heap.insert(when, when), when));
                    model.insert(when);
                }
                3 if !keys.is_empty() => {
                    let (key, when) = keys[random.usize(..keys.len())];
                    assert_eq!(heap.remove(key), model.take(&when));
                }
                _ => {
                    let now = Moment(random.u64(..1000) << 20);
                    let due = model.first().is_some_and(|&first| first <= now);
                    assert_eq!(heap.pop_due(now), if due { model.pop_first() } else { None });
                }
            }
            assert_eq!(heap.earliest(), model.first().copied().unwrap_or(Moment::NEVER));
        }
    }
}
