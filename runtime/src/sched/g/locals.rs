//! Where a goroutine's `goroutine_local!` values are kept.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

/// One goroutine's values, by their keys' addresses. It takes one word until there are any.
pub(crate) struct Locals(Cell<Option<Box<Entries>>>);

#[derive(Default)]
struct Entries {
    live: Vec<(usize, Rc<dyn Any>)>,
    /// Making one of these again would keep the goroutine from ever ending.
    dropped: Vec<usize>,
}

impl Locals {
    pub(crate) const fn new() -> Locals {
        Locals(Cell::new(None))
    }

    pub(crate) fn get(&self, key: usize) -> Option<Rc<dyn Any>> {
        let entries = self.0.take()?;
        let found = entries.live.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone());
        let was_dropped = entries.dropped.contains(&key);
        self.0.set(Some(entries));
        assert!(!was_dropped, "a goroutine-local was used during or after its own destruction");
        found
    }

    pub(crate) fn insert(&self, key: usize, value: Rc<dyn Any>) -> Rc<dyn Any> {
        let mut entries = self.0.take().unwrap_or_default();
        entries.live.push((key, value.clone()));
        self.0.set(Some(entries));
        value
    }

    /// Removes the value that was made last.
    #[inline]
    pub(crate) fn pop(&self) -> Option<Rc<dyn Any>> {
        let mut entries = self.0.take()?;
        let (key, value) = entries.live.pop()?;
        entries.dropped.push(key);
        self.0.set(Some(entries));
        Some(value)
    }
}
