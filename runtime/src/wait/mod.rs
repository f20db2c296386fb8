//! Waiting, for goroutines and plain threads alike.
//!
//! - A [`Waiter`] is the right to wake one goroutine, thread or future, once.
//! - A [`Slot`] is the word through which a waiter meets its waker. Every wait goes through one.
//! - A [`WaitList`] lines up waits, and a [`Monitor`] is such a line behind a lock.
//!
//! Everything that waits is built from these, so no lock or socket knows which kind it serves.

mod dormant;
mod list;
mod monitor;
mod slot;
mod waiter;
mod waker;

pub(crate) use crate::sched::{can_spin, checkpoint, on_abandon, reluctant_checkpoint, without_yielding};
pub(crate) use dormant::{count_dormant, dormant_threads};
pub(crate) use list::{Claimed, Claims, Node, Wait, WaitList};
pub(crate) use monitor::{Monitor, MonitorGuard, Place};
pub(crate) use slot::Slot;
pub(crate) use waiter::{Until, Waiter, park_on};
pub(crate) use waker::slot_waker;

macro_rules! wait_reasons {
    ($($(#[$doc:meta])* $reason:ident => $text:literal,)*) => {
        /// Why a goroutine is parked.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub(crate) enum WaitReason {
            $($(#[$doc])* $reason,)*
        }

        impl WaitReason {
            pub(crate) const ALL: &[WaitReason] = &[$(WaitReason::$reason),*];

            /// What dumps and traces call it.
            pub(crate) fn text(self) -> &'static str {
                [$($text),*][self as usize]
            }
        }
    };
}

wait_reasons! {
    Sleep => "sleep",
    Join => "join",
    WaitGroup => "sync.WaitGroup.Wait",
    ChanReceive => "chan receive",
    ChanSend => "chan send",
    Select => "select",
    Mutex => "sync.Mutex.Lock",
    RwLock => "sync.RwLock",
    Condvar => "sync.Condvar.Wait",
    Semaphore => "semacquire",
    Once => "sync.Once",
    /// For a future's waker, in `block_on`.
    Future => "future",
    /// For the poller to say that a descriptor is ready.
    Io => "IO wait",
    /// For the io_uring to end a call on a file.
    FileIo => "file IO",
    /// For another reader or writer of the same descriptor to finish.
    IoTurn => "IO turn",
    /// For system calls on a closing descriptor to return.
    Close => "close",
}

impl WaitReason {
    /// Whether a wait with no deadline can end without any thread of this process acting.
    pub(crate) fn can_end_by_itself(self) -> bool {
        // Sleeping for ever is a choice.
        matches!(self, WaitReason::Io | WaitReason::FileIo | WaitReason::Sleep)
    }
}
