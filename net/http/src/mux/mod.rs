//! `Mux`: Go 1.22's patterns on the `matchit` router.

mod path;
mod pattern;

use crate::normal::{self, Received, redirect_to_clean};
use crate::server::Route;
use crate::{Handler, Method, Request, RequestExt, ResponseWriter, StatusCode, header};
use matchit::{InsertError, Router};
use pattern::Pattern;
use std::collections::{BTreeSet, HashMap};
use std::{fmt, io};

/// A handler that picks another by the request's method, host and path.
///
/// | Pattern | Matches |
/// |---|---|
/// | `/health` | That path, with any method |
/// | `GET /items/{id}` | `GET` and `HEAD`, with one segment as `id` |
/// | `/files/{path...}` | All below `/files/`, with the rest as `path` |
/// | `/static/` | All below `/static/` |
/// | `/{$}` | Only `/` |
/// | `example.com/` | Any path on that host |
///
/// The order of adding patterns does not matter. One with a host wins first, then one with a method, then a whole path,
/// then the deepest subtree, and then a literal segment over a wildcard, from the left. So `GET /` wins over `/health`,
/// where Go would reject the pair. A pattern may have 25 wildcards.
///
/// - A path that matches only under another method gets a 405 with `Allow`.
/// - A path with `.`, `..` or `//` gets a 307 to its clean form, and `/tree` gets one to `/tree/`. So does a path that
///   escapes a literal's punctuation, such as `@` or `:`, otherwise than its pattern does.
/// - Values are percent-decoded. One that is not UTF-8, starts with `/` or has a `..` segment gets a 400. Check a value
///   by [`RequestExt::path_value`], since `%2F` and `/` make different paths and the same value.
/// - As in Go, only a CONNECT is matched with its port and with the dots in its path. So no other request can match
///   `host:port/`.
///
/// ```
/// use gopark::http::{Mux, Request, RequestExt, ResponseWriter};
/// use std::io::Write;
///
/// let mut mux = Mux::new();
/// mux.handle_fn("GET /items/{id}", |response, request| write!(response, "item {}", request.path_value("id").unwrap()));
///
/// let mut request = Request::default();
/// *request.uri_mut() = "/items/7".parse().unwrap();
/// assert_eq!(ResponseWriter::record(&mux, &mut request)?.body(), b"item 7");
/// # std::io::Result::Ok(())
/// ```
#[derive(Default)]
#[doc(alias = "ServeMux")]
pub struct Mux {
    entries: Vec<Entry>,
    any_host: Site,
    hosts: HashMap<String, Site>,
}

struct Entry {
    pattern: Pattern,
    handler: Box<dyn Handler>,
}

/// The patterns for one host.
#[derive(Default)]
struct Site {
    any_method: Table,
    methods: Vec<(Method, Table)>,
}

/// The patterns for one host and method, as indexes of entries. The router cannot hold both `/{id}`
/// and all below `/`, so subtrees are kept apart, by their roots.
#[derive(Default)]
struct Table {
    paths: Router<usize>,
    subtrees: Router<usize>,
    /// The most slashes in a subtree's root, which bounds the search in a long path.
    depth: usize,
}

#[derive(Clone, Copy)]
struct Match {
    entry: usize,
    /// False for a path below a subtree's root.
    is_exact: bool,
}

impl Mux {
    /// A mux that answers 404 to everything.
    pub fn new() -> Mux {
        Mux::default()
    }

    /// Has `handler` answer the requests that match `pattern`.
    ///
    /// # Panics
    /// If the pattern is malformed, or matches just what an earlier one does.
    #[track_caller]
    pub fn handle(&mut self, pattern: &str, handler: impl Handler) -> &mut Mux {
        if let Err(reason) = self.add(pattern, Box::new(handler)) {
            panic!("bad pattern {pattern:?}: {reason}");
        }
        self
    }

    /// Like [`Mux::handle`], but infers the types of a closure's arguments.
    #[track_caller]
    #[doc(alias = "HandleFunc")]
    pub fn handle_fn(
        &mut self,
        pattern: &str,
        handler: impl Fn(&mut ResponseWriter, &mut Request) -> io::Result<()> + Send + Sync + 'static,
    ) -> &mut Mux {
        self.handle(pattern, handler)
    }

    fn add(&mut self, pattern: &str, handler: Box<dyn Handler>) -> Result<(), String> {
        let pattern = Pattern::parse(pattern)?;
        let site = match &*pattern.host {
            "" => &mut self.any_host,
            host => self.hosts.entry(host.into()).or_default(),
        };
        let table = site.table_mut(pattern.method.as_ref());
        let router = if pattern.is_subtree { &mut table.subtrees } else { &mut table.paths };
        router.insert(&pattern.route, self.entries.len()).map_err(|error| match error {
            InsertError::Conflict { .. } => match router.at(&pattern.route) {
                Ok(rival) => format!("it matches the same requests as {:?}", self.entries[*rival.value].pattern.text),
                Err(_) => error.to_string(),
            },
            _ => error.to_string(),
        })?;
        if pattern.is_subtree {
            table.depth = table.depth.max(pattern.route.matches('/').count());
        }
        self.entries.push(Entry { pattern, handler });
        Ok(())
    }

