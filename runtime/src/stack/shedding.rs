//! Giving up the blocks of free stacks, which runs their thread-locals' destructors.
//!
//! Each block's destructors run on a short-lived thread of their own, so one that blocks holds up nothing else.

use super::pool::StackPool;
use super::{Memory, Stack};
use crate::sys::{self, Leaving};
use std::time::Duration;

/// A block costs several times what a stack does to make, so this many of each size outlast a burst.
pub(super) const KEPT_BLOCKS: usize = 256;
const BLOCKS_PER_STEP: usize = 16;
/// The most threads that may be inside destructors, while the runtime runs and as it ends.
const MOST_LEAVING: usize = 64;
const MOST_LEAVING_AT_THE_END: usize = 1024;
/// How long a step waits for a destructor. It is sysmon that waits.
const SHORT_WAIT: Option<Duration> = Some(Duration::from_millis(1));

impl StackPool {
    /// Gives up a few blocks that nobody has needed for a while, and says whether it got anywhere.
    pub(crate) fn shed_surplus_blocks(&self) -> bool {
        self.shed(KEPT_BLOCKS, MOST_LEAVING, SHORT_WAIT)
    }

    /// Gives up the block of every cold stack, for as long as there is a thread to do it with. It waits for a
    /// destructor for `patience`, but first starts the others, since it may be waiting for one of those.
    pub(super) fn shed_all_blocks(&self, patience: Option<Duration>) {
        while self.shed(0, MOST_LEAVING_AT_THE_END, SHORT_WAIT) || self.shed(0, MOST_LEAVING_AT_THE_END, patience) {}
    }

    fn shed(&self, kept: usize, most_leaving: usize, mut limit: Option<Duration>) -> bool {
        let mut leaving = std::mem::take(&mut *self.leaving.lock());
        let (before, count) = (leaving.len(), BLOCKS_PER_STEP.min(most_leaving - leaving.len()));
        leaving.extend((0..count).map_while(|_| self.start_leaving(self.take_surplus(kept)?)));

        let mut has_progressed = leaving.len() > before;
        // The newest first, since by then the others need no waiting for.
        for (memory, block) in leaving.into_iter().rev() {
            match block.join(limit) {
                Ok(()) => {
                    // SAFETY: we have the stack, and glibc has forgotten the block.
                    unsafe { sys::discard_pages(memory.with_room(self.room())) };
                    self.give_back_bare(memory);
                    has_progressed = true;
                }
                Err(block) => {
                    self.leaving.lock().push((memory, block));
                    limit = limit.map(|_| Duration::ZERO);
                }
            }
        }
        has_progressed
    }

    fn start_leaving(&self, Stack { memory, block }: Stack) -> Option<(Memory, Leaving)> {
        // SAFETY: the stack is free, and stays with the block until that has been joined.
        match unsafe { block?.give_up() } {
            Ok(leaving) => Some((memory, leaving)),
            Err((block, _)) => {
                self.with_class(memory.size, |class| class.cold.push(Stack { memory, block: Some(block) }));
                None
            }
        }
    }
}
