//! The two kinds of file, as text. `.ci/page` drives the page in a browser.

use crate::support::{PROCS, build, watchdog};
use crate::trace::Scratch;
use gopark::{Builder, Chan, GoBuilder, Runtime, go, scope, time};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs;
use std::sync::mpsc;
use std::time::Duration;

const AWKWARD_NAMES: [&str; 6] = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "line\u{2028}break\r\n\0",
    r#""}],\u003c\"#,
    "<<é🦀<",
];

fn written(name: &str, builder: Builder, run: impl FnOnce(Builder)) -> String {
    let scratch = Scratch::new();
    watchdog(|| run(builder.trace(scratch.0.join(name))));
    fs::read_to_string(scratch.0.join(name)).unwrap()
}

fn chrome_events(builder: Builder, run: impl FnOnce(Builder)) -> Vec<Value> {
    let mut file: Value = serde_json::from_str(&written("trace.json", builder, run)).unwrap();
    serde_json::from_value(file["traceEvents"].take()).unwrap()
}

/// The trace in a page, as a browser finds it, and the rest of the page.
fn split(page: &str) -> (Value, String) {
    let (before, rest) = page.split_once(r#"<script id="trace" type="application/json">"#).unwrap();
    let (json, after) = rest.split_once("</script>").unwrap();
    assert!(!json.contains('<'));
    (serde_json::from_str(json).unwrap(), [before, after].concat())
}

fn talk() {
    let numbers = Chan::new(0);
    scope(|s| {
        (0..30).for_each(|_| drop(s.go(|| numbers.send(()))));
        time::sleep(Duration::from_micros(100));
        numbers.iter().take(30).for_each(drop);
    });
}

/// With one P, only a retake lets this end.
fn talk_and_block() {
    talk();
    let (wake, woken) = mpsc::channel();
    go(move || wake.send(()));
    gopark::blocking(|| woken.recv()).unwrap();
    GoBuilder::new().own_thread(true).go(talk).unwrap().join().unwrap();
}

fn start_awkward_names(builder: Builder) {
    let start = |name| GoBuilder::new().name(name).go(|| ()).unwrap().join().unwrap();
    build(builder).run(|| AWKWARD_NAMES.into_iter().for_each(start));
}

/// Checks that slices nest, that each run is on its P's track, and that each wake has an arrow to the run
/// that it led to. Returns the names of the tracks that have runs.
fn check_tracks(events: &[Value]) -> Vec<&str> {
    let (mut names, mut stacks) = (HashMap::new(), HashMap::<_, Vec<&Value>>::new());
    let (mut arrows, mut woken, mut with_runs, mut now) = (HashMap::new(), HashMap::new(), Vec::new(), 0.0);
    for (index, event) in events.iter().enumerate() {
        let track = (&event["pid"], &event["tid"]);
        if event["ph"] == "M" {
            names.insert(track, event["args"]["name"].as_str().unwrap());
            continue;
        }
        let (name, stack, time) = (names[&track], stacks.entry(track).or_default(), event["ts"].as_f64().unwrap());
        assert!(std::mem::replace(&mut now, time) <= time, "{event} is out of order");
        let record = &event["args"];
        match event["ph"].as_str().unwrap() {
            "B" => {
                stack.push(&event["name"]);
                with_runs.extend((event["cat"] == "run").then_some(name));
            }
            "E" => assert_eq!(stack.pop(), Some(&event["name"])),
            "s" => assert!(arrows.insert(&event["id"], &events[index - 1]).is_none()),
            "f" => {
                let (wake, run) = (arrows.remove(&event["id"]).unwrap(), &events[index + 1]);
                assert_eq!([&wake["name"], &event["bp"]], [&event["name"], &json!("e")]);
                assert_eq!([&run["name"], &run["tid"]], [&json!("run"), &event["tid"]]);
                assert_eq!(woken.remove(&run["args"]["g"]), Some(wake));
            }
            "i" if event["name"] == "spawn" || event["name"] == "ready" => drop(woken.insert(&record["g"], event)),
            "i" if event["name"] == "run" => {
                assert!(!woken.contains_key(&record["g"]), "no arrow leads to {event}");
                assert_eq!(name, format!("P{}", record["p"]));
                let open: Vec<_> = stack.iter().filter_map(|name| name.as_str()?.split(' ').next()).collect();
                assert_eq!(open, [format!("M{}", record["by_m"]), format!("G{}", record["g"])]);
            }
            phase => assert_eq!(phase, "i"),
        }
    }
    assert!(arrows.is_empty() && stacks.values().all(Vec::is_empty));
    assert!(names.values().any(|&name| name == "sysmon"));
    with_runs
}

#[test]
fn slices_nest_and_each_arrow_leads_from_a_wake_to_its_run() {
    for procs in PROCS {
        let events = chrome_events(Runtime::builder().procs(procs), |builder| build(builder).run(talk_and_block));
        let with_runs = check_tracks(&events);
        assert!(with_runs.len() > 60);
        assert!((0..procs).all(|p| events.iter().any(|event| event["args"]["name"] == format!("P{p}"))));
        // The goroutine that lost the only P runs on, on its M's own track.
        assert!(procs > 1 || with_runs.iter().any(|track| track.starts_with('M')));
    }
}

#[test]
fn so_too_in_a_simulation_and_wherever_the_start_is_dropped() {
    let simulated = chrome_events(Runtime::builder(), |builder| builder.simulate(3, talk).unwrap());
    assert!(check_tracks(&simulated).len() > 30);
    for room in (1..500).step_by(23) {
        let builder = Runtime::builder().procs(2).trace_events(room);
        let events = chrome_events(builder, |builder| build(builder).run(talk_and_block));
        check_tracks(&events);
        assert!(events.iter().any(|event| event["name"].as_str().unwrap().ends_with("earlier events were dropped")));
    }
}

#[test]
fn names_stay_text_in_both() {
    let slices = chrome_events(Runtime::builder(), start_awkward_names);
    let (trace, rest) = split(&written("trace.html", Runtime::builder(), start_awkward_names));
    for name in AWKWARD_NAMES {
        let mut runs = slices.iter().filter(|event| event["cat"] == "run");
        assert!(runs.any(|run| run["name"].as_str().unwrap().split_once(' ').unwrap().1 == name), "{name:?}");
        assert!(trace["events"].as_array().unwrap().iter().any(|event| event["name"] == name), "{name:?}");
        assert!(!rest.contains(name));
    }
}

#[test]
fn the_page_keeps_a_large_seed_and_refers_to_nothing_outside_itself() {
    let page = written("trace.html", Runtime::builder(), |builder| builder.simulate(u64::MAX, talk).unwrap());
    let (trace, rest) = split(&page);
    assert_eq!(trace["seed"], u64::MAX.to_string());
    assert!(rest.contains("default-src 'none'"));
    let rest = rest.replace(r#"href="data:"#, "").replace("url(#", "");
    for reference in ["://", "src=", "href=", "url(", "import", "fetch("] {
        assert!(!rest.replace("!important", "").contains(reference), "{reference}");
    }
}
