//! URLs, and the servers that they name.

use super::invalid;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::{Parts, Scheme};
use http::{HeaderValue, Uri};
use iri_string::types::{UriAbsoluteStr, UriReferenceStr};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use std::borrow::Cow;
use std::io;

/// What people and servers leave in URLs, though it is not allowed there.
const STRAY: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

/// The server that a URL names. Requests to one origin may share connections.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) is_secure: bool,
    /// In lower case, and in brackets if it is an IPv6 address.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Origin {
    pub(super) fn of(uri: &Uri) -> io::Result<Origin> {
        let is_secure = match uri.scheme() {
            Some(scheme) if *scheme == Scheme::HTTP || *scheme == Scheme::HTTPS => *scheme == Scheme::HTTPS,
            Some(scheme) => return Err(invalid(format!("the URL's scheme is {scheme:?}, not http or https"))),
            None => return Err(no_scheme()),
        };
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(|| invalid("the URL has no host"))?;
        // `Uri::port` takes a bad port for none, and the request would go to the wrong one.
        let port = match split_authority(uri).1.strip_prefix(host) {
            Some("" | ":") => Some(if is_secure { 443 } else { 80 }),
            port => port.and_then(|port| port.strip_prefix(':')?.parse().ok()),
        };
        let port = port.ok_or_else(|| invalid("the URL's port is not a number up to 65535"))?;
        // A zone is the name of an interface, whose case matters.
        let (name, zone) = host.split_at(host.find('%').filter(|_| host.starts_with('[')).unwrap_or(host.len()));
        Ok(Origin { is_secure, host: name.to_ascii_lowercase() + zone, port })
    }

    /// Whether credentials that were meant for this origin may go to `next`: the same one, or its secure twin.
    pub(super) fn trusts(&self, next: &Origin) -> bool {
        let is_upgrade = (self.is_secure, self.port, next.is_secure, next.port) == (false, 80, true, 443);
        self == next || self.host == next.host && is_upgrade
    }
}

/// The URL is left out of the error, since it may hold a password.
pub(super) fn parse(url: &str) -> io::Result<Uri> {
    let (_, rest) = url.split_once("://").ok_or_else(no_scheme)?;
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if !authority.rsplit('@').next().unwrap_or_default().trim().is_ascii() {
        return Err(invalid("the URL's host is not ASCII: give its `xn--` form, as the `idna` crate makes it"));
    }
    Uri::try_from(escape(url.as_bytes())).map_err(|error| invalid(format!("bad URL: {error}")))
}

fn no_scheme() -> io::Error {
    invalid("the URL does not start with http:// or https://")
}

/// An IPv6 address's zone means something only on this machine (RFC 6874, section 4).
pub(super) fn without_zone(authority: &str) -> Cow<'_, str> {
    match (authority.starts_with('['), authority.find('%'), authority.find(']')) {
        (true, Some(start), Some(end)) if start < end => format!("{}{}", &authority[..start], &authority[end..]).into(),
        _ => authority.into(),
    }
}

/// The URL that `reference`, which may be relative, stands for in a response from `base`.
pub(super) fn resolve(base: &Uri, reference: &[u8]) -> Option<Uri> {
    let reference = escape(reference);
    // Queries play no part in resolving, and in practice they break the grammar, as `?a[]=1` does.
    let (reference, query) = reference.split_at(reference.find('?').unwrap_or(reference.len()));
    let query = base
        .query()
        .filter(|_| reference.is_empty() && query.is_empty())
        .map_or(query.into(), |query| format!("?{query}"));
    // The grammar has no zones, and brackets only around an address. So the host is set aside.
    let (own_host, reference) = match reference
        .split_once("//")
        .filter(|(scheme, _)| scheme.is_empty() || scheme.ends_with(':') && !scheme.contains('/'))
    {
        Some((scheme, rest)) => {
            let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            (Some(host), format!("{scheme}//host{path}"))
        }
        None => (None, reference.into()),
    };
    let in_grammar = |text: &str| text.replace('[', "%5B").replace(']', "%5D");
    let (reference, start) =
        (in_grammar(&reference), format!("{}://host{}", base.scheme()?, in_grammar(&escape(base.path().as_bytes()))));
    let resolved =
        UriReferenceStr::new(&reference).ok()?.resolve_against(UriAbsoluteStr::new(&start).ok()?).to_string();
    let (scheme, path) = resolved.split_once("://host")?;
    format!("{scheme}://{}{path}{query}", own_host.or(Some(base.authority()?.as_str()))?).try_into().ok()
}

