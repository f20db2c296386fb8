//! A failure is never taken for a success.

use crate::support::on_all_procs;
use gopark::sync::{ErrGroup, Once};
use gopark::{go, scope};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn a_group_that_has_failed_never_gives_ok() {
    on_all_procs(|| {
        for job in [|| Err("broken"), || panic!("broken")] {
            let group = ErrGroup::new();
            group.go(job);
            for _ in 0..3 {
                assert!(!matches!(catch_unwind(AssertUnwindSafe(|| group.wait())), Ok(Ok(()))));
                group.go(|| Ok(()));
            }
        }
    });
}

#[test]
fn after_a_panic_the_next_caller_of_a_once_runs_its_function() {
    on_all_procs(|| {
        let (once, mut runs) = (Once::new(), 0);
        scope(|s| assert!(s.go(|| once.call_once(|| panic!("not set up"))).join().is_err()));
        assert!(!once.is_completed());
        (0..2).for_each(|_| once.call_once(|| runs += go(|| 1).join().unwrap()));
        assert_eq!((runs, once.is_completed()), (1, true));
    });
}
