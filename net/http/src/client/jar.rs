//! `CookieJar` (RFC 6265, section 5).

use super::target::{self, Origin};
use crate::{cookies, lock};
use cookie::Cookie;
use cookie::time::OffsetDateTime;
use http::{HeaderMap, HeaderValue, Uri, header};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

/// Past either, what was stored longest ago goes.
const MOST_PER_SITE: usize = 180;
const MOST_SITES: usize = 3000;

/// Keeps in memory the cookies that servers set, for a [`Client`](super::Client) to send back. Clones share them.
///
/// No site can set a cookie for another, or for a public suffix such as `co.uk`. It keeps 180 cookies for each of
/// 3,000 sites.
///
/// ```
/// use gopark::http::{Client, CookieJar};
///
/// let jar = CookieJar::new();
/// jar.add("https://example.com/", "theme=dark; Max-Age=3600")?;
/// assert_eq!(jar.cookies("https://example.com/cart")?, [("theme".into(), "dark".into())]);
/// let client = Client::new().cookie_jar(&jar);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Default)]
#[doc(alias = "cookiejar")]
pub struct CookieJar(Arc<Mutex<Sites>>);

#[derive(Default)]
struct Sites {
    /// By the domain that was registered, each with the number of its last store. The oldest cookie is first.
    cookies: HashMap<String, (u64, Vec<Stored>)>,
    stores: u64,
}

struct Stored {
    name: String,
    value: String,
    domain: String,
    is_for_subdomains: bool,
    path: String,
    is_secure: bool,
    expiry: Option<OffsetDateTime>,
}

impl CookieJar {
    /// An empty one.
    pub fn new() -> CookieJar {
        CookieJar::default()
    }

    /// Stores `cookie`, which is spelt as in a `Set-Cookie`, as if `url` had set it.
    #[doc(alias = "SetCookies")]
    pub fn add(&self, url: &str, cookie: &str) -> io::Result<()> {
        let uri = target::parse(url)?;
        self.store(&Origin::of(&uri)?, &uri, cookie)
            .map_err(|why| super::invalid(format!("the cookie is refused: {why}")))
    }

    /// The names and values that a request to `url` would carry.
    pub fn cookies(&self, url: &str) -> io::Result<Vec<(String, String)>> {
        let uri = target::parse(url)?;
        Ok(self.matching(&Origin::of(&uri)?, &uri))
    }

    pub(super) fn add_to_request(&self, origin: &Origin, uri: &Uri, headers: &mut HeaderMap) {
        let own = headers.get_all(header::COOKIE).into_iter().map(|line| line.as_bytes().to_vec());
        let stored = self.matching(origin, uri).into_iter().map(|(name, value)| format!("{name}={value}").into_bytes());
        let line = Vec::from_iter(own.chain(stored)).join(&b"; "[..]);
        if let Some(mut line) = HeaderValue::try_from(line).ok().filter(|line| !line.is_empty()) {
            line.set_sensitive(true);
            headers.insert(header::COOKIE, line);
        }
    }

    /// What is refused is ignored, as browsers do.
    pub(super) fn take_from_response(&self, origin: &Origin, uri: &Uri, headers: &HeaderMap) {
        let lines = headers.get_all(header::SET_COOKIE).into_iter().flat_map(|line| str::from_utf8(line.as_bytes()));
        lines.for_each(|line| _ = self.store(origin, uri, line));
    }

