//! A trace in words.

use super::trace::{Trace, text};
use serde_json::Value;

impl Trace {
    /// Prints a line for each event of the `kinds`: who did it, and what. It leaves out the moves of new
    /// goroutines, polls that found nobody, and all about `wg`.
    pub fn tell(&self, kinds: &[&str]) {
        let told = self.events.iter().filter(|event| {
            let is_dull = event["why"] == "spawn" || event["ready"] == 0 || event["slot"] == "wg";
            kinds.iter().any(|kind| event["kind"] == *kind) && !is_dull
        });
        told.for_each(|event| println!("  {:<10} {}", self.actor(event), self.deed(event)));
    }

    /// A goroutine by its name, an M if it was on its own stack, sysmon, or a plain thread.
    fn actor(&self, event: &Value) -> String {
        match (&event["by_g"], &event["by_m"]) {
            (Value::Null, Value::Null) => text(&event["by"]),
            (Value::Null, m) => format!("M{m}"),
            (g, _) => self.name(g),
        }
    }

    fn deed(&self, event: &Value) -> String {
        let field = |name: &str| text(&event[name]);
        let (g, p) = (self.name(&event["g"]), field("p"));
        match &*field("kind") {
            "run" => format!("runs {g} with P{p}"),
            "park" => format!("is back on its own stack: {g} has called gopark ({})", field("reason")),
            "park_refused" => format!("cannot commit, so {g} does not sleep"),
            "exit" => format!("sees {g} end"),
            "enqueue" if event["queue"] == "global" => format!("puts {g} in the global queue"),
            "enqueue" if event["queue"] == "runnext" => format!("puts {g} in P{p}'s runnext"),
            "enqueue" => format!("puts {g} in P{p}'s ring"),
            "acquire_p" => format!("takes P{p}"),
            "release_p" => format!("makes P{p} idle"),
            "netpoll" if event["blocked"] == true => "is back from a blocking netpoll, with a goroutine".into(),
            "netpoll" => "is back from a quick netpoll, with a goroutine".into(),
            "poll_open" => "registers the socket with the poller".into(),
            "poll_desc" => format!("rg: {:<7} -> {:<7}  {}", field("from"), field("to"), cause(event)),
            "syscall_enter" => "enters a system call, and keeps its P".into(),
            "syscall_exit" => "is back from the system call".into(),
            "retake" => format!("retakes P{p} from M{} ({})", field("m"), field("why")),
            "handoff" => format!("hands P{p} off"),
            kind => kind.into(),
        }
    }
}

fn cause(transition: &Value) -> String {
    let cause = text(&transition["cause"]);
    match &*cause {
        "prepare" if transition["to"] == "pdWait" => "announces a wait",
        "prepare" => "consumes the edge",
        "commit" => "commits the park",
        "edge" => "netpoll found an edge",
        "reset" => "clears an old edge before read(2)",
        "withdraw" => "looks again, and gives up",
        "timer" => "the deadline's timer fired",
        "set_deadline" => "sets another deadline",
        "close" => "closes the socket",
        other => other,
    }
    .into()
}
