//! `Host`: starting goroutines on one, and crashing it.

use super::addresses::ip_of;
use super::world::{Shared, World};
use gopark_runtime::sim::hosts::Boot;
use gopark_runtime::{JoinHandle, yield_now};
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fmt, io};

type Program = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

/// A machine of a [`Network`](super::Network). Clones are handles to it, and dropping them changes nothing.
///
/// A goroutine is on the host of whoever started it, or set its timer. When the host goes down its goroutines are
/// abandoned: they never run again, no destructor runs, joining one gives an error, and locks that they hold stay
/// held. Its timers and its contexts' callbacks are called off. Starting or stopping anything on it from outside its own
/// simulation panics.
///
/// ```
/// use gopark::net::{self, sim::Network};
/// use std::io::{ErrorKind, Read};
///
/// gopark::sim::run(1, || {
///     let server = Network::new().start_host("server", || {
///         net::listen("tcp", ":80")?.incoming().collect::<Result<Vec<_>, _>>().map(drop)
///     });
///     let mut conn = net::dial("tcp", "server:80").unwrap();
///     server.crash();
///     server.restart();
///     assert_eq!(conn.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
///     assert!(net::dial("tcp", "server:80").is_ok());
/// });
/// ```
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    number: usize,
    name: String,
    program: OnceLock<Program>,
    /// `None` while it is down.
    boot: Mutex<Option<Boot>>,
}

impl Host {
    #[track_caller]
    pub(super) fn new(shared: Arc<Shared>, number: usize, name: &str) -> Host {
        let boot = Mutex::new(Some(Boot::new(number, name)));
        Host(Arc::new(Inner { shared, number, name: name.into(), program: OnceLock::new(), boot }))
    }

    #[track_caller]
    pub(super) fn install(&self, program: Program) {
        self.0.program.get_or_init(|| program);
        self.start_program();
    }

    pub(super) fn number(&self) -> usize {
        self.0.number
    }

    fn boot(&self) -> MutexGuard<'_, Option<Boot>> {
        self.0.boot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The name that resolves to it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its address, which a restart does not change.
    pub fn ip(&self) -> IpAddr {
        ip_of(self.0.number)
    }

    /// False from a crash or a kill until the next restart.
    pub fn is_up(&self) -> bool {
        self.boot().is_some()
    }

    /// Starts a goroutine on this host. Never parks. If the host goes down first, `join` gives an error.
    ///
    /// # Panics
    /// If the host is down.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.0.shared.expect_caller();
        let Some(boot) = self.boot().clone() else { panic!("the host {:?} is down", self.name()) };
        boot.go(f)
    }

    /// Runs `f` as a goroutine on this host, and parks until it has ended.
    ///
    /// # Panics
    /// If `f` does, with its payload, or if the host is down or goes down.
    #[track_caller]
    pub fn run<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> T {
        let Some(result) = self.go(|| catch_unwind(AssertUnwindSafe(f))).join().ok() else {
            panic!("the host {:?} has gone down", self.name())
        };
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// Cuts its power. Peers are told nothing, and TCP data on its way from it is lost. Their connections time out, or
    /// are reset after a restart. Parks.
    #[track_caller]
    pub fn crash(&self) {
        self.stop("crashes", World::cut_power);
        yield_now();
    }

    /// Ends its program, as `kill -9` does. Its kernel closes the sockets, and refuses new connections. Parks.
    #[track_caller]
    pub fn kill(&self) {
        self.stop("is killed", close_sockets);
        yield_now();
    }

    /// Brings it up, and runs its program afresh. If it is up, it is first killed. Parks.
    #[track_caller]
    pub fn restart(&self) {
        self.stop("restarts", |world, host| {
            close_sockets(world, host);
            world.hosts[host].has_power = true;
            world.plan_retransmissions();
        });
        *self.boot() = Some(Boot::new(self.0.number, self.name()));
        self.start_program();
        yield_now();
    }

    /// The caller must yield, since it may be one of those that are abandoned.
    #[track_caller]
    fn stop(&self, how: &str, in_kernel: impl FnOnce(&mut World, usize)) {
        self.0.shared.expect_caller();
        self.boot().take().inspect(Boot::end);
        self.0.shared.with(|world| {
            world.log.note(format_args!("{} {how}", self.name()), &[]);
            in_kernel(world, self.0.number);
        });
    }

    #[track_caller]
    fn start_program(&self) {
        if let Some(program) = self.0.program.get().cloned() {
            let name = self.0.name.clone();
            self.go(move || program().unwrap_or_else(|error| panic!("the program of {name:?} has failed: {error}")));
        }
    }
}

fn close_sockets(world: &mut World, host: usize) {
    world.sockets_of(host).into_iter().for_each(|id| world.close(id));
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("name", &self.name())
            .field("ip", &self.ip())
            .field("is_up", &self.is_up())
            .finish()
    }
}
