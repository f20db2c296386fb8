//! An event as a flat JSON object, which both kinds of file contain.

use super::event::{Actor, Event, Queue, Record};
use nojson::{DisplayJson, JsonFormatter, JsonObjectFormatter};
use std::fmt;

impl DisplayJson for Record {
    fn fmt(&self, f: &mut JsonFormatter<'_, '_>) -> fmt::Result {
        f.object(|object| {
            let mut fields = Fields(object);
            fields.add("kind", self.event.kind())?.add("t", self.time)?;
            match self.by {
                Actor::M { m, g } => fields.add("by", "M")?.add("by_m", m)?.maybe("by_g", g)?,
                Actor::Sysmon => fields.add("by", "sysmon")?,
                Actor::Thread => fields.add("by", "thread")?,
            };
            fields.of(&self.event).map(drop)
        })
    }
}

impl Event {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Event::Spawn { .. } => "spawn",
            Event::Ready { .. } => "ready",
            Event::Enqueue { .. } => "enqueue",
            Event::Pick { .. } => "pick",
            Event::NoStack { .. } => "no_stack",
            Event::Run { .. } => "run",
            Event::Park { .. } => "park",
            Event::ParkRefused { .. } => "park_refused",
            Event::Yield { .. } => "yield",
            Event::Exit { .. } => "exit",
            Event::SyscallEnter { .. } => "syscall_enter",
            Event::SyscallExit { .. } => "syscall_exit",
            Event::AskToYield { .. } => "ask_to_yield",
            Event::Retake { .. } => "retake",
            Event::Handoff { .. } => "handoff",
            Event::AcquireP { .. } => "acquire_p",
            Event::ReleaseP { .. } => "release_p",
            Event::MState { .. } => "m_state",
            Event::WakeM { .. } => "wake_m",
            Event::NewM { .. } => "new_m",
            Event::Sysmon { .. } => "sysmon",
            Event::Netpoll { .. } => "netpoll",
            Event::PollOpen { .. } => "poll_open",
            Event::PollDesc { .. } => "poll_desc",
            Event::PollClose { .. } => "poll_close",
            Event::TimerSet { .. } => "timer_set",
            Event::TimersFire { .. } => "timers_fire",
            Event::ClockJump { .. } => "clock_jump",
            Event::Network { .. } => "network",
        }
    }
}

struct Fields<'o, 'a, 'b, 'c>(&'o mut JsonObjectFormatter<'a, 'b, 'c>);

impl Fields<'_, '_, '_, '_> {
    fn add(&mut self, name: &str, value: impl DisplayJson) -> Result<&mut Self, fmt::Error> {
        self.0.member(name, value).map(|()| self)
    }

    fn maybe(&mut self, name: &str, value: Option<impl DisplayJson>) -> Result<&mut Self, fmt::Error> {
        match value {
            Some(value) => self.add(name, value),
            None => Ok(self),
        }
    }

    fn queue(&mut self, [name, p_name]: [&str; 2], queue: Option<Queue>) -> Result<&mut Self, fmt::Error> {
        match queue {
            Some(Queue::Runnext(p)) => self.add(name, "runnext")?.add(p_name, p),
            Some(Queue::Local(p)) => self.add(name, "local")?.add(p_name, p),
            Some(Queue::Global) => self.add(name, "global"),
            Some(Queue::Backlog) => self.add(name, "backlog"),
            None => Ok(self),
        }
    }

    fn of(&mut self, event: &Event) -> Result<&mut Self, fmt::Error> {
        const TO: [&str; 2] = ["queue", "p"];
        const FROM: [&str; 2] = ["from", "from_p"];
        match *event {
            Event::Spawn { g, ref name, site } => {
                self.add("g", g)?.maybe("name", name.as_deref())?.add("site", site.to_string())
            }
            Event::Ready { g, why } => self.add("g", g)?.add("why", why.name()),
            Event::Enqueue { g, from, to, why } => {
                self.add("g", g)?.queue(TO, Some(to))?.queue(FROM, from)?.add("why", why.name())
            }
            Event::Pick { g, p, from, source } => {
                self.add("g", g)?.add("p", p)?.queue(FROM, Some(from))?.add("source", source.name())
            }
            Event::Run { g, p } => self.add("g", g)?.add("p", p),
            Event::Park { g, reason } => self.add("g", g)?.add("reason", reason),
            Event::Yield { g, was_asked } => self.add("g", g)?.add("asked", was_asked),
            Event::NoStack { g }
            | Event::ParkRefused { g }
            | Event::Exit { g }
            | Event::SyscallEnter { g }
            | Event::SyscallExit { g } => self.add("g", g),
            Event::AskToYield { p, m } => self.add("p", p)?.add("m", m),
            Event::Retake { p, m, why } => self.add("p", p)?.add("m", m)?.add("why", why.name()),
            Event::Handoff { p, m } => self.add("p", p)?.maybe("m", m),
            Event::AcquireP { p } | Event::ReleaseP { p } => self.add("p", p),
            Event::MState(state) => self.add("state", state.name()),
            Event::WakeM { m } => self.maybe("m", m),
            Event::NewM { m } => self.add("m", m),
            Event::Sysmon { is_asleep } => self.add("asleep", is_asleep),
            Event::Netpoll { has_blocked, ready } => self.add("blocked", has_blocked)?.add("ready", ready),
            Event::PollOpen { desc, fd, states: [rg, wg] } => {
                self.add("desc", desc)?.add("fd", fd)?.add("rg", rg.name())?.add("wg", wg.name())
            }
            Event::PollDesc { desc, slot, from, to, cause, g } => {
                self.add("desc", desc)?.add("slot", ["rg", "wg"][slot])?.maybe("g", g)?;
                self.add("from", from.name())?.add("to", to.name())?.add("cause", cause.name())
            }
            Event::PollClose { desc } => self.add("desc", desc),
            Event::TimerSet { p, g, after } => self.add("p", p)?.maybe("g", g)?.add("after", after),
            Event::TimersFire { p, count } => self.add("p", p)?.add("count", count),
            Event::ClockJump { by } => self.add("ns", by),
            Event::Network { ref text } => self.add("text", &**text),
        }
    }
}
