//! `c10k`.

use crate::launch::{example, limit_open_files};
use crate::support::watchdog;
use std::process::Command;

fn printed_by(command: &mut Command) -> String {
    let output = watchdog(|| command.output().unwrap());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_checks_every_reply_and_reports() {
    let text = printed_by(example("c10k").args(["300", "4"]));
    let memory = if cfg!(target_os = "linux") { "memory" } else { "in the scheduler" };
    for part in ["300 clients", "1,200, every byte checked", "rate", "latency", "threads", memory] {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn it_fits_itself_to_a_low_limit_on_open_files() {
    let text = printed_by(limit_open_files(&mut example("c10k"), 64, 256));
    assert!(text.contains("limit of 256 open files") && text.contains("every byte checked"), "{text}");
}

#[test]
fn it_says_when_each_goroutine_keeps_a_thread() {
    let text = printed_by(example("c10k").args(["50", "2"]).env("GOPARK_DEBUG", "noowntls=1"));
    assert!(text.contains("Each goroutine keeps a thread") && text.contains("100, every byte checked"), "{text}");
}

#[test]
fn bad_arguments_get_the_usage() {
    for arguments in [&["0"][..], &["many"], &["5", "-1"], &["1", "2", "3"]] {
        let output = example("c10k").args(arguments).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("usage"));
    }
}
