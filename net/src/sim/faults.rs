//! `Faults`: how badly the network behaves.

use std::ops::RangeInclusive;
use std::time::Duration;

/// What may happen to packets. The seed decides when it does. Between sockets of one host there is no delay, loss,
/// duplication or reset.
///
/// ```
/// use gopark::net::sim::{Faults, Network};
/// use std::time::Duration;
///
/// gopark::sim::run(1, || {
///     let slow = Duration::from_millis(20)..=Duration::from_millis(300);
///     Network::new().set_faults(Faults::new().delay(slow).datagram_loss(0.1).resets(0.01));
/// });
/// ```
///
/// # Panics
/// Each method that takes a chance panics unless it is from 0 to 1.
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    pub(super) delay: RangeInclusive<Duration>,
    pub(super) short_transfers: f64,
    pub(super) datagram_loss: f64,
    pub(super) datagram_duplication: f64,
    pub(super) resets: f64,
}

impl Default for Faults {
    fn default() -> Faults {
        let delay = Duration::from_micros(100)..=Duration::from_millis(5);
        Faults { delay, short_transfers: 0.25, datagram_loss: 0.0, datagram_duplication: 0.0, resets: 0.0 }
    }
}

impl Faults {
    /// Those of a healthy network: short delays, and short reads and writes.
    pub fn new() -> Faults {
        Faults::default()
    }

    /// How long a packet takes: from 0.1 to 5 ms by default. Each has its own delay, so datagrams overtake each other.
    ///
    /// # Panics
    /// If the range is empty, or goes beyond a day.
    #[track_caller]
    pub fn delay(self, delay: RangeInclusive<Duration>) -> Faults {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        assert!(!delay.is_empty() && *delay.end() <= DAY, "the delay is {delay:?}, but must be a range within a day");
        Faults { delay, ..self }
    }

    /// The chance that a TCP read or write moves only a part of what it could: 0.25 by default. A write that parks goes
    /// on with the rest, so it is the peer that sees the pieces.
    #[track_caller]
    pub fn short_transfers(self, chance: f64) -> Faults {
        Faults { short_transfers: checked(chance), ..self }
    }

    /// The chance that a UDP datagram is lost.
    #[track_caller]
    pub fn datagram_loss(self, chance: f64) -> Faults {
        Faults { datagram_loss: checked(chance), ..self }
    }

    /// The chance that a UDP datagram is sent twice.
    #[track_caller]
    pub fn datagram_duplication(self, chance: f64) -> Faults {
        Faults { datagram_duplication: checked(chance), ..self }
    }

    /// The chance, for each piece of TCP data, that it is lost and both ends of its connection get a reset.
    #[track_caller]
    pub fn resets(self, chance: f64) -> Faults {
        Faults { resets: checked(chance), ..self }
    }
}

#[track_caller]
fn checked(chance: f64) -> f64 {
    assert!((0.0..=1.0).contains(&chance), "a chance is {chance}, but must be from 0 to 1");
    chance
}
