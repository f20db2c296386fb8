//! What each lesson claims, checked by counts and order. Each policy's switch is set against the default.

use crate::output::Printed;

#[test]
fn an_edge_is_reported_once_and_a_level_at_every_poll() {
    let printed = Printed::by("lesson_edges");
    for step in ["data arrives", "a part is read", "more arrives"] {
        assert_eq!(printed.numbers(&format!("level, {step}:")), [50; 5]);
    }
    assert_eq!(printed.numbers("level, all is read:"), [0; 5]);
    assert_eq!(printed.numbers("edge, data arrives:"), [50, 0, 0, 0, 0]);
    assert_eq!(printed.numbers("edge, a part is read:"), [0; 5]);
    assert_eq!(printed.numbers("edge, more arrives:"), [50, 0, 0, 0, 0]);

    assert!(printed.numbers("polls while data lay unread:") > [1]);
    assert_eq!(printed.numbers("read edges:"), [50]);
    assert_eq!(printed.numbers("parks in read:"), [50]);
    assert_eq!(printed.numbers("bytes read:"), [200]);
}

#[test]
fn a_read_parks_only_after_eagain_and_is_published_after_the_switch() {
    let printed = Printed::by("lesson_read");
    let at_once = printed.part("1.");
    assert_eq!(at_once.after("read(2) gave:"), "5 bytes");
    assert!(!at_once.mentions("gopark") && !at_once.mentions("registers"));

    printed.part("2.").assert_order(&[
        "reader registers the socket",
        "reader rg: pdNil -> pdWait",
        "reader has called gopark (IO wait)",
        "M1 rg: pdWait -> G",
        "M1 makes P0 idle",
        "rg: G -> pdReady",
        "netpoll, with a goroutine",
        "puts reader in",
        "M1 runs reader",
        "reader rg: pdReady -> pdNil",
        "read(2) gave: EAGAIN, then 5 bytes",
    ]);
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "it expects goroutines to share M1, and here each has a thread")]
fn a_slow_file_call_loses_its_p_and_holds_a_thread() {
    let printed = Printed::by("lesson_files");
    if cfg!(target_os = "linux") {
        printed.part("1.").assert_order(&[&format!("It refuses: {}", std::io::Error::from_raw_os_error(libc::EPERM))]);
    }

    // On a busy machine, the kernel can make any call slow.
    let quick = printed.part("2.");
    assert_eq!(quick.numbers("system calls entered:"), [500]);
    assert!(quick.numbers("retakes:") < [50]);

    let slow = printed.part("3.");
    slow.assert_order(&["sysmon retakes P0 from M1", "sysmon hands P0 off", "runs bystander", "caller is back"]);
    let no_retake = printed.part("4.");
    no_retake.assert_order(&["caller enters", "caller is back", "M1 runs bystander"]);
    assert!(!no_retake.mentions("sysmon"));

    let [threads, in_calls, other_retakes] = printed.numbers("on sockets:");
    assert!(in_calls == 0 && threads <= 1 + other_retakes && threads < 10);
    let [threads, in_calls, other_retakes] = printed.numbers("on files:");
    assert!(threads >= 20 && in_calls + other_retakes >= 20 && in_calls > other_retakes);
}

#[test]
#[cfg_attr(not(target_env = "gnu"), ignore = "it expects goroutines to share M1, and here each has a thread")]
fn each_polldesc_transition_is_made_by_whom_the_page_says() {
    const ANNOUNCE: &str = "reader rg: pdNil -> pdWait";
    const COMMIT: &str = "M1 rg: pdWait -> G";
    const CONSUME: &str = "reader rg: pdReady -> pdNil";
    const WITHDRAW: &str = "reader rg: pdWait -> pdNil";
    const INTERRUPT: &str = "other rg: G -> pdNil";
    let printed = Printed::by("lesson_polldesc");
    let scenes: [&[&str]; 6] = [
        &[ANNOUNCE, COMMIT, "M1 rg: G -> pdReady", CONSUME, "5 bytes"],
        &["M1 rg: pdNil -> pdReady", CONSUME, "5 bytes"],
        &[ANNOUNCE, "M1 rg: pdWait -> pdReady", "M1 cannot commit", CONSUME, "5 bytes"],
        &[ANNOUNCE, COMMIT, "M1 rg: G -> pdNil the deadline's timer", "timeout"],
        &[ANNOUNCE, WITHDRAW, "timeout"],
        &[ANNOUNCE, COMMIT, INTERRUPT, ANNOUNCE, COMMIT, INTERRUPT, "use of a closed"],
    ];
    for (number, steps) in (1..).zip(scenes) {
        printed.part(&format!("{number}.")).assert_order(steps);
    }
    assert!(!printed.part("5.").mentions(COMMIT));
    assert_eq!(printed.numbers("Different transitions seen:"), [8]);
}

