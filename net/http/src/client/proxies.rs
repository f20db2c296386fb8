//! Which proxy a request goes through, and tunnels.

use super::target::{self, Origin};
use crate::fields;
use gopark_net::{AnyConn, IpAddr};
use gopark_runtime::context::Context;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue};
use ipnet::IpNet;
use std::io::{self, ErrorKind, Read, Write};

const LARGEST_ANSWER: usize = 64 << 10;

/// A setting that is wrong fails the requests that would use it.
type Setting = Option<Result<Proxy, String>>;

#[derive(Default)]
pub(super) struct Proxies {
    http: Setting,
    https: Setting,
    /// `NO_PROXY`, in lower case. `None` unless the settings are the environment's.
    exceptions: Option<String>,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) origin: Origin,
    pub(super) credentials: Option<HeaderValue>,
}

impl Proxies {
    pub(super) fn from_environment() -> Proxies {
        Proxies::from_variables(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into()))
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Proxies {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|&name| Some((name, variable(name).filter(|value| !value.trim().is_empty())?)))
        };
        let setting = |names| first(names).map(|(name, url)| Proxy::parse(name, &url));
        // Under CGI, a request's `Proxy` header becomes `HTTP_PROXY`.
        let http = &["HTTP_PROXY", "http_proxy"][usize::from(variable("REQUEST_METHOD").is_some())..];
        let exceptions = first(&["NO_PROXY", "no_proxy"]).unwrap_or_default().1.to_ascii_lowercase();
        Proxies { http: setting(http), https: setting(&["HTTPS_PROXY", "https_proxy"]), exceptions: Some(exceptions) }
    }

    pub(super) fn only(url: &str) -> Proxies {
        let setting = Some(Proxy::parse("the client's proxy", url));
        Proxies { http: setting.clone(), https: setting, exceptions: None }
    }

    pub(super) fn are_from_environment(&self) -> bool {
        self.exceptions.is_some()
    }

    pub(super) fn find(&self, origin: &Origin) -> io::Result<Option<&Proxy>> {
        // The environment's proxies are not on a virtual network.
        if self.are_from_environment() && gopark_runtime::sim::hosts::life().is_some() {
            return Ok(None);
        }
        let setting = if origin.is_secure { &self.https } else { &self.http };
        let setting =
            setting.as_ref().filter(|_| !self.exceptions.as_ref().is_some_and(|list| is_excepted(origin, list)));
        setting.map(|setting| setting.as_ref().map_err(super::invalid)).transpose()
    }
}

fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches([']', '.'])
}

/// The list has domains, addresses, either with a port, and networks. Loopback needs no entry.
fn is_excepted(origin: &Origin, list: &str) -> bool {
    let host = bare(&origin.host);
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let is_match = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
            return address.is_some_and(|address| network.contains(&address));
        }
        let (name, port) = entry.rsplit_once(':').filter(|_| !entry.ends_with(']')).unzip();
        let name = bare(name.unwrap_or(entry)).trim_start_matches('*');
        let is_host = match (address, host.strip_suffix(name)) {
            (Some(address), _) => name.parse() == Ok(address),
            (None, Some(before)) => {
                !name.is_empty() && (name.starts_with('.') || before.is_empty() || before.ends_with('.'))
            }
            (None, None) => false,
        };
        entry == "*" || is_host && port.is_none_or(|port| port.parse() == Ok(origin.port))
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || list.split([',', ' ']).map(str::trim).any(is_match)
}

impl Proxy {
    fn parse(setting: &str, url: &str) -> Result<Proxy, String> {
        let parse = || -> io::Result<Proxy> {
            let mut uri =
                target::parse(&if url.contains("://") { url.into() } else { format!("http://{}", url.trim()) })?;
            Ok(Proxy { credentials: target::take_credentials(&mut uri)?, origin: Origin::of(&uri)? })
        };
        parse().map_err(|error| format!("{setting} cannot be used: {error}"))
    }

