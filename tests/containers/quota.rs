//! A cgroup's quota of processor time, which stops every thread for the rest of each period in which it runs out.

use crate::confine::Cgroup;
use crate::support::{build, in_child};
use crate::work::{self, is_silent};
use gopark::{Runtime, blocking};

/// It needs two processors.
#[test]
fn a_quota_of_one_and_a_half_processors_gives_two_ps() {
    let group = Cgroup::new();
    let count_ps = || {
        group.enter(150);
        assert_eq!(Runtime::new().unwrap().stats().procs, 2);
    };
    let output = in_child(|child| child.env_remove("GOPARK_MAXPROCS"), count_ps);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn all_works() {
    let group = Cgroup::new();
    is_silent(|| {
        group.enter(10);
        work::everything();
    });
    assert!(group.throttlings() > 0);
}

#[test]
fn a_goroutine_that_is_throttled_is_not_reported() {
    let group = Cgroup::new();
    is_silent(|| {
        group.enter(20);
        let runtime = build(Runtime::builder().procs(1).report_retakes(true));
        runtime.run(|| work::take_turns(|| blocking(|| group.throttlings()) >= 20));
    });
}
