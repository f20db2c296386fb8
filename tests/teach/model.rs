//! Rebuilds the scheduler's state from a trace, and refuses any event that the state does not allow.

use crate::trace::Trace;
use serde_json::Value;
use std::collections::{HashMap, HashSet, VecDeque};

const RING: usize = 256;

/// Each legal transition of a PollDesc, with its causes. "waiter" is a goroutine or a thread.
const TRANSITIONS: [(&str, &str, &[&str]); 8] = [
    ("pdNil", "pdWait", &["prepare"]),
    ("pdWait", "waiter", &["commit"]),
    ("pdWait", "pdReady", &["edge"]),
    ("pdWait", "pdNil", &["withdraw", "timer", "set_deadline", "close"]),
    ("waiter", "pdReady", &["edge"]),
    ("waiter", "pdNil", &["withdraw", "timer", "set_deadline", "close"]),
    ("pdReady", "pdNil", &["prepare", "reset"]),
    ("pdNil", "pdReady", &["edge"]),
];

/// A queue's name, and its P if it has one.
type Queue = (String, Option<u64>);

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Queued(Queue),
    /// In the hands of an M, or of a thread with no number.
    Held(Option<u64>),
    Running(u64),
    Parked,
    Stackless,
}

#[derive(Default)]
pub struct Model {
    places: HashMap<u64, Place>,
    queues: HashMap<Queue, VecDeque<u64>>,
    /// The M of each busy P.
    owners: HashMap<u64, u64>,
    /// The P that sysmon has in hand.
    retaken: Option<u64>,
    in_syscall: HashSet<u64>,
    /// The state of each slot, and the goroutine in it.
    slots: HashMap<(u64, String), (String, Option<u64>)>,
    /// While the dropped events are applied, which only set the state.
    is_lenient: bool,
}

fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_default()
}

fn queue(event: &Value, name: &str, p: &str) -> Option<Queue> {
    event[name].as_str().map(|name| (name.to_owned(), event[p].as_u64()))
}

impl Model {
    pub fn replay(trace: &Trace) -> Result<Model, String> {
        let mut model = Model { is_lenient: true, ..Model::default() };
        trace.earlier.iter().try_for_each(|event| model.apply(event))?;
        model.is_lenient = false;
        for (step, event) in trace.events.iter().enumerate() {
            model.apply(event).map_err(|problem| {
                let context: Vec<_> =
                    trace.events[step.saturating_sub(20)..=step].iter().map(Value::to_string).collect();
                format!("{problem}, at step {step}:\n{}", context.join("\n"))
            })?;
        }
        Ok(model)
    }

    pub fn goroutines(&self) -> usize {
        self.places.len()
    }

    fn require(&self, holds: bool, otherwise: &str) -> Result<(), String> {
        if holds || self.is_lenient { Ok(()) } else { Err(otherwise.to_owned()) }
    }

    fn shift(&mut self, g: u64, from: Option<&Place>, to: Place) -> Result<(), String> {
        let was = self.places.insert(g, to);
        if was.as_ref() == from {
            Ok(())
        } else {
            self.require(false, &format!("goroutine {g} is {was:?}, not {from:?}"))
        }
    }

    fn dequeue(&mut self, g: u64, queue: &Queue, from_anywhere: bool) -> Result<(), String> {
        let line = self.queues.entry(queue.clone()).or_default();
        let position = line.iter().position(|&queued| queued == g);
        line.retain(|&queued| queued != g);
        // The backlog is several lines.
        let from_anywhere = from_anywhere || queue.0 == "backlog";
        self.require(position == Some(0) || from_anywhere && position.is_some(), "it was not first in that queue")
    }

    fn require_p(&self, event: &Value) -> Result<(), String> {
        let Some(p) = event["p"].as_u64() else { return Ok(()) };
        let has_it = match event["by_m"].as_u64() {
            Some(m) => self.owners.get(&p) == Some(&m),
            None => self.retaken == Some(p),
        };
        self.require(has_it, "the actor does not have that P")
    }

