//! Selecting on the end of a goroutine.

use super::{Chan, Core, Receivable, Receiver};
use crate::goroutine::join::JoinHandle;
use crate::goroutine::watchers::EndSignal;

impl EndSignal for Receiver<()> {
    fn raise(&self) {
        self.0.close();
    }
}

impl<T> JoinHandle<T> {
    /// A channel that is closed once `join` would return at once. Never parks.
    ///
    /// The handle itself stands for this channel in a `recv` arm.
    ///
    /// ```
    /// use gopark::{go, select, time};
    ///
    /// # gopark::run(|| {
    /// let worker = go(|| 6 * 7);
    /// select! {
    ///     recv(worker) => assert_eq!(worker.join().unwrap(), 42),
    ///     recv(time::after(time::Duration::from_secs(60))) => panic!("too slow"),
    /// }
    /// # });
    /// ```
    pub fn done(&self) -> &Receiver<()> {
        self.end_signal(|| Chan::new(0).into())
    }
}

impl<T> Receivable for JoinHandle<T> {
    type Item = ();

    fn receiving_core(&self) -> Option<&Core<()>> {
        self.done().receiving_core()
    }
}
