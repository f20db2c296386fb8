//! `defer!`.

/// Runs its body when the enclosing *block* ends, by any path, a panic included.
///
/// Go's `defer` waits for the end of the function. As there, the last one deferred runs first. The
/// body borrows what it names, from here to the end of the block, and it may park.
///
/// ```
/// use gopark::{Chan, defer};
///
/// let results = Chan::new(1);
/// {
///     defer!(results.close());
///     results.send(1).unwrap();
/// }
/// assert_eq!(results.iter().collect::<Vec<_>>(), [1]);
/// ```
#[macro_export]
macro_rules! defer {
    ($($body:tt)*) => {
        let _deferred = $crate::__private::Deferred(::core::option::Option::Some(|| {
            let _ = { $($body)* };
        }));
    };
}

/// Calls its closure when dropped.
#[derive(Debug)]
pub struct Deferred<F: FnOnce()>(pub Option<F>);

impl<F: FnOnce()> Drop for Deferred<F> {
    fn drop(&mut self) {
        if let Some(body) = self.0.take() {
            body();
        }
    }
}
