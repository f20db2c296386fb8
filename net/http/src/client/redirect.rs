//! Which responses redirect, and what the next request keeps of the last.

use super::exchange::Call;
use super::{RequestBody, Response, target};
use http::header::{self, HeaderName};
use http::{HeaderValue, Method, StatusCode};
use std::io::{self, ErrorKind};

const CREDENTIALS: [&str; 7] =
    ["authorization", "www-authenticate", "cookie", "cookie2", "proxy-authorization", "proxy-authenticate", "host"];
const OF_THE_BODY: [HeaderName; 6] = [
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_LOCATION,
    header::EXPECT,
];

fn keeps_body(status: StatusCode) -> bool {
    matches!(status.as_u16(), 307 | 308)
}

/// Where `response` redirects to, if that can be followed.
pub(super) fn location<'a>(call: &Call, response: &'a Response) -> Option<&'a HeaderValue> {
    let status = response.status();
    let can_follow = matches!(status.as_u16(), 301..=303) || keeps_body(status) && call.body.is_repeatable();
    response.headers().get(header::LOCATION).filter(|location| can_follow && !location.is_empty())
}

/// Makes `call` the request that follows the redirect.
pub(super) fn turn(call: &mut Call, status: StatusCode, location: &HeaderValue) -> io::Result<()> {
    let bad = |why: String| {
        io::Error::new(ErrorKind::InvalidData, format!("cannot follow a redirect to {location:?}: {why}"))
    };
    let mut uri = target::resolve(&call.uri, location.as_bytes()).ok_or_else(|| bad("it is not a URL".into()))?;
    let credentials = target::take_credentials(&mut uri).map_err(|error| bad(error.to_string()))?;
    let origin = target::Origin::of(&uri).map_err(|error| bad(error.to_string()))?;

    let headers = &mut call.headers;
    if !call.origin.trusts(&origin) {
        CREDENTIALS.into_iter().for_each(|name| drop(headers.remove(name)));
    }
    if let Some(credentials) = credentials {
        headers.insert(header::AUTHORIZATION, credentials);
    }
    if call.origin.is_secure && !origin.is_secure {
        headers.remove(header::REFERER);
    } else if !call.has_own_referer {
        headers.extend(HeaderValue::try_from(call.uri.to_string()).map(|referer| (header::REFERER, referer)));
    }
    if !keeps_body(status) {
        OF_THE_BODY.into_iter().for_each(|name| drop(headers.remove(name)));
        call.body = RequestBody::default();
        if call.method != Method::HEAD {
            call.method = Method::GET;
        }
    }
    (call.uri, call.origin) = (uri, origin);
    Ok(())
}
