//! What Go's `Request` has and the `http` crate's has not. It is kept in the request's extensions.

use super::exchange::Exchange;
use crate::normal::Received;
use crate::{Request, Uri, header};
use gopark_net::Addr;
use gopark_runtime::context::Context;
use std::borrow::Cow;
use std::sync::Arc;

/// Ties a request to the server that received it.
#[derive(Clone)]
pub(super) struct Origin(pub(super) Arc<Exchange>);

#[derive(Clone)]
struct GivenContext(Context);

/// What a mux matched.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) pattern: Arc<str>,
    pub(crate) values: Vec<(Arc<str>, String)>,
}

/// More methods for a [`Request`]. None of them parks.
pub trait RequestExt: sealed::Sealed {
    /// A context that ends when the client leaves, the server is closed or the handler returns.
    ///
    /// It never ends for a request that did not come from a server.
    fn context(&self) -> Context;

    /// Replaces what [`RequestExt::context`] gives, as middleware does to add a value or a deadline.
    #[doc(alias = "WithContext")]
    fn set_context(&mut self, context: Context);

    /// The client's address, if the request came from a server.
    #[doc(alias = "RemoteAddr")]
    fn peer_addr(&self) -> Option<&Addr>;

    /// The target as the client spelt it, which a signature may cover. `uri` has its normal form.
    #[doc(alias = "RequestURI")]
    fn received_uri(&self) -> &Uri;

    /// The host that the client asked for, in lower case and with its port if it gave one, under either protocol.
    fn host(&self) -> Option<&str>;

    /// The decoded text that the wildcard `name` of a [`Mux`](crate::Mux) pattern matched.
    /// It has no `..` segment, and does not start with a slash.
    fn path_value(&self, name: &str) -> Option<&str>;

    /// The [`Mux`](crate::Mux) pattern that matched.
    fn pattern(&self) -> Option<&str>;

    /// The first value of `name` in the query, decoded.
    fn query_value(&self, name: &str) -> Option<Cow<'_, str>>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for crate::Request {}
}

impl RequestExt for Request {
    fn context(&self) -> Context {
        let given = self.extensions().get().map(|GivenContext(context)| context.clone());
        let own = || self.extensions().get().map(|Origin(exchange)| exchange.context());
        given.or_else(own).unwrap_or_else(Context::background)
    }

    fn set_context(&mut self, context: Context) {
        self.extensions_mut().insert(GivenContext(context));
    }

    fn peer_addr(&self) -> Option<&Addr> {
        self.extensions().get().map(|Origin(exchange)| &exchange.connection.peer)
    }

    fn received_uri(&self) -> &Uri {
        self.extensions().get().map_or(self.uri(), |Received(uri)| uri)
    }

    fn host(&self) -> Option<&str> {
        match self.uri().authority() {
            Some(authority) => authority.as_str().rsplit('@').next(),
            None => self.headers().get(header::HOST)?.to_str().ok(),
        }
    }

    fn path_value(&self, name: &str) -> Option<&str> {
        let route = self.extensions().get::<Route>()?;
        route.values.iter().find(|(known, _)| **known == *name).map(|(_, value)| &**value)
    }

    fn pattern(&self) -> Option<&str> {
        self.extensions().get::<Route>().map(|route| &*route.pattern)
    }

    fn query_value(&self, name: &str) -> Option<Cow<'_, str>> {
        form_urlencoded::parse(self.uri().query()?.as_bytes()).find(|(known, _)| known == name).map(|(_, value)| value)
    }
}