    fn apply(&mut self, event: &Value) -> Result<(), String> {
        let number = |field: &str| event[field].as_u64().unwrap_or_default();
        let (g, m, p) = (number("g"), number("by_m"), number("p"));
        let held = Place::Held(event["by_m"].as_u64());
        if let Some(within) = event["by_g"].as_u64() {
            self.require(self.places.get(&within) == Some(&Place::Running(m)), "the actor is not running there")?;
        }
        match text(event, "kind") {
            "spawn" => self.shift(g, None, held),
            "ready" | "park_refused" => {
                self.require(self.slots.values().all(|(_, waiter)| *waiter != Some(g)), "it is still in a PollDesc")?;
                self.shift(g, Some(&Place::Parked), held)
            }
            "enqueue" => self.enqueue(g, held, event),
            "pick" => {
                let from = queue(event, "from", "from_p").ok_or("a pick has no queue")?;
                self.require_p(event)?;
                self.require(
                    from.1.is_some_and(|owner| owner != p) == (event["source"] == "stolen"),
                    "a wrong source",
                )?;
                self.dequeue(g, &from, event["source"] == "seed")?;
                self.shift(g, Some(&Place::Queued(from)), held)
            }
            "no_stack" => self.shift(g, Some(&held), Place::Stackless),
            "run" => {
                self.require_p(event)?;
                self.require(!self.places.values().any(|place| *place == Place::Running(m)), "the M is busy")?;
                self.shift(g, Some(&held), Place::Running(m))
            }
            "park" => self.shift(g, Some(&Place::Running(m)), Place::Parked),
            "yield" => self.shift(g, Some(&Place::Running(m)), held),
            "exit" => self.shift(g, Some(&Place::Running(m)), held).map(|()| drop(self.places.remove(&g))),
            "syscall_enter" | "syscall_exit" => {
                let was_inside = !self.in_syscall.insert(g) && self.in_syscall.remove(&g);
                self.require(was_inside == (event["kind"] == "syscall_exit"), "system calls do not pair up")
            }
            "acquire_p" => {
                let is_free =
                    self.retaken != Some(p) && self.owners.iter().all(|(&busy, &owner)| busy != p && owner != m);
                self.owners.insert(p, m);
                self.require(is_free, "the P has an M, or the M a P")
            }
            "retake" => {
                let owner = self.owners.remove(&p);
                self.retaken = Some(p);
                self.require(owner == Some(number("m")), "that M does not have the P")
            }
            "handoff" => {
                // A locked goroutine goes with the P.
                if let Some(to) = event["m"].as_u64() {
                    self.places
                        .values_mut()
                        .filter(|place| **place == held)
                        .for_each(|place| *place = Place::Held(Some(to)));
                }
                self.require_p(event)
            }
            "release_p" => {
                self.require_p(event)?;
                self.owners.remove(&p);
                self.retaken.take_if(|retaken| *retaken == p);
                Ok(())
            }
            "poll_open" => {
                for slot in ["rg", "wg"] {
                    self.slots.insert((number("desc"), slot.into()), (text(event, slot).into(), None));
                }
                Ok(())
            }
            "poll_desc" => self.transition(number("desc"), event),
            "poll_close" => {
                self.slots.retain(|(desc, _), _| *desc != number("desc"));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn enqueue(&mut self, g: u64, held: Place, event: &Value) -> Result<(), String> {
        let to = queue(event, "queue", "p").ok_or("an enqueue has no queue")?;
        self.require_p(event)?;
        let source = match queue(event, "from", "from_p") {
            Some(from) => self.dequeue(g, &from, false).map(|()| Place::Queued(from))?,
            None if event["why"] == "stack" => Place::Stackless,
            None => held.clone(),
        };
        let line = self.queues.entry(to.clone()).or_default();
        if to.0 == "runnext"
            && let Some(displaced) = line.pop_front()
        {
            self.places.insert(displaced, held);
        }
        line.push_back(g);
        let fits = to.1.is_none() || line.len() <= RING;
        self.require(fits, "the ring is over full")?;
        self.shift(g, Some(&source), Place::Queued(to))
    }

    fn transition(&mut self, desc: u64, event: &Value) -> Result<(), String> {
        let (from, to, g) = (text(event, "from"), text(event, "to"), event["g"].as_u64());
        let class = |state| if matches!(state, "G" | "thread") { "waiter" } else { state };
        let is_legal = TRANSITIONS.iter().any(|&(start, end, causes)| {
            (start, end) == (class(from), class(to)) && causes.contains(&text(event, "cause"))
        });
        self.require(is_legal, "an illegal transition")?;
        if let Some(g) = g {
            self.require(self.places.get(&g) == Some(&Place::Parked), "the goroutine in the slot is not parked")?;
        }
        self.require(g.is_some() == (from == "G" || to == "G"), "the goroutine is not named")?;
        let was = self.slots.insert((desc, text(event, "slot").into()), (to.into(), g.filter(|_| to == "G")));
        self.require(was == Some((from.into(), g.filter(|_| from == "G"))), "the slot was in another state")
    }
}
