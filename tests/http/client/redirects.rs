use super::{assert_fails, clients, counting, serve, text};
use crate::support::on_procs;
use gopark::http::{Client, Method, RequestBody, StatusCode, Uri};
use std::io::{self, ErrorKind, Write};

/// `/STATUS?LOCATION` redirects. Any other path describes the request.
fn redirector() -> String {
    serve(|response, request| {
        let body = io::read_to_string(request.body_mut())?;
        if let Ok(status) = request.uri().path()[1..].parse::<StatusCode>() {
            response.set_status(status);
            response
                .headers_mut()
                .extend(request.uri().query().map(|to| (gopark::http::header::LOCATION, to.parse().unwrap())));
            return response.write_all(b"moved");
        }
        write!(response, "{} {body:?}", request.method())?;
        let mut names = ["content-type", "authorization", "cookie", "x-other", "referer"].into_iter();
        names.try_for_each(
            |name| if request.headers().contains_key(name) { write!(response, " {name}") } else { Ok(()) },
        )
    })
}

#[test]
fn only_307_and_308_keep_a_post_as_it_is() {
    on_procs(2, || {
        let url = redirector();
        for client in clients() {
            let (as_get, as_post) = ("GET \"\" referer", "POST \"data\" content-type referer");
            for (status, seen) in [(301, as_get), (302, as_get), (303, as_get), (307, as_post), (308, as_post)] {
                let response = client.post(&format!("{url}/{status}?end"), "x/y", "data").unwrap();
                assert_eq!(response.extensions().get::<Uri>().unwrap(), format!("{url}/end").as_str());
                assert_eq!(text(Ok(response)), seen);
            }
        }
    });
}

#[test]
fn what_cannot_be_followed_is_returned_or_refused() {
    on_procs(2, || {
        let (url, client) = (redirector(), Client::new());
        assert_eq!(client.get(&format!("{url}/302")).unwrap().status(), 302);
        assert_eq!(client.get(&format!("{url}/300?end")).unwrap().status(), 300);
        let stream = RequestBody::from_reader(&b"once"[..]);
        assert_eq!(client.post(&format!("{url}/307?end"), "x/y", stream).unwrap().status(), 307);
        assert_fails(client.get(&format!("{url}/302?ftp://localhost/")), ErrorKind::InvalidData, "not http or https");
        assert_eq!(text(client.max_redirects(0).get(&format!("{url}/302?end"))), "moved");
    });
}

#[test]
fn a_chain_is_followed_up_to_the_limit_on_one_connection() {
    on_procs(2, || {
        let (url, (client, dials)) = (redirector(), counting(Client::new()));
        let chain = |length| client.get(&format!("{url}{}/end", "/302?".repeat(length)));
        assert_eq!((text(chain(10)).as_str(), dials()), ("GET \"\" referer", 1));
        assert_fails(chain(11), ErrorKind::Other, "stopped after 10 redirects");
    });
}

#[test]
fn credentials_are_not_sent_to_another_origin_nor_back_from_it() {
    on_procs(2, || {
        let (url, other) = (redirector(), redirector());
        let seen_after = |location: String| {
            let mut request = Client::request(Method::GET, &format!("{url}/302?{location}"), ()).unwrap();
            for name in ["authorization", "cookie", "x-other"] {
                request.headers_mut().insert(name, "secret".parse().unwrap());
            }
            text(Client::new().send(request))
        };
        assert_eq!(seen_after(url.clone()), "GET \"\" authorization cookie x-other referer");
        for elsewhere in [other.clone(), url.replace("127.0.0.1", "localhost"), format!("{other}/302?{url}")] {
            assert_eq!(seen_after(elsewhere), "GET \"\" referer");
        }
    });
}

#[test]
fn only_a_303_turns_other_methods_into_a_get() {
    on_procs(2, || {
        let (url, client) = (redirector(), Client::new());
        let send = |method: &Method, status, body| {
            client.send(Client::request(method.clone(), &format!("{url}/{status}?end"), body).unwrap())
        };
        for method in [Method::PUT, Method::DELETE, Method::PATCH] {
            for status in [301, 302, 307, 308] {
                assert_eq!(text(send(&method, status, RequestBody::from("x"))), format!("{method} \"x\" referer"));
                assert_eq!(send(&method, status, RequestBody::from_reader(&b"x"[..])).unwrap().status(), status);
            }
            assert_eq!(text(send(&method, 303, RequestBody::from("x"))), "GET \"\" referer");
        }
    });
}

#[test]
fn another_origin_learns_only_the_origin_and_what_is_harmless() {
    on_procs(2, || {
        let other = serve(|response, request| write!(response, "{:?}", request.headers()));
        let url = redirector();
        for own_referer in [None, Some("http://a.test/?token=secret")] {
            let mut request = Client::request(Method::GET, &format!("{url}/302?{other}/#secret"), ()).unwrap();
            let headers = [("x-api-key", "secret"), ("range", "bytes=1-")].into_iter();
            for (name, value) in headers.chain(own_referer.map(|referer| ("referer", referer))) {
                request.headers_mut().insert(name, value.parse().unwrap());
            }
            let seen = text(Client::new().send(request));
            assert!(seen.contains("bytes=1-") && seen.contains(&format!("\"referer\": \"{url}/\"")), "{seen}");
            assert!(!seen.contains("secret"), "{seen}");
        }
    });
}

#[test]
fn a_password_is_in_no_error_and_no_debug_output() {
    on_procs(2, || {
        let request = Client::request(Method::GET, "http://me:hunter2@localhost/", ()).unwrap();
        assert!(!format!("{request:?}").contains("hunter2"));
        let url = serve(|response, _| response.redirect(StatusCode::FOUND, "ftp://me:hunter2@localhost/"));
        assert!(!format!("{:?}", Client::new().get(&url).unwrap_err()).contains("hunter2"));
    });
}
