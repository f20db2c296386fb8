//! Which responses redirect, and what the next request keeps of the last.

use super::exchange::Call;
use super::{RequestBody, Response, target};
use http::header::{self, HeaderName};
use http::{HeaderValue, Method, StatusCode};
use std::io::{self, ErrorKind};

/// What may go to another origin. Any other header might hold a secret.
const HARMLESS: [HeaderName; 17] = [
    header::ACCEPT,
    header::ACCEPT_CHARSET,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CACHE_CONTROL,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_TYPE,
    header::IF_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::IF_RANGE,
    header::IF_UNMODIFIED_SINCE,
    header::PRAGMA,
    header::RANGE,
    header::TE,
    header::USER_AGENT,
];
const OF_THE_BODY: [HeaderName; 6] = [
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_LOCATION,
    header::EXPECT,
];

/// As the Fetch standard has it.
fn keeps_body(method: &Method, status: StatusCode) -> bool {
    match status.as_u16() {
        301 | 302 => method != Method::POST,
        other => other != 303,
    }
}

/// Where `response` redirects to, if that can be followed.
pub(super) fn location<'a>(call: &Call, response: &'a Response) -> Option<&'a HeaderValue> {
    let status = response.status();
    let can_follow = matches!(status.as_u16(), 301..=303 | 307 | 308)
        && (call.body.is_repeatable() || !keeps_body(&call.method, status));
    response.headers().get(header::LOCATION).filter(|location| can_follow && !location.is_empty())
}

/// Makes `call` the request that follows the redirect.
pub(super) fn turn(call: &mut Call, status: StatusCode, location: &HeaderValue) -> io::Result<()> {
    let bad = |why: String| {
        // What comes before an `@` may be a password.
        let location = String::from_utf8_lossy(location.as_bytes());
        let location = target::without_query(&location);
        let shown = location.rsplit_once('@').map_or(location.to_string(), |(_, rest)| format!("...@{rest}"));
        io::Error::new(ErrorKind::InvalidData, format!("cannot follow a redirect to {shown:?}: {why}"))
    };
    let mut uri = target::resolve(&call.uri, location.as_bytes()).ok_or_else(|| bad("it is not a URL".into()))?;
    let credentials = target::take_credentials(&mut uri).map_err(|error| bad(error.to_string()))?;
    let origin = target::Origin::of(&uri).map_err(|error| bad(error.to_string()))?;

    let headers = &mut call.headers;
    let is_trusted = call.origin.trusts(&origin);
    if !is_trusted {
        let is_harmless =
            |(name, value): &(&HeaderName, &HeaderValue)| HARMLESS.contains(name) && !value.is_sensitive();
        *headers = headers.iter().filter(is_harmless).map(|(name, value)| (name.clone(), value.clone())).collect();
        call.has_own_referer = false;
    }
    if let Some(credentials) = credentials {
        headers.insert(header::AUTHORIZATION, credentials);
    }
    if !call.has_own_referer && (origin.is_secure || !call.origin.is_secure) {
        let referer = if is_trusted { call.uri.to_string() } else { format!("{}/", target::origin_of(&call.uri)) };
        headers.insert(header::REFERER, referer.try_into().map_err(io::Error::other)?);
    }
    if !keeps_body(&call.method, status) {
        OF_THE_BODY.into_iter().for_each(|name| drop(headers.remove(name)));
        call.body = RequestBody::default();
        if call.method != Method::HEAD {
            call.method = Method::GET;
        }
    }
    (call.uri, call.origin) = (uri, origin);
    Ok(())
}
