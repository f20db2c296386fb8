//! A response's body as it comes over the connection, which it holds until the end.

use super::arrival::Arrival;
use super::checkout::Checkout;
use super::pool::Pool;
use super::task::{Bounds, io_error};
use super::upload::UploadHandle;
use crate::body::read_buffered;
use crate::lock;
use bytes::{Buf, Bytes};
use gopark_runtime::context::OnDone;
use http::HeaderMap;
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// A redirect's body is read, to keep its connection, if it is declared to be no longer than this.
const WORTH_READING: u64 = 4096;
/// And if it comes this soon.
const WORTH_WAITING: Duration = Duration::from_millis(100);

pub(super) struct Download {
    /// Received, and not yet read.
    chunk: Bytes,
    state: State,
    pub(super) length: Option<u64>,
    pub(super) trailers: Option<Box<HeaderMap>>,
}

enum State {
    Receiving(Box<Receiving>),
    Ended,
    Failed(ErrorKind, String),
}

struct Receiving {
    arrival: Arc<Arrival>,
    bounds: Bounds,
    /// The end of the context takes it away, even if nobody is reading.
    lease: Arc<Mutex<Option<Lease>>>,
    _on_done: Option<OnDone>,
}

/// What a request has in use.
pub(super) struct Lease {
    pub(super) checkout: Checkout,
    pub(super) upload: UploadHandle,
    pub(super) pool: Weak<Pool>,
}

impl Lease {
    fn give_back(self) {
        let Lease { checkout: Checkout { link, place, .. }, upload, pool } = self;
        if link.is_reusable {
            upload.detach();
        }
        pool.upgrade().inspect(|pool| pool.put(link));
        drop(place);
    }
}

impl Download {
    pub(super) fn new(arrival: Arc<Arrival>, bounds: &Bounds, lease: Lease) -> Download {
        let (length, has_ended, lease) = (arrival.length(), arrival.is_at_end(), Arc::new(Mutex::new(Some(lease))));
        let _on_done = (!has_ended).then(|| {
            let (arrival, lease) = (arrival.clone(), lease.clone());
            bounds.context.on_done(move || {
                let lease = lock(&lease).take();
                arrival.abandon();
                drop(lease);
            })
        });
        let state = State::Receiving(Box::new(Receiving { arrival, bounds: bounds.clone(), lease, _on_done }));
        let mut download = Download { chunk: Bytes::new(), state, length, trailers: None };
        if has_ended {
            download.end();
        }
        download
    }

    /// Drops hyper's end of the body.
    fn take_lease(&mut self) -> Option<Lease> {
        let State::Receiving(receiving) = std::mem::replace(&mut self.state, State::Ended) else { return None };
        lock(&receiving.lease).take()
    }

    /// How much is left to read, if that is known.
    pub(super) fn unread_length(&self) -> Option<u64> {
        let to_come = match &self.state {
            State::Receiving(receiving) => receiving.arrival.length()?,
            State::Ended => 0,
            State::Failed(..) => return None,
        };
        Some(to_come + self.chunk.len() as u64)
    }

    /// Parks.
    pub(super) fn discard(mut self) {
        if let (State::Receiving(receiving), Some(..=WORTH_READING)) = (&mut self.state, self.length) {
            let _cancel;
            (receiving.bounds.context, _cancel) = receiving.bounds.context.with_timeout(WORTH_WAITING);
            // A failure costs only the connection.
            let _ = io::copy(&mut self, &mut io::sink());
        }
    }

    fn end(&mut self) {
        self.take_lease().into_iter().for_each(Lease::give_back);
    }

    /// Takes the next frame, if there can be one. Parks.
    fn receive(&mut self) -> io::Result<()> {
        let Receiving { arrival, bounds, lease, .. } = match &mut self.state {
            State::Receiving(receiving) => &mut **receiving,
            State::Ended => return Ok(()),
            State::Failed(kind, message) => return Err(io::Error::new(*kind, message.clone())),
        };
        let explain = |error: hyper::Error| {
            bounds.context.check()?;
            lock(lease).as_ref().map_or(Ok(()), |lease| lease.upload.check()).and(Err(io_error(&error)))
        };
        let frame = bounds
            .wait(poll_fn(|task| arrival.poll_frame(task)), || lock(lease).as_ref()?.upload.last_progress())
            .and_then(|frame| frame.transpose().or_else(explain));
        // Whoever reads just the declared length never asks for the end, and should free the connection too.
        let has_ended = matches!(frame, Ok(None)) || arrival.is_at_end();
        match frame
            .inspect_err(|error| self.state = State::Failed(error.kind(), error.to_string()))?
            .map(|frame| frame.into_data())
        {
            Some(Ok(data)) => self.chunk = data,
            Some(Err(frame)) => self.trailers = frame.into_trailers().ok().map(Box::new),
            None => {}
        }
        if has_ended {
            self.end();
        }
        Ok(())
    }
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && !matches!(self.state, State::Ended) {
            self.receive()?;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count.min(self.chunk.len()));
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

impl Drop for Download {
    /// hyper keeps an HTTP/1 connection if the body's end has come already, and otherwise closes it.
    fn drop(&mut self) {
        if let Some(mut lease) = self.take_lease().filter(|lease| lease.upload.is_sent()) {
            lease.checkout.link.may_be_busy = true;
            lease.give_back();
        }
    }
}
