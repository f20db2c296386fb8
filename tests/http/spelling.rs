//! However a client spells a request, every handler sees the same one.

use crate::fixtures::*;
use crate::support::on_procs;
use gopark::http::{Handler, Mux, RequestExt, Server, StatusCode, handler_fn, strip_prefix};
use std::io::Write;

#[test]
fn a_handler_sees_the_normal_form() {
    on_procs(2, || {
        let running =
            start(server(|response, request| write!(response, "{} {:?}", request.uri(), request.headers()["host"])));
        for (target, host, seen) in [
            ("/%61dmin?%61", "test", r#"/admin?%61 "test""#),
            ("/public/%2E%2e/admin/.", "TEST", r#"/admin/ "test""#),
            ("/a%2fb%3b;/é%zz", "test", r#"/a%2Fb%3B;/%C3%A9%25zz "test""#),
            ("http://user@Inner.TEST/%7e", "outer", r#"http://inner.test/~ "inner.test""#),
        ] {
            let reply = running.connect().send(format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n")).reply();
            assert_eq!(reply.text(), (200, seen));
        }
    });
}

fn files() -> Mux {
    let mut mux = Mux::new();
    for pattern in ["/admin", "/@admin", "/files/{name}", "/tree/{name...}"] {
        mux.handle_fn(pattern, |response, request| {
            write!(response, "{}", request.path_value("name").unwrap_or("secret"))
        });
    }
    mux
}

#[test]
fn no_spelling_gets_past_middleware() {
    on_procs(2, || {
        let mux = files();
        let running = start(server(move |response, request| match request.uri().path() {
            "/admin" | "/@admin" => response.error(StatusCode::FORBIDDEN, "no"),
            _ => mux.serve(response, request),
        }));
        for path in ["/%61dmin", "/x/../admin", "/x/%2e%2e/admin", "//admin", "/%40admin", "/%40%61dmin"] {
            let reply = running.get(path);
            assert_eq!(reply.header("location").map_or(reply.status, |next| running.get(next).status), 403, "{path}");
        }
    });
}

#[test]
fn a_value_cannot_lead_out_of_a_folder() {
    on_procs(2, || {
        let running = start(Server::new(files()));
        for value in ["..%2Fsecret", "a%2F..", "%2e%2e%5Csecret", "%2Fetc%2Fpasswd"] {
            assert_eq!(
                [format!("/files/{value}"), format!("/tree/{value}")].map(|path| running.get(&path).status),
                [400; 2]
            );
        }
        assert_eq!(running.get("/files/a..b%2F...").text(), (200, "a..b/..."));
    });
}

#[test]
fn a_redirect_keeps_the_prefix_and_the_escapes() {
    on_procs(2, || {
        let running = start(Server::new(strip_prefix("/v1", files())));
        for (path, location) in [("/v1/tree?q", "/v1/tree/?q"), ("/v1/files//a%3B%40", "/v1/files/a%3B%40")] {
            assert_eq!(running.get(path).header("location"), Some(location));
        }
    });
}

#[test]
fn credentials_stay_out_of_debug_output() {
    on_procs(2, || {
        let running = start(Server::new(handler_fn(|response, request| write!(response, "{request:?}"))));
        let reply = running.connect().send(post("authorization: Bearer hunter2\r\ncookie: id=hunter2")).reply();
        assert!(reply.text().1.contains("authorization") && !reply.text().1.contains("hunter2"));
    });
}

#[test]
fn the_clients_own_spelling_is_kept_for_signatures() {
    on_procs(2, || {
        let running = start(server(|response, request| write!(response, "{}", request.received_uri())));
        assert_eq!(running.get("/a/../%61?b").text(), (200, "/a/../%61?b"));
    });
}
