//! Turning std's `ToSocketAddrs` into addresses, and trying them in turn.

use crate::Resolver;
use gopark_runtime::blocking;
use gopark_runtime::context::Context;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

/// What to suggest for an address with no host: a host to write, and a function that needs none.
#[derive(Clone, Copy)]
pub(crate) struct Advice {
    host: &'static str,
    function: &'static str,
}

pub(crate) const LISTEN: Advice = Advice { host: "0.0.0.0", function: "listen" };
pub(crate) const LISTEN_UDP: Advice = Advice { host: "0.0.0.0", function: "listen_udp" };
pub(crate) const DIAL: Advice = Advice { host: "127.0.0.1", function: "dial" };

/// Returns the first success of `attempt`, or its last error.
pub(crate) fn each_addr<T>(
    addrs: impl ToSocketAddrs,
    advice: Advice,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for addr in socket_addrs(&addrs, advice)? {
        match attempt(addr) {
            Ok(success) => return Ok(success),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(|| io::Error::new(ErrorKind::InvalidInput, "could not resolve to any addresses")))
}

/// A name goes to the system's [`Resolver`]. Anything else is left to its own `to_socket_addrs`. Parks.
pub(crate) fn socket_addrs(addrs: &impl ToSocketAddrs, advice: Advice) -> io::Result<Vec<SocketAddr>> {
    match form_of(addrs) {
        Form::NoHost { port } => {
            let advice = format!("no host: write {}:{port}, or use net::{}", advice.host, advice.function);
            Err(io::Error::new(ErrorKind::InvalidInput, advice))
        }
        Form::Name { host, port } => {
            let mut found = Resolver::system().resolve_name(&Context::background(), &host)?;
            found.iter_mut().for_each(|addr| addr.set_port(port));
            Ok(found)
        }
        Form::Other => blocking(|| addrs.to_socket_addrs().map(Vec::from_iter)),
    }
}

#[derive(Debug, PartialEq)]
enum Form {
    /// Go's `":8080"`, which std does not take.
    NoHost {
        port: u16,
    },
    Name {
        host: String,
        port: u16,
    },
    /// A literal or malformed address, or a user's own type, which is opaque.
    Other,
}

/// Looks inside those of std's types that hold text. The trait itself gives no way to.
#[allow(unsafe_code)]
fn form_of<A>(addrs: &A) -> Form {
    macro_rules! any_of {
        ($($type:ty),* => $form:expr) => {$(
            if typeid::of::<A>() == typeid::of::<$type>() {
                // SAFETY: the types differ only in lifetimes, which outlast `addrs` and are only shortened.
                return $form(unsafe { &*std::ptr::from_ref(addrs).cast::<$type>() });
            }
        )*};
    }
    any_of!(&str, &&str, String, &String => form_of_text);
    any_of!((&str, u16), &(&str, u16) => |(host, port): &(&str, u16)| form_of_pair(host, *port));
    any_of!((String, u16), &(String, u16) => |(host, port): &(String, u16)| form_of_pair(host, *port));
    Form::Other
}

fn form_of_text(text: &str) -> Form {
    match text.trim().strip_prefix(':').map(str::parse) {
        Some(Ok(port)) => Form::NoHost { port },
        _ if text.parse::<SocketAddr>().is_ok() => Form::Other,
        _ => match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port))) => form_of_pair(host, port),
            _ => Form::Other,
        },
    }
}

fn form_of_pair(host: &str, port: u16) -> Form {
    match host {
        "" => Form::NoHost { port },
        _ if host.parse::<IpAddr>().is_ok() => Form::Other,
        _ => Form::Name { host: host.into(), port },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_count_as_look_ups() {
        let name = String::from("localhost:80");
        let is_name = |form| form == Form::Name { host: "localhost".into(), port: 80 };
        assert!([form_of(&name.as_str()), form_of(&name), form_of(&&name)].into_iter().all(is_name));
        assert!(is_name(form_of(&("localhost", 80u16))) && is_name(form_of(&(String::from("localhost"), 80u16))));
        assert_eq!([form_of(&"[::1]:80"), form_of(&("127.0.0.1", 80u16))], [Form::Other, Form::Other]);
        assert_eq!(form_of(&SocketAddr::from(([127, 0, 0, 1], 80))), Form::Other);
    }
}
