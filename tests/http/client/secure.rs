use super::{counting, listen, serve, serve_on, text};
use crate::certs;
use crate::support::{on_all_procs, on_procs};
use gopark::http::{Client, Version};
use gopark::net::tls::{self, ClientConfig, TlsListener, rustls};
use std::io;

/// Echoes, or redirects to the URL in the query.
fn serve_tls(protocols: &[&str]) -> String {
    let (listener, url) = listen();
    serve_on(
        TlsListener::new(listener, &certs::server_config().with_alpn(protocols)),
        |response, request| match request.uri().query() {
            Some(location) => response.redirect(gopark::http::StatusCode::FOUND, location),
            None => io::copy(request.body_mut(), response).map(drop),
        },
    );
    url.replace("http", "https")
}

#[test]
fn alpn_chooses_the_version() {
    on_all_procs(|| {
        let sent = "0123456789".repeat(50_000);
        for (protocols, version) in
            [(&["h2", "http/1.1"][..], Version::HTTP_2), (&["http/1.1"], Version::HTTP_11), (&[], Version::HTTP_11)]
        {
            let (url, (client, dials)) = (serve_tls(protocols), counting(Client::new().tls(&certs::client_config())));
            assert_eq!(text(client.get(&url)), "");
            let response = client.post(&url, "x/y", sent.as_str()).unwrap();
            assert_eq!(response.version(), version);
            assert!(text(Ok(response)) == sent);
            assert_eq!(dials(), 1);
        }
    });
}

#[test]
fn other_roots_never_use_a_connection_that_was_trusted_before() {
    on_procs(2, || {
        let (url, client) = (serve_tls(&["h2"]), Client::new().tls(&certs::client_config()));
        assert_eq!(text(client.get(&url)), "");
        let error = client.clone().tls(&ClientConfig::new(&certs::roots("stranger"))).get(&url).unwrap_err();
        assert_eq!(tls::rustls_error(&error), Some(&rustls::CertificateError::UnknownIssuer.into()), "{error}");
    });
}

#[test]
fn a_secure_url_is_not_told_to_a_plain_server() {
    on_procs(2, || {
        let plain = serve(|response, request| {
            io::Write::write_fmt(response, format_args!("{:?}", request.headers().get("referer")))
        });
        let client = Client::new().tls(&certs::client_config());
        assert_eq!(text(client.get(&format!("{}/?{plain}", serve_tls(&[])))), "None");
    });
}
