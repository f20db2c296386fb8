//! What the virtual network of `gopark-net` needs of a simulation. None of this parks, unless it says so.

use crate::clock::Moment;
use crate::goroutine::join;
use crate::sched::{self, Options, Sched};
use crate::timer::Alarm;
use crate::trace::Event;
use crate::{Handle, JoinHandle, boot};
use std::any::Any;
use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

/// One life of a host, from its start to its crash.
#[derive(Clone, Debug)]
pub struct Boot(Arc<boot::Boot>);

impl Boot {
    /// Begins a life of the host that has this number.
    #[track_caller]
    pub fn new(host: usize, name: &str) -> Boot {
        Boot(with_simulation(|_, boots| boots.begin(host, Some(name.into()))).expect(NO_SIMULATION))
    }

    /// Starts a goroutine that belongs to it.
    #[track_caller]
    pub fn go<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let options = Options::of_boot(Some(self.0.clone()));
        join::spawn_static(Handle::expect_current().sched(), Location::caller(), options, f)
    }

    /// Abandons its goroutines, at the caller's next switch. The caller must be in its simulation.
    #[track_caller]
    pub fn end(&self) {
        with_simulation(|_, boots| boots.end(&self.0)).expect(NO_SIMULATION);
    }
}

const NO_SIMULATION: &str = "a virtual network needs a simulation: call this inside `sim::run`";

#[inline]
fn with_simulation<T>(f: impl FnOnce(&Sched, &boot::Boots) -> T) -> Option<T> {
    sched::with_current_sched(|sched| sched.and_then(|sched| Some(f(sched, sched.director.as_ref()?.boots()))))
}

/// Gives the caller's simulation its network.
#[track_caller]
pub fn install_network(network: Arc<dyn Any + Send + Sync>) {
    let is_first = with_simulation(|_, boots| boots.network.set(network).is_ok()).expect(NO_SIMULATION);
    assert!(is_first, "this simulation has a network already");
}

/// The network of the caller's simulation, and the number of the caller's host.
#[inline]
pub fn network() -> Option<(Arc<dyn Any + Send + Sync>, usize)> {
    let network = with_simulation(|_, boots| boots.network.get().cloned())??;
    Some((network, sched::current_boot().map_or(0, |boot| boot.host)))
}

/// A number for the present life of the caller's host, which no other in the process has. `None` unless the caller is
/// on a virtual network.
#[inline]
pub fn life() -> Option<u64> {
    with_simulation(|_, boots| boots.network.get().and_then(|_| Some(sched::current_boot()?.id)))?
}

/// Starts a goroutine at `when` that no crash stops. Outside a simulation it does nothing.
#[track_caller]
pub fn go_at(when: Instant, action: impl FnOnce() + Send + 'static) {
    let alarm = Alarm::new(Moment::from(when), Location::caller(), None, None, Box::new(action));
    with_simulation(|sched, _| sched.set_alarm(&alarm));
}

/// Puts a line in the simulation's trace, if it has one.
pub fn trace(text: impl FnOnce() -> String) {
    with_simulation(|sched, _| sched.record(|| Event::Network { text: text().into() }));
}
