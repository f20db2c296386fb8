//! System calls that a container's filter may refuse.

use crate::filter::refuse;
use crate::work::{self, is_silent};

#[test]
fn all_works_without_epoll_pwait2() {
    is_silent(|| {
        refuse(libc::SYS_epoll_pwait2);
        work::everything();
    });
}

#[test]
fn all_works_without_the_other_calls_that_old_filters_do_not_know() {
    is_silent(|| {
        [libc::SYS_pidfd_open, libc::SYS_preadv2, libc::SYS_pwritev2, libc::SYS_sched_setattr]
            .into_iter()
            .for_each(refuse);
        work::everything();
    });
}

#[test]
#[cfg(feature = "io-uring")]
fn files_work_without_io_uring() {
    is_silent(|| {
        [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register].into_iter().for_each(refuse);
        let runtime = crate::support::build(gopark::Runtime::builder().io_uring(true));
        runtime.run(work::files);
        assert_eq!(runtime.stats().io_uring_calls, None);
    });
}