#[test]
fn without_pdwait_a_close_is_lost_and_data_is_not() {
    let printed = Printed::by("lesson_pdwait");
    let loses = |protocol: &str| {
        let [with_data, _, with_close, _] = printed.numbers(protocol);
        (with_data > 0, with_close > 0)
    };
    assert_eq!(loses("no pdWait, no pdReady:"), (true, true));
    assert_eq!(loses("no pdWait:"), (false, true));
    assert_eq!(loses("pdWait after the check:"), (false, true));
    assert_eq!(loses("pdWait before the check (Go):"), (false, false));
    printed.part("How a close is lost").assert_order(&["is open", "as closing", "finds nobody", "it sleeps"]);
    assert_eq!(printed.numbers("reads that the close ended:"), [300]);
}

#[test]
fn a_busy_p_that_does_not_poll_leaves_the_network_to_sysmon() {
    let printed = Printed::by("lesson_sysmon");
    // Messages that were read while the P was busy, found by an M, and found by sysmon.
    assert_eq!(printed.numbers("nobusypoll=1:"), [7, 0, 7]);
    assert_eq!(printed.numbers("nobusypoll=1,nosysmonpoll=1:"), [0, 7, 0]);
    assert_eq!(printed.numbers("nosysmonpoll=1:"), [7, 7, 0]);
    // sysmon comes first if the M waits long for a processor.
    let [read, by_m, by_sysmon] = printed.numbers("default:");
    assert_eq!((read, by_m + by_sysmon), (7, 7));
}

#[test]
fn runnext_overflow_the_global_tick_and_stealing_each_do_their_job() {
    let printed = Printed::by("lesson_queues");
    let order = printed.part("1.");
    assert_eq!(order.numbers("default:"), [5, 1, 2, 3, 4]);
    assert_eq!(order.numbers("norunnext=1:"), [1, 2, 3, 4, 5]);

    let overflow = printed.part("2.");
    assert_eq!(overflow.numbers("moved out of a full ring:"), [128]);
    assert_eq!(overflow.numbers("in the global queue:"), [129]);
    assert_eq!(overflow.numbers("in the ring and runnext:"), [171]);
    let (_, fields) = overflow.after("SCHED").split_once("ms: ").unwrap();
    let expected = "gomaxprocs=1 idleprocs=0 threads=2 spinningthreads=0 needspinning=0 idlethreads=0 \
                    runqueue=129 [ 171 ] schedticks=[ 1 ]";
    assert_eq!(fields, expected);

    let tick = printed.part("3.");
    assert!(tick.numbers("default:") <= [61] && tick.after("default:").ends_with("\"global_tick\""));
    assert_eq!(tick.after("noglobaltick=1:"), "it ran after 500 legs, found by the step \"global\"");

    let stealing = printed.part("4.");
    assert_eq!(stealing.after("default:"), "33 ran meanwhile. Thefts: [16, 8, 4, 2, 1, 1, 1]");
    assert_eq!(stealing.after("nosteal=1:"), "0 ran meanwhile. Thefts: []");
}

#[test]
fn without_spinning_whoever_makes_work_wakes_more_threads() {
    let printed = Printed::by("lesson_spinning");
    let ([_, usually], [_, without]) = (printed.numbers("default:"), printed.numbers("nospinning=1:"));
    assert!(2 * without > 3 * usually, "{without} wakes, against {usually}");
}

#[test]
fn without_retaking_a_hog_stops_its_ps_timers() {
    let printed = Printed::by("lesson_retaking");
    for how in ["spins", "blocks"] {
        let [ticks, retakes, fired_by_sysmon] = printed.numbers(&format!("{how}, default:"));
        assert!(ticks == 10 && retakes > 0 && fired_by_sysmon == 0);
        assert_eq!(printed.numbers(&format!("{how}, noretake=1:")), [0, 0, 0]);
    }
}
