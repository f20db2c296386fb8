//! Waiting for an HTTP/1 response, through the 1xx responses that may come before it.

use super::task::Bounds;
use super::upload::{Upload, UploadHandle};
use futures_channel::mpsc::{self, UnboundedReceiver};
use futures_core::Stream;
use gopark_runtime::time::Sleep;
use http::{HeaderMap, Request, StatusCode};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

const MOST_INTERIM_RESPONSES: usize = 100;
/// How long a body waits for its 100, since an old server sends none.
const CONTINUE_LIMIT: Duration = Duration::from_secs(1);

/// What is told of each 1xx but 100 and 101.
pub(crate) type OnInterim<'f> = &'f mut dyn FnMut(StatusCode, HeaderMap);

pub(super) struct Interims(UnboundedReceiver<(StatusCode, HeaderMap)>);

enum Event<T> {
    Interim(StatusCode, HeaderMap),
    NoContinue,
    Final(T),
}

impl Interims {
    pub(super) fn of(request: &mut Request<Upload>) -> Interims {
        let (sender, receiver) = mpsc::unbounded();
        hyper::ext::on_informational(request, move |it| _ = sender.unbounded_send((it.status(), it.headers().clone())));
        Interims(receiver)
    }

    /// Parks until `response` is ready, and lets an upload that is held go when it may.
    pub(super) fn wait<T>(
        mut self,
        response: impl Future<Output = T>,
        bounds: &Bounds,
        upload: &UploadHandle,
        on_interim: OnInterim<'_>,
    ) -> io::Result<T> {
        let (mut response, mut count) = (pin!(response), 0);
        let mut timer = upload.is_held().then(|| Sleep::new(CONTINUE_LIMIT));
        loop {
            let next = poll_fn(|task| {
                if let Poll::Ready(Some((status, headers))) = Pin::new(&mut self.0).poll_next(task) {
                    Poll::Ready(Event::Interim(status, headers))
                } else if let Poll::Ready(outcome) = response.as_mut().poll(task) {
                    Poll::Ready(Event::Final(outcome))
                } else {
                    timer.as_mut().map_or(Poll::Pending, |timer| Pin::new(timer).poll(task).map(|()| Event::NoContinue))
                }
            });
            match bounds.wait(next, || upload.last_progress())? {
                Event::Final(outcome) => {
                    // Those that came since the last look.
                    let rest = std::iter::from_fn(|| self.0.try_recv().ok()).take(MOST_INTERIM_RESPONSES - count);
                    rest.filter(|(status, _)| *status != StatusCode::CONTINUE)
                        .for_each(|(status, it)| on_interim(status, it));
                    return Ok(outcome);
                }
                Event::Interim(..) if count == MOST_INTERIM_RESPONSES => {
                    let why = format!("the server has sent more than {MOST_INTERIM_RESPONSES} interim responses");
                    return Err(io::Error::new(io::ErrorKind::InvalidData, why));
                }
                Event::Interim(status, headers) if status != StatusCode::CONTINUE => on_interim(status, headers),
                Event::Interim(..) | Event::NoContinue => {
                    timer = None;
                    upload.release();
                }
            }
            count = (count + 1).min(MOST_INTERIM_RESPONSES);
        }
    }
}
