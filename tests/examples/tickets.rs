//! `tickets`.

use crate::launch::example;
use crate::support::watchdog;

/// The exit status, and what was printed.
fn tickets(arguments: &[&str], seeds: &str) -> (Option<i32>, String) {
    let mut command = example("tickets");
    command.args(arguments).env("GOPARK_SEEDS", seeds).env_remove("GOPARK_TRACE");
    let output = watchdog(|| command.output().unwrap());
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn only_a_partition_shows_the_bug_and_the_fix_cures_it() {
    let (status, report) = tickets(&["partitions"], "");
    assert_eq!(status, Some(1));
    let (finding, trace) = report.trim().split_once("\nThe trace is in ").unwrap();
    std::fs::remove_file(trace).unwrap();
    assert!(include_str!("../../docs/simulation.md").contains(finding), "the manual does not say:\n{finding}");
    for arguments in [&["crashes"][..], &["partitions", "fixed"]] {
        assert_eq!(tickets(arguments, "0..10"), (Some(0), "no ticket was issued twice\n".into()));
    }
}
