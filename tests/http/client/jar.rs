//! `CookieJar`.

use super::text;
use crate::support::on_procs;
use gopark::http::{CookieJar, RequestExt, StatusCode, handler_fn, test};
use std::io::Write;

#[test]
fn a_cookie_follows_a_redirect_and_stays_with_its_host() {
    on_procs(2, || {
        let server = test::Server::in_memory(handler_fn(|response, request| match request.uri().query() {
            Some(location) => {
                response.set_cookie(("a", "1")).and_then(|()| response.redirect(StatusCode::FOUND, location))
            }
            None => write!(response, "{:?}", request.cookie("a")),
        }))
        .unwrap();
        assert_eq!(text(server.client().get("http://a.test/?/")), "None");
        let client = server.client().cookie_jar(&CookieJar::new());
        assert_eq!(text(client.get("http://a.test/?/")), "Some(\"1\")");
        assert_eq!(text(client.get("http://a.test/?http://b.test/")), "None");
    });
}

#[test]
fn a_cookie_goes_only_where_it_is_meant_to() {
    for (from, cookie, sent_to, kept_from) in [
        ("http://a.test/", "a=1", "https://A.test:81/b", "http://www.a.test/"),
        ("http://www.a.test/", "a=1; DOMAIN=.A.test", "http://x.a.test/", "http://xa.test/"),
        ("http://a.test/b/c", "a=1", "http://a.test/b", "http://a.test/bc"),
        ("https://a.test/", "a=1; secure", "https://a.test/", "http://a.test/"),
        ("http://github.io/", "a=1; Domain=github.io", "http://github.io/", "http://a.github.io/"),
        ("http://192.0.2.1/", "a=1; Domain=192.0.2.1", "http://192.0.2.1/", "http://10.0.2.1/"),
    ] {
        let jar = CookieJar::new();
        jar.add(from, cookie).unwrap();
        assert_eq!([sent_to, kept_from].map(|url| jar.cookies(url).unwrap().len()), [1, 0], "{cookie}");
    }
    let jar = CookieJar::new();
    for (from, domain) in [("a.co.uk", "co.uk"), ("a.test", "test"), ("a.test", "b.test"), ("192.0.2.1", "2.1")] {
        assert!(jar.add(&format!("http://{from}/"), &format!("a=1; Domain={domain}")).is_err(), "{domain}");
    }
}

#[test]
fn cookies_expire_and_the_oldest_make_room() {
    let (jar, url) = (CookieJar::new(), "http://a.test/");
    for ending in ["Max-Age=0", "Expires=Thu, 01 Jan 1970 00:00:00 GMT"] {
        jar.add(url, "a=1; Max-Age=99999999999999999999")
            .and_then(|()| jar.add(url, &format!("a=; {ending}")))
            .unwrap();
        assert_eq!(jar.cookies(url).unwrap(), []);
    }
    (0..200).for_each(|n| jar.add(url, &format!("c{n}=1")).unwrap());
    let kept = jar.cookies(url).unwrap();
    assert_eq!((kept.len(), &*kept[0].0), (180, "c20"));
}
