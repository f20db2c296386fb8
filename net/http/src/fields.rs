//! What the server, the client and the proxy all need to know about header fields.

pub(crate) use crate::server::tokens;
use http::header::{self, AsHeaderName};
use http::{HeaderMap, HeaderName, HeaderValue};

/// These are about one connection (RFC 9110, section 7.6.1), as are those that `Connection` names.
const HOP_BY_HOP: [&str; 6] = ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

/// A recipient needs these before the content, so they cannot follow it (RFC 9110, section 6.5.1).
const ONLY_IN_THE_HEAD: [HeaderName; 11] = [
    header::AUTHORIZATION,
    header::CACHE_CONTROL,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_RANGE,
    header::CONTENT_TYPE,
    header::HOST,
    header::MAX_FORWARDS,
    header::SET_COOKIE,
    header::TRAILER,
    header::PROXY_AUTHORIZATION,
];

/// The members of all the fields of a name that is a list.
pub(crate) fn members(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).into_iter().flat_map(tokens)
}

pub(crate) fn lists(headers: &HeaderMap, name: impl AsHeaderName, member: &str) -> bool {
    members(headers, name).any(|listed| listed.eq_ignore_ascii_case(member.as_bytes()))
}

/// The `Content-Type` in lower case and without its parameters, or nothing.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    String::from_utf8_lossy(value).split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// gRPC needs HTTP/2. gRPC-Web does not, and is left out.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let value = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    matches!(value.strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}

/// The protocol that a message asks to switch to, or has switched to.
pub(crate) fn upgrade(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(header::UPGRADE).filter(|_| lists(headers, header::CONNECTION, "upgrade"))
}

pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.keys().any(|name| HOP_BY_HOP.contains(&name.as_str())) {
        let named = Vec::from_iter(members(headers, header::CONNECTION).flat_map(HeaderName::from_bytes));
        named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP).for_each(|name| drop(headers.remove(name)));
    }
}

/// Removes what says that a proxy has passed a request on.
pub(crate) fn remove_forwarding(headers: &mut HeaderMap) {
    // CGI and its heirs take `_` for `-`.
    let is_claim =
        |name: &&HeaderName| *name == header::FORWARDED || name.as_str().replace('_', "-").starts_with("x-forwarded-");
    Vec::from_iter(headers.keys().filter(is_claim).cloned()).into_iter().for_each(|name| drop(headers.remove(name)));
}

/// Removes the fields that cannot be trailers.
pub(crate) fn clean_trailers(trailers: &mut HeaderMap) {
    remove_forwarding(trailers);
    remove_hop_by_hop(trailers);
    ONLY_IN_THE_HEAD.into_iter().for_each(|name| drop(trailers.remove(name)));
}

/// The fields as HTTP/1 spells them, and the blank line that ends them.
pub(crate) fn encode(fields: &HeaderMap, wire: &mut Vec<u8>) {
    for (name, value) in fields {
        [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]
            .iter()
            .for_each(|part| wire.extend_from_slice(part));
    }
    wire.extend_from_slice(b"\r\n");
}
