//! Patterns and middleware.

use gopark::http::{Handler, Mux, Request, RequestExt, ResponseWriter, handler_fn, strip_prefix};
use std::io::Write;
use std::panic;

/// Each handler answers with its pattern and its wildcards' values.
fn mux<'p>(patterns: impl IntoIterator<Item = &'p &'p str>) -> Mux {
    let mut mux = Mux::new();
    for pattern in patterns {
        mux.handle_fn(pattern, |response, request| {
            write!(response, "{}", request.pattern().unwrap())?;
            ["a", "b"]
                .iter()
                .filter_map(|name| request.path_value(name))
                .try_for_each(|value| write!(response, "|{value}"))
        });
    }
    mux
}

/// The body of a 200, or else the status with any `Location` or `Allow`.
fn ask(handler: &impl Handler, line: &str) -> String {
    let ((method, target), mut request) = (line.split_once(' ').unwrap(), Request::default());
    (*request.method_mut(), *request.uri_mut()) = (method.parse().unwrap(), target.parse().unwrap());
    let response = ResponseWriter::record(handler, &mut request).unwrap();
    match (response.status().as_u16(), response.headers().get("location").or(response.headers().get("allow"))) {
        (200, _) => String::from_utf8(response.into_body()).unwrap(),
        (status, Some(detail)) => format!("{status} {}", detail.to_str().unwrap()),
        (status, None) => status.to_string(),
    }
}

#[test]
fn the_most_specific_pattern_wins_in_any_order() {
    let patterns = [
        "/",
        "/{$}",
        "/{a}",
        "/items/new",
        "/items/{a}",
        "/items/{a}/parts/{b}",
        "/items/{a}/",
        "/files/{a...}",
        "/files/deep/",
        "DELETE /files/deep/",
        "get  /café",
        "Example.com/",
        "/x/{a}/y",
    ];
    for mux in [mux(&patterns), mux(patterns.iter().rev())] {
        for (request, expected) in [
            ("GET /", "/{$}"),
            ("GET /one", "/{a}|one"),
            ("GET /one/", "/"),
            ("GET /one/two", "/"),
            ("GET /items/", "/"),
            ("GET /items/new", "/items/new"),
            ("GET /items/%6Eew", "/items/new"),
            ("GET /items/newer", "/items/{a}|newer"),
            ("GET /items/a%2Fb%20%257", "/items/{a}|a/b %7"),
            ("GET /items/%FF", "400"),
            ("GET /items/new/parts/2", "/items/{a}/parts/{b}|new|2"),
            ("GET /items/1/parts/", "/items/{a}/|1"),
            ("GET /files/", "/files/{a...}|"),
            ("GET /files/x/y/", "/files/{a...}|x/y/"),
            ("GET /files/deep/x", "/files/deep/"),
            ("DELETE /files/deep/x", "DELETE /files/deep/"),
            ("HEAD /caf%c3%a9", "get  /café"),
            ("GET http://example.COM:80/items/new", "Example.com/"),
            ("GET http://[::1]/x/1/y", "/x/{a}/y|1"),
        ] {
            assert_eq!(ask(&mux, request), expected, "{request}");
        }
    }
}

#[test]
fn a_miss_is_redirected_or_refused() {
    let mux = mux(&["GET /tree/", "POST /tree/{a}", "PUT /only"]);
    for (request, expected) in [
        ("GET /tree?x=1", "307 /tree/?x=1"),
        ("GET /tree/a/.././/b/", "307 /tree/b/"),
        ("GET /tree/%2e%2e/only", "307 /only"),
        ("GET /./\\example.com", "307 /%5Cexample.com"),
        ("GET /..", "307 /"),
        ("DELETE /tree/a", "405 GET, HEAD, POST"),
        ("GET /only", "405 PUT"),
        ("PUT /only/", "404"),
        ("OPTIONS *", "400"),
    ] {
        assert_eq!(ask(&mux, request), expected, "{request}");
    }
}

#[test]
fn a_bad_pattern_panics_and_says_why() {
    let crowded: String = (0..26).map(|n| format!("/{{w{n}}}")).collect();
    for (pattern, reason) in [
        ("", "no path"),
        ("G@T /", "not a method"),
        ("{host}/", "not a host"),
        ("/a//b", "never match"),
        ("/a{b}", "whole segment"),
        ("/{a...}/b", "must come last"),
        ("/{$}/b", "must come last"),
        ("/{}", "letters"),
        ("/{a}/{a}", "two wildcards"),
        (&crowded, "more than 25"),
        ("/items/{b}", "same requests as \"/items/{a}\""),
    ] {
        let payload = panic::catch_unwind(|| drop(mux(&["/items/{a}", pattern]))).unwrap_err();
        let message = payload.downcast_ref::<String>().unwrap();
        assert!(message.contains(reason), "{message}");
    }
    assert_eq!(ask(&mux(&[crowded.rsplit_once('/').unwrap().0]), "GET /"), "404");
}

#[test]
fn middleware_strips_whole_segments_and_passes_values() {
    let inner =
        handler_fn(|response, request| write!(response, "{} {:?}", request.uri(), request.context().value::<u8>()));
    let api = strip_prefix("/api/", inner);
    let outer = handler_fn(move |response, request| {
        request.set_context(request.context().with_value(7u8));
        api.serve(response, request)
    });
    let answers = ["GET /api/items?x", "GET /api", "GET /apiary"].map(|request| ask(&outer, request));
    assert_eq!(answers, ["/items?x Some(7)", "/ Some(7)", "404"]);
}

#[test]
fn a_connect_is_matched_with_its_port_and_its_dots() {
    let mux = mux(&["/dir/", "/search", "a.test/", "a.test:81/own/", "CONNECT /x//y", "GET /{$}"]);
    for (line, answer) in [
        ("GET http://a.test:81/own/", "a.test/"),
        ("CONNECT http://a.test:81/own/", "a.test:81/own/"),
        ("CONNECT http://a.test:81/own", "307 /own/"),
        ("CONNECT http://a.test:82/b", "404"),
        ("CONNECT http://a.test/b", "a.test/"),
        ("CONNECT /../search", "404"),
        ("CONNECT /dir/..", "/dir/"),
        ("CONNECT /dir", "307 /dir/"),
        ("CONNECT /x//y", "CONNECT /x//y"),
        ("CONNECT b.test:443", "405 GET, HEAD"),
    ] {
        assert_eq!(ask(&mux, line), answer, "{line}");
    }
}
