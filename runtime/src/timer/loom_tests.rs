//! An alarm either fires or is cancelled, once, and leaves nothing in any heap.

use super::{Alarm, Target, Timers};
use crate::clock::Moment;
use crate::shim::model::{Plain, check, spawn};
use std::panic::Location;
use std::sync::Arc;

struct Scene {
    alarm: Alarm,
    heaps: [Arc<Timers>; 2],
    times_fired: Arc<Plain>,
}

fn scene() -> Arc<Scene> {
    let times_fired = Arc::new(Plain::default());
    let count = times_fired.clone();
    let alarm = Alarm::new(Moment(1), Location::caller(), None, None, Box::new(move || count.add(1)));
    Arc::new(Scene { alarm, heaps: [(); 2].map(|()| Arc::new(Timers::new())), times_fired })
}

fn pop(timers: &Timers) -> Option<Alarm> {
    timers
        .change(|heap| heap.pop())
        .map(|target| if let Target::Alarm(alarm) = target { alarm } else { unreachable!() })
}

fn assert_settled(scene: &Scene, times_cancelled: usize) {
    assert_eq!(scene.times_fired.get() + times_cancelled, 1);
    assert!(scene.heaps.iter().all(|timers| timers.earliest() == Moment::NEVER));
}

#[test]
fn one_of_firing_and_two_cancellations_wins() {
    check(4, || {
        let scene = scene();
        scene.alarm.arm(&scene.heaps[0]);
        let cancellers = [(); 2].map(|()| spawn(&scene, |scene| usize::from(scene.alarm.cancel())));
        pop(&scene.heaps[0]).inspect(|alarm| alarm.fire());
        assert_settled(&scene, cancellers.into_iter().map(|canceller| canceller.join().unwrap()).sum());
    });
}

#[test]
fn one_that_is_cancelled_while_it_moves_to_another_runtime_is_left_in_neither() {
    check(5, || {
        let scene = scene();
        let canceller = spawn(&scene, |scene| usize::from(scene.alarm.cancel()));
        scene.alarm.arm(&scene.heaps[0]);
        pop(&scene.heaps[0]).inspect(|alarm| alarm.arm(&scene.heaps[1]));
        assert_settled(&scene, canceller.join().unwrap());
    });
}