    /// Has the proxy at the other end of `conn` join it to `origin`. Parks.
    pub(super) fn tunnel(&self, context: &Context, mut conn: &AnyConn, origin: &Origin) -> io::Result<()> {
        let target = format!("{}:{}", target::without_zone(&origin.host), origin.port);
        let mut headers = HeaderMap::from_iter([(HOST, target.parse().map_err(io::Error::other)?)]);
        headers.extend(self.credentials.clone().map(|credentials| (PROXY_AUTHORIZATION, credentials)));
        let mut head = format!("CONNECT {target} HTTP/1.1\r\n").into_bytes();
        fields::encode(&headers, &mut head);
        let closer = context.close_on_done(conn);
        let status = conn.write_all(&head).and_then(|()| conn.flush()).and_then(|()| read_status(conn));
        if !closer.stop() {
            context.check()?;
        }
        match status? {
            200..=299 => Ok(()),
            status => {
                let kind = if matches!(status, 403 | 407) {
                    ErrorKind::PermissionDenied
                } else {
                    ErrorKind::ConnectionRefused
                };
                Err(io::Error::new(kind, format!("it answered CONNECT with {status}")))
            }
        }
    }
}

/// Reads a head, and not a byte of what follows it. Parks.
fn read_status(mut conn: &AnyConn) -> io::Result<u16> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") && head.len() < LARGEST_ANSWER {
        conn.read_exact(&mut byte)?;
        head.extend(byte);
    }
    let mut fields = vec![httparse::EMPTY_HEADER; head.iter().filter(|&&byte| byte == b'\n').count()];
    let mut response = httparse::Response::new(&mut fields);
    let is_whole = response.parse(&head).is_ok_and(|status| status.is_complete());
    let malformed = || io::Error::new(ErrorKind::InvalidData, "its answer to CONNECT is malformed, or has over 64 KiB");
    response.code.filter(|_| is_whole).ok_or_else(malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(variables: &[(&str, &str)], url: &str) -> String {
        let proxies =
            Proxies::from_variables(|name| variables.iter().find(|(known, _)| *known == name).map(|it| it.1.into()));
        match proxies.find(&Origin::of(&target::parse(url).unwrap()).unwrap()) {
            Ok(proxy) => proxy.map_or("direct".into(), |proxy| format!("{}:{}", proxy.origin.host, proxy.origin.port)),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_scheme_has_its_variable_in_either_case() {
        let variables =
            [("HTTP_PROXY", ""), ("http_proxy", " plain.test:1\n"), ("HTTPS_PROXY", "HTTP://u:p@Secure.test/")];
        assert_eq!(choice(&variables, "http://a.test"), "plain.test:1");
        assert_eq!(choice(&variables, "https://a.test"), "secure.test:80");
        assert_eq!(choice(&[("HTTP_PROXY", "p.test"), ("REQUEST_METHOD", "GET")], "http://a.test"), "direct");
        let refusal = choice(&[("http_proxy", "socks5://u:secret@p.test")], "http://a.test");
        assert!(
            refusal.contains("http_proxy") && refusal.contains("socks5") && !refusal.contains("secret"),
            "{refusal}"
        );
    }

    #[test]
    fn exceptions_are_domains_addresses_and_networks() {
        let list = "A.test, .b.test,*.c.test d.test:81,10.0.0.0/8,192.0.2.1:81,[2001:db8::1]:81,2001:db8::2,";
        let choose = |host: &str| choice(&[("HTTP_PROXY", "p.test"), ("no_proxy", list)], &format!("http://{host}"));
        let direct = "a.test x.a.test a.test. x.b.test x.c.test d.test:81 10.1.2.3 192.0.2.1:81 [2001:db8::1]:81 [2001:db8::2] \
                      localhost 127.0.0.2 [::1]";
        direct.split(' ').for_each(|host| assert_eq!(choose(host), "direct", "{host}"));
        let proxied = "xa.test b.test c.test d.test 11.0.0.1 192.0.2.1 [2001:db8::1] other.test";
        proxied.split(' ').for_each(|host| assert_eq!(choose(host), "p.test:80", "{host}"));
        assert_eq!(choice(&[("HTTP_PROXY", "p.test"), ("NO_PROXY", "*")], "http://192.0.2.1"), "direct");
    }
}
