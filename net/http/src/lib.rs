//! HTTP/1.1 and HTTP/2 in Go's shape: blocking handlers, a body that is `Read`, a response that is `Write`.
#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod body;
mod client;
#[cfg(feature = "gzip")]
mod compress;
mod cookies;
mod failure;
mod fields;
mod files;
mod form;
mod handler;
mod mux;
mod normal;
mod patience;
mod reverse_proxy;
mod server;
mod sniff;
pub mod test;
mod transport;

pub use body::Body;
#[cfg(feature = "cookie-jar")]
pub use client::CookieJar;
pub use client::{Client, RequestBody, Response, ResponseBody, get};
#[cfg(feature = "gzip")]
pub use compress::compress;
pub use cookie::{self, Cookie, SameSite};
pub use files::{FileServer, file_server, serve_content, serve_file};
pub use form::{Form, FormFile, Multipart, Part};
pub use handler::{Handler, handler_fn, strip_prefix};
pub use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version, header};
pub use mux::Mux;
pub use reverse_proxy::ReverseProxy;
#[cfg(feature = "tls")]
pub use server::TlsState;
pub use server::{RequestExt, ResponseWriter, Server, Trailers, Wrapper, serve};
pub use sniff::detect_content_type;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A request, whose body is read as it arrives.
pub type Request = http::Request<Body>;

/// For state that is shared with a poll, which may not park. Nothing parks while it holds such a lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds to a list whose members lapse. Those that have are swept out whenever it has doubled.
fn push_pruning<T>(list: &mut Vec<T>, item: T, is_live: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_live);
        list.shrink_to(2 * list.len());
        list.reserve(list.len());
    }
    list.push(item);
}
