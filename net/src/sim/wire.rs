//! Packets on their way: delays, partitions, and hosts that have lost power.
//!
//! A datagram that cannot get through is lost. A TCP segment waits, with all that is behind it, as if it were being
//! sent again and again. That goes on until the way is clear, or its sender gives up.

use super::tcp::Segment;
use super::world::{Chore, Id, World};
use gopark_runtime::time;
use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Our sockets' keep-alive: the first probe, and then nine more at that interval.
const FIRST_PROBE: Duration = Duration::from_secs(15);
const GIVE_UP: Duration = Duration::from_secs(9 * 15);
/// Linux's shortest time-out for sending again.
const RETRANSMISSION: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(super) struct Route {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) source: SocketAddr,
    pub(super) destination: SocketAddr,
}

impl Route {
    pub(super) fn reversed(self) -> Route {
        Route { from: self.to, to: self.from, source: self.destination, destination: self.source }
    }

    pub(super) fn is_local(self) -> bool {
        self.from == self.to
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} > {}", self.source, self.destination)
    }
}

/// One direction of a connection. Each segment has the earliest moment at which it may arrive.
pub(super) struct Flow {
    route: Route,
    segments: VecDeque<(Instant, Segment)>,
    stuck_since: Option<Instant>,
}

impl World {
    pub(super) fn is_clear(&self, route: Route) -> bool {
        self.hosts[route.to].has_power && !self.cuts.contains(&(route.from, route.to))
    }

    /// When a packet that sets out now would arrive.
    pub(super) fn arrival(&mut self, route: Route) -> Instant {
        let (shortest, longest) = self.faults.delay.clone().into_inner();
        let delay = shortest + (longest - shortest).mul_f64(self.random.f64());
        time::now() + if route.is_local() { Duration::ZERO } else { delay }
    }

    pub(super) fn transmit(&mut self, sender: Id, route: Route, segment: Segment) {
        let arrival = self.arrival(route);
        let flow = self.flows.entry(sender).or_insert(Flow { route, segments: VecDeque::new(), stuck_since: None });
        flow.segments.push_back((arrival, segment));
        self.plan(arrival, Chore::Advance(sender));
    }

    pub(super) fn is_sending_syn(&self, sender: Id) -> bool {
        self.flows.get(&sender).is_some_and(|flow| matches!(flow.segments.front(), Some((_, Segment::Syn))))
    }

    /// Loses the end of what `sender` has sent, which may not have left its host yet.
    pub(super) fn lose_unsent(&mut self, sender: Id) {
        let share = self.random.f64();
        if let Some(Flow { segments, .. }) = self.flows.get_mut(&sender) {
            segments.truncate(((segments.len() + 1) as f64 * share) as usize);
        }
    }

    pub(super) fn advance(&mut self, sender: Id) {
        let now = time::now();
        while let Some(route) = self.flows.get(&sender).map(|flow| flow.route) {
            let is_clear = self.is_clear(route);
            let flow = self.flows.get_mut(&sender).expect("it was just there");
            match flow.segments.front() {
                None => drop(self.flows.remove(&sender)),
                Some((arrival, _)) if *arrival > now => return,
                Some(_) if is_clear => {
                    let (_, segment) = flow.segments.pop_front().expect("it has a front");
                    flow.stuck_since = None;
                    self.receive_segment(sender ^ 1, route, segment);
                }
                Some(_) if flow.stuck_since.is_some() => return,
                Some(_) => {
                    flow.stuck_since = Some(now);
                    self.log.note(format_args!("tcp {route} cannot get through"), &[]);
                    return self.plan(now + GIVE_UP, Chore::GiveUp(sender, now));
                }
            }
        }
    }

    pub(super) fn give_up(&mut self, sender: Id, since: Instant) {
        self.advance(sender);
        if let Some(flow) = self.flows.get(&sender).filter(|flow| flow.stuck_since == Some(since)) {
            self.log.note(format_args!("tcp {} times out", flow.route), &[]);
            self.break_stream(sender, libc::ETIMEDOUT);
            self.flows.remove(&sender);
        }
    }

    /// Call when a way has been blocked. Idle connections find out by their keep-alive, which is sent at no other time.
    pub(super) fn plan_probes(&mut self) {
        let blocked = self.streams.iter().filter(|(_, stream)| !self.is_clear(stream.route));
        for id in Vec::from_iter(blocked.map(|(&id, _)| id)) {
            self.plan(time::now() + FIRST_PROBE, Chore::KeepAlive(id));
        }
    }

    /// Call when a way has been cleared.
    pub(super) fn plan_retransmissions(&mut self) {
        for sender in Vec::from_iter(self.flows.iter().filter_map(|(&id, flow)| flow.stuck_since.and(Some(id)))) {
            let when = time::now() + RETRANSMISSION.mul_f64(self.random.f64());
            self.plan(when, Chore::Advance(sender));
        }
    }

    pub(super) fn cut_power(&mut self, host: usize) {
        self.hosts[host].has_power = false;
        self.sockets_of(host).into_iter().for_each(|id| self.forget(id));
        self.flows.retain(|_, flow| flow.route.from != host);
        self.plan_probes();
    }
}
