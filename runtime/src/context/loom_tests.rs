//! Cancelling, against looking, adding a child, adding a callback and calling one off.

use super::{Cancel, Context, Error};
use crate::chan::TryRecvError;
use crate::shim::model::{Plain, check, spawn};
use std::sync::Arc;

fn root() -> Arc<(Context, Cancel)> {
    Arc::new(Context::background().with_cancel())
}

fn is_closed(context: &Context) -> bool {
    context.done().try_recv() == Err(TryRecvError::Disconnected)
}

#[test]
fn the_error_and_the_closed_channel_are_never_seen_apart() {
    let lookers: [fn(&Context); 2] = [
        |context| assert!(context.err().is_none() || is_closed(context)),
        |context| assert!(!is_closed(context) || context.err() == Some(Error::Canceled)),
    ];
    for (look, has_looked_before) in lookers.into_iter().flat_map(|look| [(look, false), (look, true)]) {
        check(4, move || {
            let root = root();
            // Then the next look at the channel needs no lock.
            assert!(!(has_looked_before && is_closed(&root.0)));
            let looker = spawn(&root, move |(context, _)| look(context));
            root.1.cancel();
            looker.join().unwrap();
        });
    }
}

#[test]
fn a_child_that_is_made_during_a_cancellation_ends() {
    check(4, || {
        let root = root();
        let canceller = spawn(&root, |(_, cancel)| cancel.cancel());
        let (child, _cancel) = root.0.with_cancel();
        canceller.join().unwrap();
        assert!(child.err().is_some() && is_closed(&child));
    });
}

#[test]
fn neither_of_two_cancellers_returns_while_a_descendant_is_live() {
    check(3, || {
        let root = root();
        let (child, _cancel_child) = root.0.with_cancel();
        let (grandchild, _cancel_grandchild) = child.with_cancel();
        let cancel = move |(_, cancel): &(Context, Cancel)| {
            cancel.cancel();
            assert!(grandchild.err().is_some());
        };
        let other = spawn(&root, cancel.clone());
        cancel(&root);
        other.join().unwrap();
    });
}

#[test]
fn a_callback_runs_once_unless_it_is_stopped_in_time() {
    for is_stopped in [false, true] {
        check(4, move || {
            let (root, runs) = (root(), Arc::new(Plain::default()));
            let (canceller, count) = (spawn(&root, |(_, cancel)| cancel.cancel()), runs.clone());
            let mut callback = Some(root.0.on_done(move || count.add(1)));
            let was_in_time = callback.take_if(|_| is_stopped).is_some_and(|callback| callback.stop());
            canceller.join().unwrap();
            assert_eq!(runs.get(), usize::from(!was_in_time));
        });
    }
}
