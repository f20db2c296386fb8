//! A P's run queue: a ring that its owner fills and anyone drains, and the `runnext` slot.
//!
//! Only the owner writes slots and moves `tail`. The owner and thieves all consume by reading
//! slots and then moving `head` past them with a CAS. The CAS decides who has them: a consumer that
//! loses throws its copies away, which is why slots hold plain words and not owned values.
//!
//! The owner may overwrite a slot once `head` has passed it. A slow thief can therefore read a slot
//! as it is rewritten, so slots are atomics. Its CAS then fails, since `head` has moved.
//!
//! `runnext` holds the goroutine that the running one has just readied. It runs next, while its
//! data is still in the cache.
#![allow(unsafe_code)]

use crate::shim::{Arc, AtomicU32, AtomicUsize};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) const CAPACITY: u32 = if cfg!(loom) { 4 } else { 256 };
const EMPTY: usize = 0;

/// An owned value that fits in one non-zero word.
pub(crate) trait Word: Send {
    fn into_word(self) -> usize;

    /// # Safety
    /// `word` came from `into_word`, and is turned back only once.
    unsafe fn from_word(word: usize) -> Self;
}

struct Ring<T> {
    head: AtomicU32,
    tail: AtomicU32,
    runnext: AtomicUsize,
    slots: [AtomicUsize; CAPACITY as usize],
    holds: PhantomData<fn(T) -> T>,
}

/// The end of the queue that goes with the P.
pub(crate) struct Owner<T>(Arc<Ring<T>>);

/// The end of the queue that every thread may use.
pub(crate) struct Victim<T>(Arc<Ring<T>>);

/// The free slot at the tail of a ring, whose owner is borrowed meanwhile.
pub(crate) struct Tail<'a, T> {
    ring: &'a Ring<T>,
    position: u32,
}

pub(crate) fn new<T>() -> (Owner<T>, Victim<T>) {
    let ring = Arc::new(Ring {
        head: AtomicU32::new(0),
        tail: AtomicU32::new(0),
        runnext: AtomicUsize::new(EMPTY),
        slots: std::array::from_fn(|_| AtomicUsize::new(EMPTY)),
        holds: PhantomData,
    });
    (Owner(ring.clone()), Victim(ring))
}

impl<T: Word> Ring<T> {
    #[inline]
    fn slot(&self, position: u32) -> &AtomicUsize {
        &self.slots[(position % CAPACITY) as usize]
    }

    /// Takes the `count` entries from `head`, unless someone else has consumed any.
    #[inline]
    fn consume(&self, head: u32, count: u32) -> bool {
        self.head.compare_exchange(head, head.wrapping_add(count), AcqRel, Acquire).is_ok()
    }

    #[inline]
    fn swap_runnext(&self, word: usize) -> Option<T> {
        let previous = self.runnext.swap(word, AcqRel);
        // SAFETY: the swap took the word out, so nobody else has it.
        (previous != EMPTY).then(|| unsafe { T::from_word(previous) })
    }

    #[inline]
    fn take_runnext(&self) -> Option<T> {
        if self.runnext.load(Relaxed) == EMPTY { None } else { self.swap_runnext(EMPTY) }
    }

    #[inline]
    fn len(&self) -> usize {
        let head = self.head.load(Acquire);
        self.tail.load(Acquire).wrapping_sub(head).min(CAPACITY) as usize
    }
}

impl<T: Word> Owner<T> {
    /// The length of the ring, without `runnext`.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The word of the entry `offset` from the head. A thief may take it at any moment, so it is only a hint.
    #[inline]
    pub(crate) fn peek(&self, offset: u32) -> Option<usize> {
        let head = self.0.head.load(Relaxed);
        (offset < self.0.tail.load(Relaxed).wrapping_sub(head))
            .then(|| self.0.slot(head.wrapping_add(offset)).load(Relaxed))
    }

