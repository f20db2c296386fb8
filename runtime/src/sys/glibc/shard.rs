//! The number by which `sharded-slab` knows a thread.
//!
//! That crate holds `tracing-subscriber`'s spans, in one shard for each thread, and panics past 4,096 threads. It
//! keeps a thread's number in a private thread-local, so a goroutine that borrows its M's needs no shard of its own.

use super::check::on_new_thread;
use super::variables::{WORD, origin, words_changed_by};
use super::{at_home, is_away, pin, unpin};
use sharded_slab::Slab;
use std::hint::black_box;
use std::io;
use std::panic::{self, AssertUnwindSafe};

/// An `Option<usize>`, and std's note of whether it has been initialised.
const MOST_WORDS: usize = 3;

type Words = [usize; MOST_WORDS];

/// Where the thread-local is.
pub(super) struct ShardNumber {
    /// If it has fewer words than this, the last is repeated.
    offsets: [isize; MOST_WORDS],
    empty: Slab<()>,
}

impl ShardNumber {
    /// Gives `None` if the crate does not work as described above. Call it on a new thread.
    pub(super) fn find() -> io::Result<Option<ShardNumber>> {
        let empty = Slab::new();
        // One thread's number may be 0, which changes no word. So there are two, alive together.
        let mut found = words_of_a_first_use(&empty)?;
        found.extend(on_new_thread(|| words_of_a_first_use(&empty))??);
        found.sort_unstable();
        found.dedup();
        let (Some(&first), Some(&last)) = (found.first(), found.last()) else { return Ok(None) };
        if last.abs_diff(first) >= MOST_WORDS * WORD {
            return Ok(None);
        }
        let number = ShardNumber { offsets: std::array::from_fn(|at| *found.get(at).unwrap_or(&last)), empty };

        // A slab's first key is made of nothing but the number.
        let (words, first_key) = (number.read(), || Slab::new().insert(()));
        // SAFETY: this thread waits meanwhile.
        let key_elsewhere = on_new_thread(|| unsafe { number.with_words(words, first_key) })?;
        Ok((key_elsewhere == first_key()).then_some(number))
    }

    /// Calls `f` with the number of the caller's thread. If `f` parks, the goroutine keeps the thread to itself.
    #[inline]
    pub(super) fn borrow_from_home<T>(&self, f: impl FnOnce() -> T) -> T {
        if !is_away() {
            return f();
        }
        // It panics if the threads alone are too many.
        let has_number = || panic::catch_unwind(AssertUnwindSafe(|| self.empty.remove(0))).is_ok();
        // SAFETY: only numbers come out, and nothing parks.
        let Some(words) = (unsafe { at_home(|| has_number().then(|| self.read())) }) else { return f() };
        pin();
        crate::defer! { unpin() }
        // SAFETY: the thread runs no other goroutine until this one is unpinned.
        unsafe { self.with_words(words, f) }
    }

    fn places(&self) -> [*mut usize; MOST_WORDS] {
        self.offsets.map(|offset| origin().wrapping_add_signed(offset) as *mut usize)
    }

    fn read(&self) -> Words {
        // SAFETY: the words are among the caller's thread-locals.
        self.places().map(|place| unsafe { place.read_volatile() })
    }

    /// # Safety
    /// `words` were read on a live thread, and nothing else uses its number until `f` returns.
    unsafe fn with_words<T>(&self, words: Words, f: impl FnOnce() -> T) -> T {
        let write = |words: Words| {
            // SAFETY: they are a valid value of the thread-local, and the old one is back before its destructor runs.
            (self.places().into_iter().zip(words)).for_each(|(at, word)| unsafe { at.write_volatile(word) })
        };
        let own = self.read();
        write(words);
        crate::defer! { write(own) }
        f()
    }
}

/// The offsets that change when this thread is given its number, but for those that any destructor changes.
fn words_of_a_first_use(empty: &Slab<()>) -> io::Result<Vec<isize>> {
    thread_local!(static WITH_DESTRUCTOR: Vec<u8> = const { Vec::new() });
    let usual = words_changed_by(|| WITH_DESTRUCTOR.with(|value| black_box(value).len()))?;
    let changed = words_changed_by(|| empty.remove(0))?.into_iter().map(|word| word.offset);
    Ok(changed.filter(|&offset| usual.iter().all(|word| word.offset != offset)).collect())
}
