//! One spelling for each request (RFC 3986, section 6.2.2), so that middleware, routers and handlers agree on it.

use crate::handler::{with_path, with_query_of};
use crate::{HeaderValue, Method, Request, RequestExt, ResponseWriter, StatusCode, Uri, header};
use percent_encoding::{percent_decode, percent_encode_byte};
use std::borrow::Cow;
use std::{io, mem};

/// The target as it came, if `uri` has been changed since.
#[derive(Clone)]
pub(crate) struct Received(pub(crate) Uri);

/// Puts the path and the host in their normal forms, and keeps credentials out of `Debug` output.
pub(crate) fn normalise(request: &mut Request) -> io::Result<()> {
    // What a CONNECT names is no file or page, and Go leaves its dots too.
    let normal = if request.method() == Method::CONNECT { escapes } else { path };
    if let Cow::Owned(path) = normal(request.uri().path()) {
        replace_uri(request, with_path(request.uri(), &path)?);
    }
    let authority = request.uri().authority().map(|authority| authority.as_str());
    let host = authority.and_then(|authority| authority.rsplit('@').next()).map(lower_case);
    if host.as_deref() != authority {
        let mut parts = request.uri().clone().into_parts();
        parts.authority = host.as_deref().map(str::parse).transpose().map_err(io::Error::other)?;
        replace_uri(request, Uri::from_parts(parts).map_err(io::Error::other)?);
    }
    let authority = request.uri().authority().cloned();
    for (name, value) in request.headers_mut() {
        if name == header::HOST {
            // The target's host outranks the header (RFC 9112, section 3.2.2).
            let host = authority.as_ref().map_or(value.as_bytes(), |authority| authority.as_str().as_bytes());
            if host != value.as_bytes() || host.iter().any(u8::is_ascii_uppercase) {
                *value = HeaderValue::try_from(host.to_ascii_lowercase()).map_err(io::Error::other)?;
            }
        } else if name == header::AUTHORIZATION || name == header::PROXY_AUTHORIZATION || name == header::COOKIE {
            value.set_sensitive(true);
        }
    }
    Ok(())
}

fn lower_case(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}

/// Returns the one that was there.
pub(crate) fn replace_uri(request: &mut Request, uri: Uri) -> Uri {
    let earlier = mem::replace(request.uri_mut(), uri);
    request.extensions_mut().get_or_insert_with(|| Received(earlier.clone()));
    earlier
}

/// The normal form of a path. It is borrowed only if nothing has changed.
pub(crate) fn path(path: &str) -> Cow<'_, str> {
    let path = escapes(path);
    if !path.starts_with('/') || !has_dots(&path) {
        return path;
    }
    let mut segments = Vec::new();
    for segment in path[1..].split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    format!("/{}", segments.join("/")).into()
}

/// `path` with no `.`, `..` or empty segment, or `None` if it is like that already.
pub(crate) fn cleaned(path: &str) -> Option<String> {
    if !path.contains("//") && !has_dots(path) {
        return None;
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.extend(path.ends_with('/').then_some(""));
    Some(format!("/{}", segments.join("/")))
}

/// Sends the client to the clean form of `target`, below any prefix that has been stripped.
pub(crate) fn redirect_to_clean(response: &mut ResponseWriter, request: &Request, target: &str) -> io::Result<()> {
    let whole = path(request.received_uri().path());
    let target = format!("{}{target}", whole.strip_suffix(request.uri().path()).unwrap_or_default());
    let target = cleaned(&target).unwrap_or(target);
    response.redirect(StatusCode::TEMPORARY_REDIRECT, &with_query_of(request.uri(), &target))
}

pub(crate) fn has_dots(path: &str) -> bool {
    path.split('/').any(|segment| matches!(segment, "." | ".."))
}

/// Undoes the escapes that change nothing, puts the rest in upper case, and escapes what a path may not hold.
pub(crate) fn escapes(path: &str) -> Cow<'_, str> {
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let is_allowed = |byte: u8| is_unreserved(byte) || b"/!$&'()*+,;=:@".contains(&byte);
    if path.bytes().all(is_allowed) {
        return path.into();
    }
    let (mut normal, mut rest) = (String::new(), path.as_bytes());
    while let Some(byte) = percent_decode(rest).next() {
        let is_escape = rest[0] == b'%' && (byte != b'%' || rest.starts_with(b"%25"));
        rest = &rest[if is_escape { 3 } else { 1 }..];
        match if is_escape { is_unreserved(byte) } else { is_allowed(byte) } {
            true => normal.push(byte.into()),
            false => normal.push_str(percent_encode_byte(byte)),
        }
    }
    if normal == path { path.into() } else { normal.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_normal_form_is_its_own_and_names_the_same_segments() {
        const PIECES: [&str; 16] =
            ["/", "/", ".", "..", "%2e", "%2F", "%", "%25", "%4", "a", "%61", "@", "%40", "é", "%c3%a9", "\\"];
        let decoded = |path: &str| -> Vec<Vec<u8>> {
            path.split('/').map(|segment| percent_decode(segment.as_bytes()).collect()).collect()
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pieces = (0..random.usize(..9)).map(|_| PIECES[random.usize(..PIECES.len())]);
            let given = format!("/{}", String::from_iter(pieces));
            let normal = path(&given);
            assert!(matches!(path(&normal), Cow::Borrowed(_)), "{given} gives {normal}");
            assert!(!decoded(&normal).iter().any(|segment| segment == b".." || segment == b"."), "{given}");
            assert_eq!(decoded(&escapes(&given)), decoded(&given), "{given}");
        }
    }
}