    /// Returns the place at the tail. A full ring gives up its older half instead.
    #[inline]
    pub(crate) fn make_room(&mut self) -> Result<Tail<'_, T>, impl Iterator<Item = T>> {
        let ring = &*self.0;
        let tail = ring.tail.load(Relaxed);
        let head = ring.head.load(Acquire);
        if tail.wrapping_sub(head) == CAPACITY && ring.consume(head, CAPACITY / 2) {
            // SAFETY: we consumed these entries, and only we could overwrite them.
            let take = move |offset| unsafe { T::from_word(ring.slot(head.wrapping_add(offset)).load(Relaxed)) };
            return Err((0..CAPACITY / 2).map(take));
        }
        // Either there was room, or a thief has just made some.
        Ok(Tail { ring, position: tail })
    }

    /// Puts `item` in `runnext`, and returns what was there.
    #[inline]
    pub(crate) fn swap_next(&mut self, item: T) -> Option<T> {
        self.0.swap_runnext(item.into_word())
    }

    /// Takes out each entry in turn, with its position, and puts back what `visit` returns.
    pub(crate) fn go_round(&mut self, mut visit: impl FnMut(usize, T) -> Option<T>) {
        for position in 0..self.len() {
            if let Some(item) = self.pop().and_then(|item| visit(position, item)) {
                self.make_room().ok().expect("an entry has just left").fill(item);
            }
        }
    }

    #[inline]
    pub(crate) fn pop_next(&mut self) -> Option<T> {
        self.0.take_runnext()
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let tail = self.0.tail.load(Relaxed);
        loop {
            let head = self.0.head.load(Acquire);
            if head == tail {
                return None;
            }
            if self.0.consume(head, 1) {
                // SAFETY: we consumed this entry, and only we could overwrite it.
                return Some(unsafe { T::from_word(self.0.slot(head).load(Relaxed)) });
            }
        }
    }

    /// Moves the older half of `victim`'s ring into this one, which is empty, and returns one of them.
    pub(crate) fn steal_from(&mut self, victim: &Victim<T>) -> Option<T> {
        assert_eq!(self.len(), 0, "only an empty queue steals");
        let (ours, theirs) = (&*self.0, &*victim.0);
        let tail = ours.tail.load(Relaxed);
        loop {
            let head = theirs.head.load(Acquire);
            let count = theirs.tail.load(Acquire).wrapping_sub(head).div_ceil(2);
            if count == 0 {
                return None;
            }
            if count > CAPACITY / 2 {
                // The two loads were from different moments.
                continue;
            }
            let read = |offset: u32| theirs.slot(head.wrapping_add(offset)).load(Relaxed);
            let first = read(0);
            for offset in 1..count {
                ours.slot(tail.wrapping_add(offset - 1)).store(read(offset), Relaxed);
            }
            if theirs.consume(head, count) {
                ours.tail.store(tail.wrapping_add(count - 1), Release);
                // SAFETY: we consumed this entry, so what we read before was current.
                return Some(unsafe { T::from_word(first) });
            }
        }
    }
}

impl<T: Word> Tail<'_, T> {
    #[inline]
    pub(crate) fn fill(self, item: T) {
        self.ring.slot(self.position).store(item.into_word(), Relaxed);
        self.ring.tail.store(self.position.wrapping_add(1), Release);
    }
}

impl<T: Word> Victim<T> {
    pub(crate) fn has_runnext(&self) -> bool {
        self.0.runnext.load(Acquire) != EMPTY
    }

    /// A mark for [`Victim::has_passed`], behind what is in the ring now.
    pub(crate) fn mark(&self) -> u32 {
        self.0.tail.load(Relaxed)
    }

    /// Whether all that was in the ring at `mark` has left it.
    pub(crate) fn has_passed(&self, mark: u32) -> bool {
        self.0.head.load(Relaxed).wrapping_sub(mark) as i32 >= 0
    }

    /// Takes the oldest entry of the ring. It may miss in a race.
    pub(crate) fn steal_oldest(&self) -> Option<T> {
        let head = self.0.head.load(Acquire);
        if self.0.tail.load(Acquire) == head {
            return None;
        }
        let word = self.0.slot(head).load(Relaxed);
        // SAFETY: we consumed this entry, so what we read before was current.
        self.0.consume(head, 1).then(|| unsafe { T::from_word(word) })
    }

    pub(crate) fn steal_runnext(&self) -> Option<T> {
        self.0.take_runnext()
    }

    /// The length without `runnext`.
    pub(crate) fn ring_len(&self) -> usize {
        self.0.len()
    }

    /// The length with `runnext`. It misses what is being moved, but whoever moves it then calls `wake_p`.
    pub(crate) fn len(&self) -> usize {
        usize::from(self.has_runnext()) + self.0.len()
    }
}