    /// The sites that apply to `request`, the more specific first.
    fn sites(&self, request: &Request) -> impl Iterator<Item = &Site> + use<'_> {
        let host = if self.hosts.is_empty() { None } else { request.host() };
        let host = host.map(|host| if request.method() == Method::CONNECT { host } else { without_port(host) });
        let own = host.and_then(|host| self.hosts.get(&host.to_ascii_lowercase()));
        own.into_iter().chain([&self.any_host])
    }

    fn find(&self, request: &Request, path: &str) -> Option<Match> {
        self.sites(request).find_map(|site| site.find(request.method(), path))
    }

    /// Answers 405 if another method would have matched, and otherwise 404.
    fn refuse(&self, response: &mut ResponseWriter, request: &Request, paths: [&str; 2]) -> io::Result<()> {
        let tables = self.sites(request).flat_map(|site| &site.methods);
        let matching = tables.filter(|(_, table)| paths.iter().any(|path| table.find(path).is_some()));
        let mut allowed: BTreeSet<_> = matching.map(|(method, _)| method.as_str()).collect();
        if allowed.is_empty() {
            return response.error(StatusCode::NOT_FOUND, "404 page not found");
        }
        allowed.extend(allowed.contains("GET").then_some("HEAD"));
        let allowed = Vec::from_iter(allowed).join(", ").try_into().map_err(io::Error::other)?;
        response.headers_mut().insert(header::ALLOW, allowed);
        response.error(StatusCode::METHOD_NOT_ALLOWED, "405 method not allowed")
    }
}

impl Handler for Mux {
    fn serve(&self, response: &mut ResponseWriter, request: &mut Request) -> io::Result<()> {
        let normal = normal::escapes(request.uri().path());
        let is_connect = request.method() == Method::CONNECT;
        if is_connect && normal.is_empty() {
            return self.refuse(response, request, ["", "/"]);
        } else if !normal.starts_with('/') {
            return response.error(StatusCode::BAD_REQUEST, "the request has no path");
        }
        let had_dots = |Received(uri): &Received| normal::has_dots(&normal::escapes(uri.path()));
        if !is_connect && (normal::cleaned(&normal).is_some() || request.extensions().get().is_some_and(had_dots)) {
            return redirect_to_clean(response, request, &normal);
        }
        let path = path::respell(&normal);
        let found = self.find(request, &path);
        if !found.is_some_and(|found| found.is_exact) {
            let folder = if path.ends_with('/') { path.to_string() } else { format!("{path}/") };
            if folder != path && self.find(request, &folder).is_some_and(|found| found.is_exact) {
                return redirect_to_clean(response, request, &format!("{normal}/"));
            }
            if found.is_none() {
                return self.refuse(response, request, [&path, &folder]);
            }
        }
        let Entry { pattern, handler } = &self.entries[found.expect("a miss was refused").entry];
        // Middleware that looks for `/@admin` has not seen it in `/%40admin`.
        if let Some(respelt) = pattern.respelt(&normal) {
            return redirect_to_clean(response, request, &respelt);
        }
        let values = match pattern.values(&path) {
            Ok(values) => values,
            Err(fault) => return response.error(StatusCode::BAD_REQUEST, fault),
        };
        request.extensions_mut().insert(Route { pattern: pattern.text.clone(), values });
        response.call(request, |response, request| handler.serve(response, request))
    }
}

impl Site {
    fn table_mut(&mut self, method: Option<&Method>) -> &mut Table {
        let Some(method) = method else { return &mut self.any_method };
        let index = self.methods.iter().position(|(known, _)| known == method).unwrap_or_else(|| {
            self.methods.push((method.clone(), Table::default()));
            self.methods.len() - 1
        });
        &mut self.methods[index].1
    }

    fn find(&self, method: &Method, path: &str) -> Option<Match> {
        let under = |method: &Method| self.methods.iter().find(|(known, _)| known == method)?.1.find(path);
        let as_get = || if method == Method::HEAD { under(&Method::GET) } else { None };
        under(method).or_else(as_get).or_else(|| self.any_method.find(path))
    }
}

impl Table {
    fn find(&self, path: &str) -> Option<Match> {
        if let Ok(found) = self.paths.at(path) {
            return Some(Match { entry: *found.value, is_exact: true });
        }
        let roots = path.match_indices('/').take(self.depth).map(|(slash, _)| &path[..=slash]);
        let under = |root| Some(Match { entry: *self.subtrees.at(root).ok()?.value, is_exact: root == path });
        roots.filter_map(under).last()
    }
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name)
}

impl fmt::Debug for Mux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.iter().map(|entry| &entry.pattern.text)).finish()
    }
}
