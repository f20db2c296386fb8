//! Answering for a handler that has failed: its own headers go, and those of the middleware around it stay.

use super::ResponseWriter;
use crate::failure::contain;
use crate::server::request::failure_of;
use crate::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use std::io;

#[derive(Default)]
pub(super) struct Blame {
    /// The headers as they were when the last handler was called.
    inherited: Vec<(HeaderName, HeaderValue)>,
    /// While an error is on its way up: the status that it will get, and the headers as they were when it arose.
    error: Option<Box<(StatusCode, HeaderMap)>>,
}

impl Blame {
    pub(super) fn status(&self) -> Option<StatusCode> {
        self.error.as_ref().map(|error| error.0)
    }

    pub(super) fn forgive(&mut self) {
        self.error = None;
    }

    pub(super) fn start_with(&mut self, headers: &HeaderMap) {
        self.error = None;
        self.inherited.clear();
        if !headers.is_empty() {
            self.inherited.extend(headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        }
    }

    /// What was set before the handler that failed, and after it.
    fn innocent(&self, headers: &HeaderMap) -> HeaderMap {
        let mut kept = HeaderMap::from_iter(self.inherited.iter().cloned());
        if let Some((_, earlier)) = self.error.as_deref() {
            let is_later =
                |(name, value): &(&HeaderName, &HeaderValue)| !earlier.get_all(*name).iter().any(|it| it == *value);
            let later = HeaderMap::from_iter(
                headers.iter().filter(is_later).map(|(name, value)| (name.clone(), value.clone())),
            );
            for (name, value) in &later {
                // One that was appended to keeps what it had.
                if earlier.get(name).is_none_or(|first| headers.get(name) != Some(first))
                    && later.get(name) == Some(value)
                {
                    kept.remove(name);
                }
                kept.append(name, value.clone());
            }
        }
        kept
    }
}

impl ResponseWriter {
    /// Calls a handler, and keeps track of whose the headers are.
    #[inline]
    pub(crate) fn call(
        &mut self,
        request: &mut Request,
        handler: impl FnOnce(&mut ResponseWriter, &mut Request) -> io::Result<()>,
    ) -> io::Result<()> {
        self.blame.start_with(&self.headers);
        let outcome = handler(self, request);
        match &outcome {
            Err(error) if !self.has_begun() => self.note_error(error, request),
            _ => self.blame.forgive(),
        }
        outcome
    }

    #[cold]
    fn note_error(&mut self, error: &io::Error, request: &Request) {
        let status = failure_of(error, request).status;
        self.blame.error.get_or_insert_with(|| Box::new((status, self.headers.clone()))).0 = status;
    }

    /// Answers for a handler that has failed, or cuts what it has begun. Parks.
    pub(in crate::server) fn fail(&mut self, status: StatusCode, message: &str) {
        // A wrapper cannot begin twice, but what it has written may not have gone any further.
        loop {
            if !self.has_begun() {
                (self.headers, self.trailers) = (self.blame.innocent(&self.headers), HeaderMap::new());
                if contain(|| self.error(status, message).and_then(|()| self.finish())).is_ok() {
                    return;
                }
            }
            self.blame.forgive();
            if !self.unwrap() {
                return self.outlet.cut();
            }
        }
    }
}
