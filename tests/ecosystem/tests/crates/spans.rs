//! `tracing`, with more goroutines than its registry could have threads. Each test sets the global subscriber.

use crate::fixtures::*;
use crate::support::{alone, in_child};
use gopark::{Chan, go, yield_now};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use tracing::{Level, Span, Subscriber, debug, debug_span, info, info_span, span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, fmt};

const MANY: usize = 20_000;

/// Runs `f` inside a span on each of `MANY` goroutines, once all of them are in theirs.
fn serve_many(f: impl Fn(usize) + Sync) {
    #[tracing::instrument(skip(all_started, f))]
    fn request(number: usize, all_started: &Barrier, f: impl Fn(usize)) {
        all_started.wait();
        f(number);
    }
    let all_started = Barrier::new(MANY);
    together(MANY, |number| request(number, &all_started, &f));
}

/// Checks that `body` prints each of `lines`, with `#` for the number, once for each goroutine.
fn prints(lines: &[&str], body: impl FnOnce()) {
    let output = in_child(|command| command.env("NO_COLOR", "1").env_remove("RUST_LOG"), body);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{errors}");
    let text = String::from_utf8(output.stdout).unwrap();
    let is_level = |word: &&str| ["INFO", "DEBUG", "WARN"].contains(word);
    let from_level =
        |line: &str| line.split_whitespace().skip_while(|word| !is_level(word)).collect::<Vec<_>>().join(" ");
    let mut printed: Vec<_> = text.lines().map(from_level).filter(|line| !line.is_empty()).collect();
    let for_one = |number: usize| lines.iter().map(move |line| line.replace('#', &number.to_string()));
    let mut expected: Vec<_> = (0..MANY).flat_map(for_one).collect();
    printed.sort();
    expected.sort();
    assert_eq!(printed.len(), expected.len(), "{:?}", printed.first());
    assert_eq!(printed.iter().zip(&expected).find(|(printed, expected)| printed != expected), None);
}

#[test]
fn each_event_is_in_its_own_goroutines_span() {
    prints(&["INFO request{number=#}: t: a #", "INFO request{number=#}:inner: t: b #"], || {
        fmt::init();
        gopark::run(|| {
            serve_many(|number| {
                info!(target: "t", "a {number}");
                let _inner = info_span!("inner").entered();
                yield_now();
                info!(target: "t", "b {number}");
            })
        });
    });
}

#[test]
fn so_is_each_record_of_log() {
    prints(&["WARN request{number=#}: t: #"], || {
        fmt::init();
        runtime(8).run(|| serve_many(|number| log::warn!(target: "t", "{number}")));
    });
}

#[test]
fn the_subscriber_may_be_set_after_goroutines_have_started() {
    prints(&["INFO root:late{number=#}: t: #"], || {
        runtime(2).run(|| {
            let (all_started, all_inside) = (Barrier::new(MANY + 1), Barrier::new(MANY));
            let root = gopark::sync::RwLock::new(Span::none());
            let mut not_yet = root.write();
            gopark::scope(|scope| {
                scope.go(|| {
                    together(MANY, |number| {
                        all_started.wait();
                        let _span = info_span!(parent: &root.read().clone(), "late", number).entered();
                        all_inside.wait();
                        info!(target: "t", "{number}");
                    })
                });
                all_started.wait();
                fmt::init();
                *not_yet = info_span!("root");
                drop(not_yet);
            });
        });
    });
}

#[test]
fn a_goroutine_may_set_it_and_hand_out_spans_without_parking() {
    alone(|| {
        gopark::Runtime::builder().procs(1).max_threads(1).build().unwrap().run(|| {
            tracing_subscriber::registry().with(LevelFilter::INFO).init();
            let all_closed = &Barrier::new(MANY);
            gopark::scope(|scope| {
                for span in (0..MANY).map(|_| info_span!("job")) {
                    scope.go(move || (drop(span), all_closed.wait()));
                }
            });
        });
    });
}

#[test]
fn each_layer_keeps_its_filter() {
    let lines = ["INFO request{number=#}: t: #", "INFO request{number=#}:fine: #", "DEBUG request{number=#}:fine: #"];
    prints(&lines, || {
        let coarse = fmt::layer().with_filter(LevelFilter::INFO);
        let fine = fmt::layer().with_target(false).with_filter(LevelFilter::DEBUG);
        tracing_subscriber::registry().with(coarse).with(fine).init();
        runtime(2).run(|| {
            serve_many(|number| {
                let _fine = debug_span!("fine").entered();
                yield_now();
                info!(target: "t", "{number}");
                debug!("{number}");
                assert!(!tracing::enabled!(Level::TRACE));
            })
        });
    });
}

#[test]
fn opentelemetry_gets_each_span_with_its_parent() {
    alone(|| {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(provider.tracer("t"))).init();
        runtime(2).run(|| {
            serve_many(|_| {
                let child = info_span!("child").entered();
                yield_now();
                // One is found by a downcast of the subscriber, and the other in a thread-local.
                let id = |context: opentelemetry::Context| context.span().span_context().span_id();
                assert_eq!(id(child.context()), id(opentelemetry::Context::current()));
            })
        });
        let (children, requests): (Vec<_>, Vec<_>) =
            exporter.get_finished_spans().unwrap().into_iter().partition(|span| span.name == "child");
        let mut traces: HashMap<_, _> =
            requests.iter().map(|span| (span.span_context.trace_id(), span.span_context.span_id())).collect();
        assert_eq!((children.len(), traces.len()), (MANY, MANY));
        for child in children {
            assert_eq!(traces.remove(&child.span_context.trace_id()), Some(child.parent_span_id));
        }
    });
}

#[test]
fn a_layer_may_park_and_a_span_may_end_on_another_goroutine() {
    static CLOSED: AtomicUsize = AtomicUsize::new(0);
    struct Slow;
    impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Slow {
        fn on_new_span(&self, _: &span::Attributes<'_>, id: &span::Id, _: Context<'_, S>) {
            if id.into_u64().is_multiple_of(256) {
                yield_now();
            }
        }

        fn on_close(&self, id: span::Id, context: Context<'_, S>) {
            if CLOSED.fetch_add(1, SeqCst).is_multiple_of(256) {
                yield_now();
            }
            assert!(context.span(&id).is_some());
        }
    }
    alone(|| {
        tracing_subscriber::registry().with(Slow).init();
        runtime(8).run(|| {
            let spans = Chan::new(0);
            let receiver = spans.receiver();
            let closer = go(move || receiver.iter().count());
            serve_many(|_| spans.send(info_span!("child")).unwrap());
            spans.close();
            assert_eq!(closer.join().unwrap(), MANY);
        });
        assert_eq!(CLOSED.load(SeqCst), 2 * MANY);
    });
}

#[test]
fn a_scoped_subscriber_stays_with_its_goroutine() {
    alone(|| {
        let is_scoped = || tracing::dispatcher::get_default(|default| default.is::<LevelFilter>());
        let check = |number: usize| {
            let scoped = tracing_subscriber::registry().with(LevelFilter::WARN);
            let _guard = (number.is_multiple_of(2)).then(|| tracing::subscriber::set_default(scoped));
            change_threads();
            assert_eq!(is_scoped(), number.is_multiple_of(2));
        };
        on_all_procs(|| drop(together(8, check)));
        tracing_subscriber::registry().init();
        on_all_procs(|| drop(together(8, check)));
        runtime(2).run(|| serve_many(|_| assert!(Span::current().id().is_some())));
    });
}
