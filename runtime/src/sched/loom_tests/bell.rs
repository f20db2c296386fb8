//! sysmon never sleeps on while a P is in use.

use crate::sched::bell::Bell;
use crate::sched::idle::Idle;
use crate::shim::model::{check, spawn};
use crate::shim::thread;
use std::sync::Arc;

#[test]
fn an_m_that_takes_a_p_is_seen_by_sysmon_or_wakes_it() {
    check(4, || {
        let shared = Arc::new((Bell::default(), Idle::<(), ()>::new(vec![(), ()])));
        let (bell, idle) = &*shared;
        bell.attach();
        let take_p = |(bell, idle): &(Bell, Idle<(), ()>)| {
            idle.take_p().expect("there is one for each");
            bell.must_wake().then(|| bell.wake());
        };
        let ms = [spawn(&shared, take_p), spawn(&shared, take_p)];
        // Without the list's lock, which would hide a missing fence. A lost wake-up leaves this parked.
        while bell.while_asleep(|| (idle.idle_ps() == 2).then(thread::park).is_some()) {}
        ms.into_iter().for_each(|m| m.join().unwrap());
    });
}