/// For an error, since a query may hold a key or a signature.
pub(super) fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

/// `scheme://host:port`, as the URL spells them.
pub(super) fn origin_of(uri: &Uri) -> String {
    format!("{}://{}", uri.scheme_str().unwrap_or_default(), split_authority(uri).1)
}

/// Also drops the fragment, which is never sent.
fn escape(url: &[u8]) -> String {
    let url = url.trim_ascii().split(|&byte| byte == b'#').next().unwrap_or_default();
    percent_encode(url, STRAY).to_string()
}

/// Takes `user:password@` out of `uri`, as the value of an `Authorization` header.
pub(super) fn take_credentials(uri: &mut Uri) -> io::Result<Option<HeaderValue>> {
    let (Some(credentials), host) = split_authority(uri) else { return Ok(None) };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let plain: Vec<u8> = percent_decode_str(user).chain([b':']).chain(percent_decode_str(password)).collect();
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(plain))).expect("base64 is printable");
    value.set_sensitive(true);
    *uri = with_authority(uri, host.as_bytes())?;
    Ok(Some(value))
}

pub(super) fn with_authority(uri: &Uri, authority: &[u8]) -> io::Result<Uri> {
    let mut parts = Parts::from(uri.clone());
    parts.authority = Some(authority.try_into().map_err(|error| invalid(format!("bad host: {error}")))?);
    Uri::from_parts(parts).map_err(|error| invalid(format!("bad URL: {error}")))
}

/// `user:password`, and `host:port`.
fn split_authority(uri: &Uri) -> (Option<&str>, &str) {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    authority.rsplit_once('@').map_or((None, authority), |(credentials, host)| (Some(credentials), host))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(url: &str) -> Origin {
        Origin::of(&parse(url).unwrap()).unwrap()
    }

    #[test]
    fn references_resolve_against_the_request() {
        let base = parse("http://a.test/b/c?q").unwrap();
        for (reference, resolved) in [
            ("d", "http://a.test/b/d"),
            ("../../d?x[]=1#top", "http://a.test/d?x[]=1"),
            ("?y", "http://a.test/b/c?y"),
            ("#top", "http://a.test/b/c?q"),
            ("//e.test", "http://e.test/"),
            ("https://e.test:1/é f", "https://e.test:1/%C3%A9%20f"),
            ("/a[1]//b", "http://a.test/a%5B1%5D//b"),
            ("http://[fe80::1%25eth0]:1/[", "http://[fe80::1%25eth0]:1/%5B"),
            ("/\\e.test", "http://a.test/%5Ce.test"),
        ] {
            assert_eq!(resolve(&base, reference.as_bytes()).unwrap().to_string(), resolved);
        }
    }

    #[test]
    fn credentials_go_only_to_the_same_origin_or_its_secure_twin() {
        assert!(origin("http://a.test").trusts(&origin("HTTP://A.test:80/x")));
        assert!(origin("http://a.test").trusts(&origin("https://a.test")));
        assert!(!origin("https://a.test").trusts(&origin("http://a.test")));
        for other in ["http://a.test:81", "https://a.test:444", "http://b.a.test", "https://b.test"] {
            assert!(!origin("http://a.test").trusts(&origin(other)), "{other}");
        }
    }
}
