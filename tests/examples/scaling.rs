//! `scaling`.

use crate::launch::example;
use crate::support::watchdog;

#[test]
fn it_measures_each_thing_at_two_sizes() {
    let mut scaling = example("scaling");
    let output = watchdog(|| scaling.args(["30", "1,000", "4"]).output().unwrap());
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let rows = text.lines().skip(1).map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join(" "));
    let expected =
        ["goroutines 30", "goroutines 300", "timers 1000", "timers 10000", "connections 4", "connections 40"];
    assert!(rows.eq(expected), "{text}");
}

#[test]
fn bad_arguments_get_the_usage() {
    for arguments in [&["0"][..], &["many"], &["1", "2", "3", "4"]] {
        let output = example("scaling").args(arguments).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("usage"));
    }
}
