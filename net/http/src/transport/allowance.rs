//! A bound on what a peer may send that is not content.
//!
//! hyper reads the digits of a chunk's size, and interim responses, for as long as they come. So each byte that is
//! read is charged here, and each piece of content that reaches a reader earns some back.

use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// What any piece of content earns beyond its own size, however small it is.
const FRAMING_PER_PIECE: i64 = 1024;

#[derive(Debug)]
pub(crate) struct Allowance {
    left: AtomicI64,
    most: AtomicI64,
}

impl Allowance {
    pub(crate) fn unlimited() -> Allowance {
        Allowance { left: i64::MAX.into(), most: i64::MAX.into() }
    }

    /// For the start of a message. `bytes` must cover all that hyper may read ahead of the reader.
    pub(crate) fn renew(&self, bytes: usize) {
        let bytes = bytes.try_into().unwrap_or(i64::MAX);
        self.most.store(bytes, Relaxed);
        self.left.store(bytes, Relaxed);
    }

    pub(crate) fn credit(&self, content: usize) {
        let (earned, most) = (2 * content as i64 + FRAMING_PER_PIECE, self.most.load(Relaxed));
        let _ = self.left.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_add(earned).min(most)));
    }

    pub(super) fn charge(&self, bytes: usize) -> io::Result<()> {
        if self.left.fetch_sub(bytes as i64, Relaxed) >= 0 {
            return Ok(());
        }
        let why = format!("the peer has sent over {} KiB of framing with no content", self.most.load(Relaxed) >> 10);
        Err(io::Error::new(ErrorKind::InvalidData, why))
    }
}
