//! Random channel programs against a model. Each step is a goroutine, which runs until it ends or parks.

use crate::fixtures::capped;
use crate::support::watchdog;
use crate::tools::let_others_park;
use gopark::chan::Select;
use gopark::{Chan, go};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::collections::{BTreeMap, VecDeque};

const CHANNELS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Arm {
    chan: usize,
    sends: bool,
}

#[derive(Clone, Debug)]
enum Step {
    /// With one arm it is a plain or a `try_` call. What it sends is its own number.
    Select {
        arms: Vec<Arm>,
        waits: bool,
    },
    Close(usize),
}

/// The arm that won, and the value that moved unless the channel was closed. `None` is `default`.
type Outcome = Option<(Arm, Option<usize>)>;
type Outcomes = BTreeMap<usize, Outcome>;

fn perform(chans: &[Chan<usize>], number: usize, arms: &[Arm], waits: bool) -> Outcome {
    use gopark::chan::{TryRecvError::Empty, TrySendError::Full};
    if let [arm] = *arms {
        let chan = &chans[arm.chan];
        let moved = match (arm.sends, waits) {
            (true, true) => Some(chan.send(number).ok().map(|()| number)),
            (false, true) => Some(chan.recv()),
            (true, false) => {
                Some(chan.try_send(number)).filter(|r| *r != Err(Full(number))).map(|r| r.ok().and(Some(number)))
            }
            (false, false) => Some(chan.try_recv()).filter(|r| *r != Err(Empty)).map(Result::ok),
        };
        return moved.map(|moved| (arm, moved));
    }
    let mut select = Select::new();
    for &arm in arms {
        if arm.sends {
            select.send(&chans[arm.chan], number, move |sent| (arm, sent.ok().map(|()| number)));
        } else {
            select.recv(&chans[arm.chan], move |value| (arm, value));
        }
    }
    if waits { Some(select.wait()) } else { select.try_wait() }
}

#[derive(Default)]
struct Model {
    capacities: [usize; CHANNELS],
    buffers: [VecDeque<usize>; CHANNELS],
    closed: [bool; CHANNELS],
    /// By number, which is their order of arrival.
    parked: BTreeMap<usize, Vec<Arm>>,
    outcomes: Outcomes,
}

impl Model {
    fn partner(&self, arm: Arm) -> Option<(usize, Arm)> {
        let opposite = Arm { sends: !arm.sends, ..arm };
        self.parked.iter().find(|(_, arms)| arms.contains(&opposite)).map(|(&number, _)| (number, opposite))
    }

    fn is_ready(&self, arm: Arm) -> bool {
        let buffered = self.buffers[arm.chan].len();
        let buffer_allows = if arm.sends { buffered < self.capacities[arm.chan] } else { buffered > 0 };
        buffer_allows || self.closed[arm.chan] || self.partner(arm).is_some()
    }

    /// Where several arms could win, it follows the real choice if that is one of them.
    fn choose(candidates: impl Iterator<Item = Arm>, real: Option<&Outcome>) -> Option<Arm> {
        candidates.max_by_key(|&arm| matches!(real, Some(Some((winner, _))) if *winner == arm))
    }

    fn finish(&mut self, number: usize, arm: Arm, value: Option<usize>) {
        self.parked.remove(&number);
        self.outcomes.insert(number, Some((arm, value)));
    }

    /// Every value goes through the buffer, which for a moment may be over its capacity.
    fn transfer(&mut self, number: usize, arm: Arm) {
        let value = match arm.sends {
            true if self.closed[arm.chan] => None,
            true => Some(number).inspect(|&value| self.buffers[arm.chan].push_back(value)),
            false => self.buffers[arm.chan].pop_front(),
        };
        self.finish(number, arm, value);
    }

    fn select(&mut self, number: usize, arms: &[Arm], waits: bool, real: &Outcomes) {
        match Model::choose(arms.iter().copied().filter(|&arm| self.is_ready(arm)), real.get(&number)) {
            Some(arm) => {
                let mut parties: Vec<_> = self.partner(arm).into_iter().chain([(number, arm)]).collect();
                parties.sort_by_key(|(_, arm)| !arm.sends);
                parties.into_iter().for_each(|(number, arm)| self.transfer(number, arm));
            }
            None if waits => drop(self.parked.insert(number, arms.to_vec())),
            None => drop(self.outcomes.insert(number, None)),
        }
    }

    fn close(&mut self, chan: usize, real: &Outcomes) {
        self.closed[chan] = true;
        for (number, arms) in self.parked.clone() {
            if let Some(arm) = Model::choose(arms.into_iter().filter(|arm| arm.chan == chan), real.get(&number)) {
                self.finish(number, arm, None);
            }
        }
    }
}

fn check(capacities: [usize; CHANNELS], steps: Vec<Step>) -> Result<(), TestCaseError> {
    let (chans, reports) = (capacities.map(Chan::new), Chan::new(usize::MAX));
    let (mut model, mut real) = (Model { capacities, ..Model::default() }, Outcomes::new());
    for (number, step) in steps.into_iter().chain((0..CHANNELS).map(Step::Close)).enumerate() {
        match step.clone() {
            Step::Close(chan) => chans[chan].close(),
            Step::Select { arms, waits } => {
                let (chans, reports) = (chans.clone(), reports.clone());
                go(move || reports.send((number, perform(&chans, number, &arms, waits))));
            }
        }
        let_others_park();
        real.extend(reports.try_iter());
        match step {
            Step::Close(chan) => model.close(chan, &real),
            Step::Select { arms, waits } => model.select(number, &arms, waits, &real),
        }
        prop_assert_eq!(&real, &model.outcomes, "after step {}", number);
        prop_assert_eq!(chans.each_ref().map(Chan::len), model.buffers.each_ref().map(VecDeque::len));
    }
    prop_assert_eq!(chans.map(VecDeque::from_iter), model.buffers);
    Ok(())
}

#[test]
fn random_programs_do_what_the_model_does() {
    let arm = (0..CHANNELS, any::<bool>()).prop_map(|(chan, sends)| Arm { chan, sends });
    let step = prop_oneof![
        30 => (vec(arm, 1..4), prop::bool::weighted(0.8)).prop_map(|(arms, waits)| Step::Select { arms, waits }),
        1 => (0..CHANNELS).prop_map(Step::Close),
    ];
    let programs = (prop::array::uniform(prop_oneof![Just(0), 1..3_usize]), vec(step, 0..50));
    let config = Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let runtime = capped(1);
    let run = |(capacities, steps)| runtime.run(|| check(capacities, steps));
    watchdog(|| TestRunner::new(config).run(&programs, run).unwrap());
}
