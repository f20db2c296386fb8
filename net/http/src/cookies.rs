//! Cookies as a server reads and sets them. The `cookie` crate parses and formats them.

use crate::{HeaderMap, HeaderValue, header};
use cookie::Cookie;
use std::io::{self, ErrorKind};

/// The names and values in the `Cookie` fields, without any quotes. What is not a cookie is passed over.
pub(crate) fn received(headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
    let lines = headers.get_all(header::COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().map(|cookie| (cookie.name().into(), cookie.value_trimmed().into()))
}

/// The value of a `Set-Cookie`. No part of `cookie` can turn into another.
pub(crate) fn field(mut cookie: Cookie<'_>) -> io::Result<HeaderValue> {
    let refuse = |why: &str| {
        io::Error::new(ErrorKind::InvalidInput, format!("cannot set the cookie {:?}: {why}", cookie.name()))
    };
    let is_plain = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b";\"\\".contains(&byte));
    if http::HeaderName::try_from(cookie.name()).is_err() {
        return Err(refuse("its name is not a token"));
    } else if ![Some(cookie.value_trimmed()), cookie.path(), cookie.domain()].into_iter().flatten().all(is_plain) {
        return Err(refuse("its value, path or domain has a `;`, a quote, a backslash or more than printable ASCII"));
    } else if cookie.name().len() + cookie.value().len() > LARGEST {
        return Err(refuse("it has over 4,096 bytes, and browsers would drop it"));
    }
    if cookie.value().contains([' ', ',']) {
        cookie.set_value(format!("\"{}\"", cookie.value_trimmed()));
    }
    let mut field = HeaderValue::try_from(cookie.to_string()).map_err(io::Error::other)?;
    field.set_sensitive(true);
    Ok(field)
}

/// The most that a name and its value may take together (RFC 6265, section 6.1).
pub(crate) const LARGEST: usize = 4096;
