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
fn only_307_and_308_keep_the_method_and_the_body() {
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
            assert_eq!(seen_after(elsewhere), "GET \"\" x-other referer");
        }
    });
}
