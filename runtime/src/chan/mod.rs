//! Channels, and what goes with them.
//!
//! [`Chan`], [`Sender`], [`Receiver`] and [`select!`](crate::select) are also at the crate's root. The
//! errors are those of `std::sync::mpsc`, in which `Disconnected` stands for a closed channel.

pub(crate) mod arms;
mod core;
mod dynamic;
mod errors;
mod handles;
mod join;
mod macros;
mod select;

#[cfg(all(test, loom))]
mod loom_tests;

#[doc(hidden)]
pub use self::core::Core;
pub(crate) use self::core::Source;
pub use dynamic::Select;
pub use errors::{Closed, SendTimeoutError};
pub use handles::{Chan, CloseGuard, IntoIter, Iter, Receiver, Sender, TryIter};
pub use select::{Receivable, Sendable};
pub use std::sync::mpsc::{RecvTimeoutError, SendError, TryRecvError, TrySendError};
