//! A shop over PostgreSQL. README.md, beside this file, says how to start and use it.

mod database;
mod routes;

use database::Database;
use gopark::context::Context;
use gopark::http::{Handler, Server, compress, handler_fn};
use gopark::signal::{self, Signal};
use gopark::{fs, go, net, time};
use routes::Shop;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Puts all that a request logs in its span, and ends with the status that was sent.
fn traced(next: impl Handler) -> impl Handler {
    handler_fn(move |response, request| {
        let span = tracing::info_span!("request", method = %request.method(), path = ?request.uri().path());
        let (start, at_end) = (time::now(), span.clone());
        response.on_end(move |sent, _| {
            let (status, bytes) = (sent.status().as_u16(), sent.bytes_written());
            tracing::info!(parent: &at_end, status, bytes, took = ?time::since(start));
        });
        span.in_scope(|| next.serve(response, request))
    })
}

fn serve() -> io::Result<()> {
    let (stopping, _cancel) = signal::notify_context(&Context::background(), &[Signal::Interrupt, Signal::Terminate])?;
    let mut arguments = env::args().skip(1);
    let address = arguments.next().unwrap_or("127.0.0.1:8080".into());
    let database = Database::new(&arguments.next().or(env::var("DATABASE_URL").ok()).unwrap_or_default())?;
    let pictures = arguments.next().map_or(env::temp_dir().join("gopark-shop"), Into::into);
    fs::create_dir_all(&pictures)?;
    let schema = database.run(&stopping, include_str!("schema.sql"));
    schema.map_err(|error| io::Error::other(format!("cannot set up the database: {error}")))?;

    let listener = net::listen("tcp", &address)?;
    println!("listening on {}", listener.local_addr()?);
    let server = Server::new(traced(compress(Shop { database, pictures }.routes())));
    let server = server.on_error(|error| tracing::error!(error = ?error.to_string()));
    let stoppable = server.clone();
    let shutdown = go(move || {
        stopping.done().recv();
        let (grace, _cancel) = Context::background().with_timeout(SHUTDOWN_GRACE);
        stoppable.shutdown(&grace)
    });
    server.serve(listener)?;
    shutdown.join().expect("a shutdown does not panic")
}

fn main() -> ExitCode {
    // gopark's standard error parks where std's would block a thread.
    tracing_subscriber::fmt().with_target(false).with_writer(fs::stderr).init();
    let Err(error) = gopark::run(serve) else { return ExitCode::SUCCESS };
    eprintln!("shop: {error}");
    ExitCode::FAILURE
}
