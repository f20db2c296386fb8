//! Getting a connection for a request: a kept one, one that another request is making, or a new one.

use super::Client;
use super::connect::{Link, Purpose, Sender};
use super::target::Origin;
use super::task::wait;
use gopark_runtime::context::Context;
use gopark_runtime::sync::{Permit, Semaphore};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A server may answer before it has read a request's body. The next request waits this long for
/// the rest to go out, and then takes another connection.
const LEFTOVER_LIMIT: Duration = Duration::from_millis(50);

/// Requests with the same key may use the same connections. The number is that of a life of a simulated host.
pub(super) type Key = (Origin, Purpose, Option<u64>);

/// What the requests to one origin share. It lasts as long as any of them, or of their connections.
pub(super) struct Host {
    /// A request holds a permit while it has a connection to itself, and dials only if none is kept. So there are never
    /// more such connections than permits.
    places: Option<Semaphore>,
    /// Held for a dial that may give an HTTP/2 connection, which all who wait for it can then share.
    first_dial: Semaphore,
    /// Whether the last dial gave nothing to share.
    dials_apart: AtomicBool,
}

pub(super) struct Checkout {
    pub(super) link: Link,
    pub(super) is_kept: bool,
    /// To be dropped after the link has been put back.
    pub(super) place: Option<(Permit, Arc<Host>)>,
}

impl Host {
    pub(super) fn new(most_connections: Option<usize>) -> Host {
        Host { places: most_connections.map(Semaphore::new), first_dial: Semaphore::new(1), dials_apart: false.into() }
    }
}

/// Parks.
pub(super) fn checkout(client: &Client, context: &Context, key: &Key, wants_new: bool) -> io::Result<Checkout> {
    let Client { pool, connector, .. } = client;
    let host = pool.host(key);
    let permit = host.places.as_ref().map(|places| places.acquire_context(context, 1)).transpose()?;
    let kept = || if wants_new { Ok(None) } else { take_ready(client, context, key) };
    let (mut link, mut turn) = (kept()?, None);
    let limited = connector.timeout.filter(|_| link.is_none()).map(|limit| context.with_timeout(limit));
    let dialling = limited.as_ref().map_or(context, |(context, _)| context);
    if link.is_none() && connector.may_speak_http2(key) && pool.settings.capacity > 0 && !host.dials_apart.load(Relaxed)
    {
        turn = Some(host.first_dial.acquire_context(dialling, 1)?).filter(|_| !host.dials_apart.load(Relaxed));
        link = kept()?;
    }
    let is_kept = link.is_some();
    let link = match link {
        Some(link) => link,
        None => {
            let dialled = connector.connect(dialling, key, host.clone());
            if dialled.is_ok() || context.err().is_none() {
                host.dials_apart.store(!dialled.as_ref().is_ok_and(Link::is_shared), Relaxed);
            }
            pool.share(dialled?)
        }
    };
    drop(turn);
    Ok(Checkout {
        place: permit.filter(|_| !link.is_shared() || pool.settings.capacity == 0).zip(Some(host)),
        link,
        is_kept,
    })
}

/// A kept connection that is done with its last request. Parks.
fn take_ready(client: &Client, context: &Context, key: &Key) -> io::Result<Option<Link>> {
    while let Some(mut link) = client.pool.take(key) {
        let Sender::Http1(sender) = &mut link.sender else { return Ok(Some(link)) };
        if sender.is_ready() {
            return Ok(Some(link));
        }
        let limited = link.may_be_busy.then(|| context.with_timeout(LEFTOVER_LIMIT));
        match wait(limited.as_ref().map_or(context, |(context, _)| context), sender.ready()) {
            Ok(Ok(())) => return Ok(Some(link)),
            Ok(Err(_closed)) => {}
            Err(_) => return context.check().map(|()| None).map_err(Into::into),
        }
    }
    Ok(None)
}
