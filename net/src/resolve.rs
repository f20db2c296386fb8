//! Turning std's `ToSocketAddrs` into addresses, and trying them in turn.

use crate::Resolver;
use crate::address::naming;
use gopark_runtime::context::Context;
use gopark_runtime::{blocking, fd};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

/// What addresses are wanted for.
#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    /// How an error starts.
    pub(crate) doing: &'static str,
    /// What to suggest for an address with no host: a host to write, and a function that needs none.
    host: &'static str,
    function: &'static str,
}

pub(crate) const LISTEN: Purpose = Purpose { doing: "listen tcp", host: "0.0.0.0", function: "listen" };
pub(crate) const LISTEN_UDP: Purpose = Purpose { doing: "listen udp", host: "0.0.0.0", function: "listen_udp" };
pub(crate) const DIAL: Purpose = Purpose { doing: "dial tcp", host: "127.0.0.1", function: "dial" };
pub(crate) const DIAL_UDP: Purpose = Purpose { doing: "dial udp", ..DIAL };

/// [`first_success`] among `addrs`. An error names them if they are text, and otherwise the last that was tried. Parks.
pub(crate) fn each_addr<T>(
    addrs: impl ToSocketAddrs,
    purpose: Purpose,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last = None;
    let result = socket_addrs(&addrs, purpose).and_then(|all| first_success(all, |addr| attempt(*last.insert(addr))));
    result.map_err(|error| match (text_of(&addrs), last) {
        (Some(Text::Whole(text)), _) => naming(purpose.doing, text, error),
        (Some(Text::Pair(host, port)), _) if !host.contains(':') => {
            naming(purpose.doing, format_args!("{host}:{port}"), error)
        }
        (_, Some(addr)) => naming(purpose.doing, addr, error),
        (_, None) => fd::explain(purpose.doing.into(), error),
    })
}

/// Returns the first success of `attempt`, or its last error.
pub(crate) fn first_success<T>(
    addrs: Vec<SocketAddr>,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for addr in addrs {
        match attempt(addr) {
            Ok(success) => return Ok(success),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(|| io::Error::new(ErrorKind::InvalidInput, "could not resolve to any addresses")))
}

/// A name goes to the system's [`Resolver`]. Anything else is left to its own `to_socket_addrs`. Parks.
pub(crate) fn socket_addrs(addrs: &impl ToSocketAddrs, purpose: Purpose) -> io::Result<Vec<SocketAddr>> {
    match form_of(addrs) {
        Form::NoHost { port } => {
            let advice = format!("no host: write {}:{port}, or use net::{}", purpose.host, purpose.function);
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

enum Text<'a> {
    Whole(&'a str),
    Pair(&'a str, u16),
}

/// Looks inside those of std's types that hold text. The trait itself gives no way to.
#[allow(unsafe_code)]
fn text_of<A>(addrs: &A) -> Option<Text<'_>> {
    macro_rules! any_of {
        ($($type:ty),* => |$value:pat_param| $text:expr) => {$(
            if typeid::of::<A>() == typeid::of::<$type>() {
                // SAFETY: the types differ only in lifetimes, which outlast `addrs` and are only shortened.
                let $value = unsafe { &*std::ptr::from_ref(addrs).cast::<$type>() };
                return Some($text);
            }
        )*};
    }
    // Closures and iterators add references.
    macro_rules! behind_references {
        ($($type:ty),* => |$value:pat_param| $text:expr) => {
            any_of!($($type, &$type, &&$type, &&&$type),* => |$value| $text)
        };
    }
    behind_references!(&str, String => |text| Text::Whole(text));
    behind_references!((&str, u16), (String, u16) => |(host, port)| Text::Pair(host, *port));
    None
}

fn form_of<A>(addrs: &A) -> Form {
    match text_of(addrs) {
        Some(Text::Whole(text)) => form_of_text(text),
        Some(Text::Pair(host, port)) => form_of_pair(host, port),
        None => Form::Other,
    }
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
        assert!(
            [form_of(&&&name), form_of(&&&&name.as_str()), form_of(&&&("localhost", 80u16))].into_iter().all(is_name)
        );
        assert_eq!([form_of(&"[::1]:80"), form_of(&("127.0.0.1", 80u16))], [Form::Other, Form::Other]);
        assert_eq!(form_of(&SocketAddr::from(([127, 0, 0, 1], 80))), Form::Other);
    }
}
