//! `pipeline`. It exits only when every stage has stopped.

use crate::launch::example;
use crate::support::{PROCS, watchdog};

#[test]
fn it_finds_the_same_prime_on_any_number_of_ps() {
    for procs in PROCS {
        for (n, prime) in [(1, 2), (168, 997), (169, 1009), (10_000, 104_729)] {
            let mut pipeline = example("pipeline");
            pipeline.arg(format!(" {n} ")).env("GOPARK_MAXPROCS", procs.to_string());
            let output = watchdog(|| pipeline.output().unwrap());
            assert!(output.status.success());
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("prime number {n} is {prime}\n"));
        }
    }
}

#[test]
fn a_time_limit_or_a_bad_argument_ends_it_with_the_cause() {
    for (arguments, cause) in [
        (["1000000000", "0.02"], "gave up after 20ms: context deadline exceeded"),
        (["0", "1"], "N must be"),
        (["5", "-1"], "SECONDS must be"),
    ] {
        let mut pipeline = example("pipeline");
        let output = watchdog(|| pipeline.args(arguments).output().unwrap());
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
