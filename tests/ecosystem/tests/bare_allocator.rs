//! An allocator that keeps a heap for each thread, with no wrapper.

#[path = "../../locals/fixtures.rs"]
mod fixtures;
#[path = "../../support/mod.rs"]
mod support;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[test]
fn one_message_names_the_cure() {
    let output = support::in_child(|command| command, || fixtures::on_all_procs(|| fixtures::burst(20, || ())));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.matches("gopark::alloc::PerThread").count() == 1, "{errors}");
}