    fn store(&self, origin: &Origin, uri: &Uri, line: &str) -> Result<(), &'static str> {
        let (new, now) = (Stored::parse(origin, uri, line)?, now());
        let Sites { cookies, stores } = &mut *lock(&self.0);
        *stores += 1;
        let (last_store, site) = cookies.entry(site_of(&new.domain).into()).or_default();
        *last_store = *stores;
        match site.iter_mut().find(|old| (&old.name, &old.domain, &old.path) == (&new.name, &new.domain, &new.path)) {
            Some(old) if old.is_secure && !origin.is_secure => return Err("it would replace a secure one"),
            Some(old) => *old = new,
            None => site.push(new),
        }
        site.retain(|cookie| cookie.is_fresh(now));
        site.drain(..site.len().saturating_sub(MOST_PER_SITE));
        if cookies.len() > MOST_SITES {
            let oldest = cookies.values().map(|(last_store, _)| *last_store).min();
            cookies.retain(|_, (last_store, _)| Some(*last_store) != oldest);
        }
        Ok(())
    }

    fn matching(&self, origin: &Origin, uri: &Uri) -> Vec<(String, String)> {
        let (host, now, sites) = (host_of(origin), now(), lock(&self.0));
        let is_in_scope = |Stored { domain, path, is_for_subdomains, is_secure, .. }: &Stored| {
            let below = uri.path().strip_prefix(path.as_str());
            (host == domain || *is_for_subdomains && is_below(host, domain))
                && below.is_some_and(|below| below.is_empty() || below.starts_with('/') || path.ends_with('/'))
                && (origin.is_secure || !is_secure)
        };
        let site = sites.cookies.get(site_of(host)).into_iter().flat_map(|(_, site)| site);
        let mut found = Vec::from_iter(site.filter(|cookie| cookie.is_fresh(now) && is_in_scope(cookie)));
        found.sort_by_key(|cookie| Reverse(cookie.path.len()));
        found.into_iter().map(|cookie| (cookie.name.clone(), cookie.value.clone())).collect()
    }
}

fn now() -> OffsetDateTime {
    gopark_runtime::time::system_now().into()
}

impl Stored {
    fn parse(origin: &Origin, uri: &Uri, line: &str) -> Result<Stored, &'static str> {
        let cookie = Cookie::parse(line.trim()).map_err(|error| error.as_str())?;
        let (host, is_secure) = (host_of(origin), cookie.secure() == Some(true));
        let named = cookie.domain().filter(|domain| !domain.is_empty()).map(str::to_ascii_lowercase);
        let domain = named.as_deref().unwrap_or(host);
        let can_have_subdomains = !is_address(domain) && psl::domain_str(domain).is_some();
        let folder = uri.path().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
        let path = cookie.path().filter(|path| path.starts_with('/')).or(folder).unwrap_or("/");
        if cookie.name().len() + cookie.value().len() > cookies::LARGEST || path.len() > cookies::LARGEST {
            return Err("it has over 4,096 bytes");
        } else if HeaderValue::try_from(line.trim()).is_err() {
            return Err("it has a control character");
        } else if domain != host && !(can_have_subdomains && is_below(host, domain) && site_of(host) == site_of(domain))
        {
            return Err("its domain is another site's, or a public suffix");
        }
        let lifetime = cookie.max_age().map(|age| now().saturating_add(age));
        Ok(Stored {
            name: cookie.name().into(),
            value: cookie.value().into(),
            domain: domain.into(),
            is_for_subdomains: named.is_some() && can_have_subdomains,
            path: path.into(),
            is_secure,
            expiry: lifetime.or(cookie.expires_datetime()),
        })
    }

    fn is_fresh(&self, now: OffsetDateTime) -> bool {
        self.expiry.is_none_or(|expiry| now < expiry)
    }
}

fn host_of(origin: &Origin) -> &str {
    origin.host.trim_end_matches('.')
}

fn is_address(host: &str) -> bool {
    host.starts_with('[') || host.parse::<IpAddr>().is_ok()
}

fn site_of(host: &str) -> &str {
    psl::domain_str(host).filter(|_| !is_address(host)).unwrap_or(host)
}

fn is_below(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|before| before.ends_with('.'))
}

impl fmt::Debug for CookieJar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CookieJar").field("sites", &lock(&self.0).cookies.len()).finish_non_exhaustive()
    }
}
