//! What a request keeps of its server: the connection, and a context that is made when it is first asked for.

use super::connection::Connection;
use super::{http1, http2};
use crate::failure::Failure;
use crate::lock;
use gopark_runtime::context::{Cancel, Context};
use std::mem;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    context: Mutex<Life>,
    /// Why the body could not be read. A parser may have wrapped that error beyond recognition.
    pub(super) failure: OnceLock<Box<Failure>>,
    /// `None` under HTTP/1.
    pub(super) stream: Option<http2::Stream>,
}

enum Life {
    Unmade,
    Running(Context, #[expect(dead_code, reason = "dropping it ends the context")] Cancel),
    Ended,
}

impl Exchange {
    pub(super) fn new(connection: &Arc<Connection>, stream: Option<http2::Stream>) -> Arc<Exchange> {
        Arc::new(Exchange {
            connection: connection.clone(),
            context: Mutex::new(Life::Unmade),
            failure: OnceLock::new(),
            stream,
        })
    }

    /// Makes it ready for the next HTTP/1 request, or replaces it if someone has kept a part of the last.
    pub(super) fn renew(self: &mut Arc<Self>) {
        match Arc::get_mut(self) {
            Some(exchange) => {
                *exchange.context.get_mut().unwrap_or_else(PoisonError::into_inner) = Life::Unmade;
                exchange.failure.take();
            }
            None => *self = Exchange::new(&self.connection, None),
        }
    }

    /// The first call starts the watch for the client's leaving, which costs nothing until then.
    pub(super) fn context(self: &Arc<Self>) -> Context {
        let mut life = lock(&self.context);
        if let Life::Running(context, _) = &*life {
            return context.clone();
        }
        let (context, cancel) = self.connection.context.with_cancel();
        if let Life::Unmade = *life {
            *life = Life::Running(context.clone(), cancel);
            drop(life);
            match self.stream {
                Some(_) => http2::watch_for_reset(self),
                None => http1::watch_for_end(&self.connection),
            }
        }
        context
    }

    pub(super) fn end_context(&self) {
        // Cancelling runs users' code, so the lock is released first.
        let life = mem::replace(&mut *lock(&self.context), Life::Ended);
        drop(life);
    }
}
