//! Undoing gzip, with a bound.

use super::download::Download;
use flate2::write::MultiGzDecoder;
use std::io::{self, BufRead, ErrorKind, Write};

/// Text shrinks to a tenth or so, and a bomb to a thousandth.
const LARGEST_RATIO: u64 = 100;
/// This much can become 1 MiB.
const PIECE_SIZE: usize = 1024;

pub(super) struct Gunzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// How much of the decoder's output has been read.
    consumed: usize,
    taken: u64,
    given: u64,
    /// How much may be given whatever the ratio.
    free: u64,
    has_ended: bool,
    failure: Option<(ErrorKind, String)>,
}

impl Gunzip {
    pub(super) fn new(free: u64) -> Box<Gunzip> {
        let decoder = MultiGzDecoder::new(Vec::new());
        Box::new(Gunzip { decoder, consumed: 0, taken: 0, given: 0, free, has_ended: false, failure: None })
    }

    /// Parks.
    pub(super) fn fill_buf(&mut self, from: &mut Download) -> io::Result<&[u8]> {
        loop {
            if let Some((kind, message)) = &self.failure {
                return Err(io::Error::new(*kind, message.clone()));
            } else if self.consumed < self.decoder.get_ref().len() || self.has_ended {
                return Ok(&self.decoder.get_ref()[self.consumed..]);
            }
            let available = from.fill_buf()?;
            match self.decode(&available[..available.len().min(PIECE_SIZE)]) {
                Ok(count) => from.consume(count),
                Err(error) => {
                    self.failure = Some((ErrorKind::InvalidData, format!("the body is not valid gzip: {error}")))
                }
            }
            if self.given > self.free && self.given / LARGEST_RATIO > self.taken {
                let why = format!(
                    "the body has grown to over {LARGEST_RATIO} times its size under gzip, past the gzip_limit of {} bytes",
                    self.free
                );
                self.failure = Some((ErrorKind::FileTooLarge, why));
            }
        }
    }

    /// An empty `piece` is the end.
    fn decode(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.decoder.get_mut().clear();
        (self.consumed, self.has_ended) = (0, piece.is_empty());
        if !self.has_ended {
            self.decoder.write_all(piece).and_then(|()| self.decoder.flush())?;
        } else if self.taken > 0 {
            self.decoder.try_finish()?;
        }
        self.taken += piece.len() as u64;
        self.given += self.decoder.get_ref().len() as u64;
        Ok(piece.len())
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.consumed = (self.consumed + count).min(self.decoder.get_ref().len());
    }
}
