//! `Handler`, and the adapters that make handlers.

use crate::{Request, ResponseWriter, StatusCode, Uri, normal};
use std::io;
use std::sync::Arc;

/// Answers requests. It runs on a goroutine, and may park for as long as it likes.
///
/// Functions are handlers, and so is a [`Mux`](crate::Mux). Middleware is a function from one handler to another:
///
/// ```
/// use gopark::http::{Handler, StatusCode, handler_fn};
///
/// fn require_key(next: impl Handler) -> impl Handler {
///     handler_fn(move |response, request| match request.headers().get("x-key") {
///         Some(_) => next.serve(response, request),
///         None => response.error(StatusCode::UNAUTHORIZED, "no key"),
///     })
/// }
/// ```
pub trait Handler: Send + Sync + 'static {
    /// Writes the response to `request`. An error or a panic gives a 500, or cuts a response that has begun.
    ///
    /// That 500 keeps the headers that middleware has set, and drops those of the handler that failed. The server tells
    /// them apart each time that a function, or a handler in a mux, is called. So to put middleware around a `Handler`
    /// type of your own, call that from a function or add it to a mux.
    #[doc(alias = "ServeHTTP")]
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()>;
}

impl<F: Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static> Handler for F {
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        response.call(request, self)
    }
}

impl<H: Handler + ?Sized> Handler for Arc<H> {
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        H::serve(self, response, request)
    }
}

/// Returns `closure` as it is. Passing it through here lets the compiler infer the types of its arguments.
#[doc(alias = "HandlerFunc")]
pub fn handler_fn(
    closure: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static,
) -> impl Handler {
    closure
}

/// Calls `next` with `prefix` taken off the path, and answers 404 where the path does not start with it.
///
/// Only whole segments match: `/api` makes `/api/items` into `/items` and `/api` into `/`, and leaves `/apiary` out.
pub fn strip_prefix<H: Handler>(prefix: &str, next: H) -> impl Handler + use<H> {
    let prefix = normal::path(prefix).trim_end_matches('/').to_owned();
    handler_fn(move |response, request| {
        let rest = request.uri().path().strip_prefix(&prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let Some(rest) = rest else { return response.error(StatusCode::NOT_FOUND, "404 page not found") };
        let stripped = with_path(request.uri(), if rest.is_empty() { "/" } else { rest })?;
        let whole = normal::replace_uri(request, stripped);
        let result = next.serve(response, request);
        *request.uri_mut() = whole;
        result
    })
}

/// `path`, followed by the query of `uri` if it has one.
pub(crate) fn with_query_of(uri: &Uri, path: &str) -> String {
    uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"))
}

pub(crate) fn with_path(uri: &Uri, path: &str) -> io::Result<Uri> {
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(with_query_of(uri, path).try_into().map_err(io::Error::other)?);
    Uri::from_parts(parts).map_err(io::Error::other)
}
