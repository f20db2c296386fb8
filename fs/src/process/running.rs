//! A child's process id, and the rule that keeps signals from reaching a stranger.
//!
//! The id is the child's until it is reaped. So signals are sent, and the child is reaped, under one lock, and only its
//! waiter or the last handle reaps it. A group has its leader's id and may outlive it, so a leader that has ended stays
//! unreaped while anyone else could signal the group.

use super::ExitStatus;
use crate::signal::Signal;
use crate::sys;
use gopark_runtime::context::Context;
use gopark_runtime::fd::{Direction, PollFd, explain, may_block};
use gopark_runtime::{blocking, time};
use rustix::process::Pid;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How often a child that cannot be polled is looked at.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Process {
    pub(super) id: Pid,
    pub(super) leads_group: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: Option<ExitStatus>,
    is_reaped: bool,
    /// Its context ended while it was running.
    was_cancelled: bool,
    /// Its context has signalled its group, which may have outlived it.
    was_group_cancelled: bool,
}

impl Process {
    pub(super) fn new(id: Pid, leads_group: bool) -> Arc<Process> {
        Arc::new(Process { id, leads_group, state: Mutex::default() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, brought up to date. It fails if other code has reaped the child before its end was seen.
    fn look(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.lock();
        if state.status.is_none() {
            state.status = sys::peek_status(self.id, false).map_err(|error| self.explain("wait for", error))?;
        } else if !state.is_reaped {
            // A loop that waits for any child, as PID 1 has, takes a zombie that was being kept.
            state.is_reaped = !matches!(sys::peek_status(self.id, false), Ok(Some(_)));
        }
        Ok(state)
    }

    fn explain(&self, operation: &str, error: io::Error) -> io::Error {
        explain(format!("{operation} process {}", self.id.as_raw_nonzero()), error)
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        let state = self.look()?;
        if state.status.is_some() {
            return Ok(());
        }
        sys::send_signal(self.id.as_raw_nonzero().get(), signal.number()).map_err(|error| self.explain("signal", error))
    }

    fn signal_group(&self, signal: Signal) -> io::Result<()> {
        let refuse = |reason| Err(io::Error::new(ErrorKind::InvalidInput, reason));
        let state = self.look()?;
        let result = match *state {
            _ if !self.leads_group => refuse("it was not started with `process_group(0)`"),
            State { is_reaped: true, .. } => refuse("it was reaped before the `Signaller` was made, or by other code"),
            State { status, .. } => sys::signal_group(self.id, signal.number(), status.is_some()),
        };
        result.map_err(|error| self.explain("signal the group of", error))
    }

    /// Signals the child for its context, and its whole group if it leads one.
    pub(super) fn cancel(&self, signal: Signal) {
        if let Ok(mut state) = self.look() {
            state.was_cancelled |= state.status.is_none();
            state.was_group_cancelled |= self.leads_group;
        }
        // Nobody could be told of a failure. The wait then lasts as long as the child.
        if self.leads_group {
            let _ = self.signal_group(signal);
        }
        // A leader may have left its group.
        if !self.leads_group || signal == Signal::Kill {
            let _ = self.signal(signal);
        }
    }

    pub(super) fn was_cancelled(&self) -> bool {
        self.lock().was_cancelled
    }

    pub(super) fn was_group_cancelled(&self) -> bool {
        self.lock().was_group_cancelled
    }

    /// This and the waits are for one caller at a time.
    pub(super) fn try_wait(self: &Arc<Self>) -> io::Result<Option<ExitStatus>> {
        let mut state = self.look()?;
        if !self.leads_group || Arc::strong_count(self) == 1 {
            self.reap_if_ended(&mut state);
        }
        Ok(state.status)
    }

    fn reap_if_ended(&self, state: &mut State) {
        if state.status.is_some() && !state.is_reaped {
            sys::reap(self.id);
            state.is_reaped = true;
        }
    }

    /// Parks until the child ends. It holds a thread if there is no descriptor to poll.
    pub(super) fn wait(self: &Arc<Self>) -> io::Result<ExitStatus> {
        if let Some(status) = self.try_wait()? {
            return Ok(status);
        }
        self.wait_on_poller(&Context::background()).or_else(|_| {
            let _ = blocking(|| sys::peek_status(self.id, true));
            self.wait_context(&Context::background())
        })
    }

    /// Parks until `context` or the child ends, and never holds a thread.
    pub(super) fn wait_context(self: &Arc<Self>, context: &Context) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            context.check()?;
            match self.wait_on_poller(context) {
                Ok(status) => return Ok(status),
                // Either the context has ended, and this returns at once, or there is no descriptor to poll.
                Err(_) => _ = context.done().recv_timeout(LOOK_INTERVAL),
            }
        }
    }

    /// Parks until `context` or the child ends. The child must not have been reaped.
    fn wait_on_poller(self: &Arc<Self>, context: &Context) -> io::Result<ExitStatus> {
        let polled = PollFd::new(sys::open_process(self.id)?);
        let interrupted = polled.clone();
        let _interrupter = context.on_done(move || drop(interrupted.set_deadline(Direction::Read, Some(time::now()))));
        polled.retry(Direction::Read, |polled| {
            if sys::is_exiting(polled.as_fd())? {
                may_block(|| sys::peek_status(self.id, true))?;
            }
            self.try_wait()?.ok_or(ErrorKind::WouldBlock.into())
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let has_status = self.lock().status.is_some();
        if has_status && let Ok(mut state) = self.look() {
            self.reap_if_ended(&mut state);
        }
    }
}

/// Signals a child from any goroutine, while another waits for it. It comes from
/// [`Child::signaller`](super::Child::signaller).
///
/// It never reaches another process that has since been given the child's id. For that, a child that leads a group
/// stays a zombie while it has a `Signaller`, or its grace period runs. Code that waits for any child defeats this.
///
/// ```
/// use gopark::{process::Command, signal::Signal};
///
/// gopark::run(|| {
///     let mut child = Command::new("sh").args(["-c", "sleep 60 & sleep 60"]).process_group(0).spawn()?;
///     let signaller = child.signaller();
///     gopark::go(move || signaller.signal_group(Signal::Kill));
///     assert!(!child.wait()?.success());
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "Process")]
pub struct Signaller(pub(super) Arc<Process>);

impl Signaller {
    /// Sends the child `signal`, unless it has ended.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        self.0.signal(signal)
    }

    /// Sends `signal` to all that are left of the child's process group, even after the child has ended.
    ///
    /// It gives `InvalidInput` unless the child was started as a group's leader, as by `process_group(0)`, and this
    /// handle was made before the child was waited for.
    #[doc(alias = "killpg")]
    pub fn signal_group(&self, signal: Signal) -> io::Result<()> {
        self.0.signal_group(signal)
    }
}
