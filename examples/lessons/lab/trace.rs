//! A trace, read back from its JSON. `docs/tracing.md` lists the events and their fields.

use super::Result;
use serde_json::Value;
use std::fs;
use std::path::Path;

pub struct Trace {
    pub events: Vec<Value>,
}

/// Whether `event` has all the fields of `pattern`.
fn is_like(event: &Value, pattern: &Value) -> bool {
    pattern.as_object().into_iter().flatten().all(|(field, value)| event[field] == *value)
}

/// A field as it reads in a sentence.
pub fn text(field: &Value) -> String {
    field.as_str().map_or_else(|| field.to_string(), String::from)
}

impl Trace {
    pub(super) fn read(path: &Path) -> Result<Trace> {
        let mut file: Value = serde_json::from_slice(&fs::read(path)?)?;
        if file["otherData"]["dropped"] != 0 {
            return Err("the trace is incomplete: raise traceevents in GOPARK_DEBUG".into());
        }
        let entries = file["traceEvents"].as_array_mut().into_iter().flatten();
        let events = entries.filter(|entry| entry["cat"] == "sched").map(|entry| entry["args"].take());
        Ok(Trace { events: events.collect() })
    }

    pub fn like(&self, pattern: Value) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| is_like(event, &pattern))
    }

    pub fn count(&self, pattern: Value) -> usize {
        self.like(pattern).count()
    }

    /// The name of the goroutine whose id is `g`.
    pub fn name(&self, g: &Value) -> String {
        let spawn = self.events.iter().find(|event| event["kind"] == "spawn" && event["g"] == *g);
        spawn.and_then(|spawn| spawn["name"].as_str()).map_or_else(|| format!("G{g}"), String::from)
    }
}
