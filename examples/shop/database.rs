//! `tokio-postgres` on gopark's sockets, with no Tokio runtime. Every wait parks, so none takes a thread.

use futures_lite::FutureExt;
use gopark::context::Context;
use gopark::net::Dialer;
use gopark::sync::{Mutex, Semaphore};
use gopark::{block_on, go};
use std::future::poll_fn;
use std::time::Duration;
use std::{env, io};
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row};

const CONNECTIONS: usize = 16;
/// For a connection and its answer together.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Database {
    config: Config,
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

struct Connection {
    client: Client,
    /// Dropping it closes the socket, whatever the server is doing.
    _life: gopark::context::Cancel,
}

impl Database {
    /// What `url` leaves out comes from PostgreSQL's environment variables.
    pub fn new(url: &str) -> io::Result<Database> {
        let mut config: Config = url.parse().map_err(explain)?;
        let variable = |name, default: &str| env::var(name).unwrap_or(default.into());
        if config.get_hosts().is_empty() {
            config.host(variable("PGHOST", "localhost"));
        }
        if config.get_ports().is_empty() {
            config
                .port(variable("PGPORT", "5432").trim().parse().map_err(|_| io::Error::other("PGPORT is not a port"))?);
        }
        let user = config.get_user().map_or(variable("PGUSER", "postgres"), Into::into);
        let password = config.get_password().map_or(variable("PGPASSWORD", "").into(), Vec::from);
        let name = config.get_dbname().map_or(variable("PGDATABASE", &user), Into::into);
        config.user(user).password(password).dbname(name);
        Ok(Database { config, turns: Semaphore::new(CONNECTIONS), idle: Mutex::default() })
    }

    /// Runs several statements that take no parameters.
    pub fn run(&self, context: &Context, script: &str) -> io::Result<()> {
        self.with_client(context, |context, client| wait(context, client.batch_execute(script)))
    }

    pub fn query(
        &self,
        context: &Context,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> io::Result<Vec<Row>> {
        self.with_client(context, |context, client| wait(context, client.query_typed(sql, parameters)))
    }

    fn with_client<T>(&self, context: &Context, job: impl FnOnce(&Context, &Client) -> io::Result<T>) -> io::Result<T> {
        let (context, _cancel) = context.with_timeout(QUERY_TIMEOUT);
        let _turn = self.turns.acquire_context(&context, 1)?;
        // Those that a restart of the database has closed are dropped here.
        let kept = std::iter::from_fn(|| self.idle.lock().pop()).find(|kept| !kept.client.is_closed());
        let connection = kept.map_or_else(|| self.connect(&context), Ok)?;
        // After a failure the query may still be running, so the connection is not kept.
        job(&context, &connection.client).inspect(|_| self.idle.lock().push(connection))
    }

    fn connect(&self, context: &Context) -> io::Result<Connection> {
        let (network, address) = match (&self.config.get_hosts()[0], self.config.get_ports()[0]) {
            (Host::Tcp(host), port) if host.contains(':') => ("tcp", format!("[{host}]:{port}")),
            (Host::Tcp(host), port) => ("tcp", format!("{host}:{port}")),
            (Host::Unix(folder), port) => ("unix", format!("{}/.s.PGSQL.{port}", folder.display())),
        };
        let socket = Dialer::new().dial_context(context, network, &address)?;
        let (client, driver) = wait(context, self.config.connect_raw(socket, NoTls))?;
        let (life, _life) = Context::background().with_cancel();
        go(move || wait(&life, driver));
        Ok(Connection { client, _life })
    }
}

/// Parks until `future` is ready, or `context` ends.
fn wait<T>(context: &Context, future: impl Future<Output = Result<T, tokio_postgres::Error>>) -> io::Result<T> {
    let mut watch = None;
    let ended = poll_fn(|task| {
        let waker = task.waker().clone();
        watch.get_or_insert_with(|| context.on_done(|| waker.wake()));
        context.err().map_or(std::task::Poll::Pending, |why| Err(why.into()).into())
    });
    block_on(async { future.await.map_err(explain) }.or(ended))
}

fn explain(error: tokio_postgres::Error) -> io::Error {
    let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
    io::Error::other(format!("{error}{cause}"))
}
