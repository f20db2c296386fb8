//! Conditional requests (RFC 9110, section 13).

use crate::{HeaderMap, HeaderName, HeaderValue, Method, Request, ResponseWriter, StatusCode, header};
use httpdate::HttpDate;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Sets `Last-Modified`. If a condition of the request fails, it sets a 304 or a 412 too, and returns true.
pub(super) fn answer(
    response: &mut ResponseWriter,
    request: &Request,
    modified: Option<SystemTime>,
) -> io::Result<bool> {
    // Reproducible builds date every file at the epoch, so that says nothing. HTTP has no dates past the year 9999.
    let dates = UNIX_EPOCH + Duration::from_secs(1)..UNIX_EPOCH + Duration::from_secs(253_402_300_800);
    let modified = modified.filter(|time| dates.contains(time)).map(HttpDate::from);
    if let Some(date) = modified {
        response.headers_mut().insert(header::LAST_MODIFIED, date.to_string().try_into().map_err(io::Error::other)?);
    }
    let (asked, tag) = (request.headers(), response.headers().get(header::ETAG).map(HeaderValue::as_bytes));
    let is_newer_than = |name| Some(modified? > date(asked, name)?);
    let is_read = is_read(request);
    let status = if !matches(asked, header::IF_MATCH, |listed| Some(listed) == tag && !is_weak(listed))
        .unwrap_or_else(|| is_newer_than(header::IF_UNMODIFIED_SINCE) != Some(true))
    {
        StatusCode::PRECONDITION_FAILED
    } else if matches(asked, header::IF_NONE_MATCH, |listed| Some(opaque(listed)) == tag.map(opaque))
        .unwrap_or_else(|| is_read && is_newer_than(header::IF_MODIFIED_SINCE) == Some(false))
    {
        if is_read { StatusCode::NOT_MODIFIED } else { StatusCode::PRECONDITION_FAILED }
    } else {
        return Ok(false);
    };
    let date_is_needless = (status == StatusCode::NOT_MODIFIED && tag.is_some()).then_some(header::LAST_MODIFIED);
    for name in
        [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING].into_iter().chain(date_is_needless)
    {
        response.headers_mut().remove(name);
    }
    response.set_status(status);
    Ok(true)
}

/// The request's `Range`, unless its `If-Range` names another version than the one that `headers` describe.
pub(super) fn range<'r>(request: &'r Request, headers: &HeaderMap) -> Option<&'r HeaderValue> {
    let is_same = |version: &HeaderValue| match date(request.headers(), header::IF_RANGE) {
        Some(asked) => date(headers, header::LAST_MODIFIED) == Some(asked),
        None => headers.get(header::ETAG) == Some(version) && !is_weak(version.as_bytes()),
    };
    let is_current = request.headers().get(header::IF_RANGE).is_none_or(is_same);
    request.headers().get(header::RANGE).filter(|range| is_current && !range.is_empty())
}

fn is_read(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
}

fn date(headers: &HeaderMap, name: HeaderName) -> Option<HttpDate> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// Whether the list `name` has a `*`, or a tag that `is_match` takes. `None` if there is no such list.
fn matches(headers: &HeaderMap, name: HeaderName, is_match: impl Fn(&[u8]) -> bool) -> Option<bool> {
    let mut lists = headers.get_all(name).into_iter().filter(|list| !list.is_empty()).peekable();
    lists.peek()?;
    Some(lists.any(|list| {
        // A tag may hold a comma.
        let mut is_quoted = false;
        let tags = list.as_bytes().split(|&byte| {
            is_quoted ^= byte == b'"';
            byte == b',' && !is_quoted
        });
        tags.map(<[u8]>::trim_ascii).any(|tag| tag == b"*" || is_match(tag))
    }))
}

fn is_weak(tag: &[u8]) -> bool {
    tag.starts_with(b"W/")
}

fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}
