//! The builder's options and the environment, good and bad.

use crate::fixtures::*;
use crate::support::{self, alone, in_child, process};
use gopark::{Builder, GoBuilder, Runtime};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;

#[test]
fn a_bad_option_is_an_error_that_names_it() {
    let cases: [(Builder, &str); 7] = [
        (Runtime::builder().debug("nosuchkey=1"), "`debug` has \"nosuchkey=1\""),
        (Runtime::builder().procs(0), "procs"),
        (Runtime::builder().procs(usize::MAX), "procs"),
        (Runtime::builder().max_threads(0), "max_threads"),
        (Runtime::builder().stack_size(0), "stack"),
        (Runtime::builder().stack_size(100), "stack"),
        (Runtime::builder().stack_size(usize::MAX), "stack"),
    ];
    for (builder, name) in cases {
        let error = builder.build_thread_per_goroutine().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(name), "{error}");
    }
    let error = support::on_procs(1, || GoBuilder::new().stack_size(usize::MAX).go(|| ()).unwrap_err());
    assert!(error.to_string().contains("stack"), "{error}");
}

/// What a process with this variable says about a default runtime and one with 5 Ps.
fn built_with(name: &str, value: &[u8]) -> String {
    let report = || {
        for builder in [Runtime::builder(), Runtime::builder().procs(5)] {
            match builder.build_thread_per_goroutine() {
                Ok(runtime) => eprintln!("{} Ps", runtime.run(stats).procs),
                Err(error) => eprintln!("error: {error}"),
            }
        }
    };
    stderr(&in_child(|command| command.env(name, OsStr::from_bytes(value)), report))
}

#[test]
fn the_environment_sets_what_the_builder_does_not() {
    assert_eq!(built_with("GOPARK_MAXPROCS", b"3"), "3 Ps\n5 Ps\n");
    assert_eq!(built_with("GOPARK_MAXPROCS", b" 7 "), "7 Ps\n5 Ps\n");
    assert!(built_with("GOPARK_MAXPROCS", b"").ends_with(" Ps\n5 Ps\n"));
    assert!(built_with("GOPARK_DEBUG", b" NoGuardMarkers = 1 ,").ends_with(" Ps\n5 Ps\n"));
}

#[test]
fn a_bad_variable_is_an_error_that_names_it() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("GOPARK_MAXPROCS", b"0", "0"),
        ("GOPARK_MAXPROCS", b"-1", "-1"),
        ("GOPARK_MAXPROCS", b"many", "many"),
        ("GOPARK_MAXPROCS", b"99999999999999999999999", "999"),
        ("GOPARK_MAXPROCS", b"\xff", "unicode"),
        ("GOPARK_DEBUG", b"nosuchkey=1", "nosuchkey"),
        ("GOPARK_DEBUG", b"noguardmarkers", "noguardmarkers"),
        ("GOPARK_DEBUG", b"noguardmarkers=perhaps", "perhaps"),
    ];
    for (name, value, cause) in cases {
        let said = built_with(name, value);
        assert!(said.starts_with("error: ") && said.contains(name) && said.contains(cause), "{said}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_default_number_of_ps_follows_cpu_affinity() {
    let body = || {
        // SAFETY: zero is the empty set, and the size is the set's own.
        unsafe {
            let mut one_cpu: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one_cpu);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one_cpu), &one_cpu), 0);
        }
        assert_eq!(support::build(Runtime::builder()).stats().procs, 1);
    };
    let output = in_child(|command| command.env_remove("GOPARK_MAXPROCS"), body);
    assert!(output.status.success(), "{}", stderr(&output));
}

#[test]
fn the_limit_on_open_files_is_raised_unless_the_builder_says_not_to() {
    alone(|| {
        process::set_open_file_limits(100, 500);
        drop(support::build(Runtime::builder().raise_open_file_limit(false)));
        assert_eq!(process::open_file_limits().0, 100);
        drop(support::runtime(1));
        assert!(process::open_file_limits().0 >= 499);
    });
}

#[test]
fn building_with_no_descriptor_to_spare_is_an_error() {
    alone(|| {
        process::set_open_file_limits(3, 3);
        assert_eq!(Runtime::thread_per_goroutine().unwrap_err().raw_os_error(), Some(libc::EMFILE));
    });
}
