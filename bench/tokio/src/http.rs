//! The HTTP servers, on hyper.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bench_common::{CERTIFICATE, Item, KEY, ROUTES};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::server;

type Response = hyper::Response<Full<Bytes>>;

fn answer(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert("content-type", HeaderValue::from_static(kind));
    response
}

async fn hello(_: Request<Incoming>) -> Result<Response, Infallible> {
    Ok(answer(StatusCode::OK, "text/plain", "Hello, World!"))
}

fn item(router: &matchit::Router<()>, request: &Request<Incoming>) -> Response {
    match router.at(request.uri().path()) {
        Ok(found) if request.method() == Method::GET => {
            answer(StatusCode::OK, "application/json", Item::json(found.params.get("id").unwrap_or_default()))
        }
        _ => answer(StatusCode::NOT_FOUND, "text/plain", "not found"),
    }
}

fn require_key(request: &Request<Incoming>, next: impl FnOnce(&Request<Incoming>) -> Response) -> Response {
    if request.headers().get("x-key").is_none_or(|key| key != "open") {
        return answer(StatusCode::UNAUTHORIZED, "text/plain", "no key");
    }
    let mut response = next(request);
    response.headers_mut().insert("cache-control", HeaderValue::from_static("no-store"));
    response
}

pub fn start(workload: String) -> SocketAddr {
    match &*workload {
        "serve-h2" => server(|conn| async {
            let _ =
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(conn), service_fn(hello)).await;
        }),
        "serve-json" => {
            let mut router = matchit::Router::new();
            ROUTES.iter().for_each(|route| router.insert(*route, ()).unwrap());
            let router = &*Box::leak(Box::new(router));
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(require_key(&request, |request| item(router, request))))
            });
            server(move |conn| async move {
                drop(http1::Builder::new().serve_connection(TokioIo::new(conn), service).await)
            })
        }
        "serve-tls" => {
            let chain = CertificateDer::pem_slice_iter(CERTIFICATE).map(Result::unwrap).collect();
            let key = PrivateKeyDer::from_pem_slice(KEY).unwrap();
            let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions();
            let config = builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
            let acceptor = TlsAcceptor::from(Arc::new(config));
            server(move |conn| {
                let handshake = acceptor.accept(conn);
                async {
                    if let Ok(conn) = handshake.await {
                        let _ = http1::Builder::new().serve_connection(TokioIo::new(conn), service_fn(hello)).await;
                    }
                }
            })
        }
        _ => server(|conn| async {
            drop(http1::Builder::new().serve_connection(TokioIo::new(conn), service_fn(hello)).await)
        }),
    }
}
