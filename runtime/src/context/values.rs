//! A context's values: a list that children extend and share.

use std::any::Any;
use std::iter;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(super) struct Values(Option<Arc<Link>>);

struct Link {
    value: Box<dyn Any + Send + Sync>,
    older: Values,
}

impl Values {
    pub(super) fn with<T: Send + Sync + 'static>(&self, value: T) -> Values {
        Values(Some(Arc::new(Link { value: Box::new(value), older: self.clone() })))
    }

    pub(super) fn get<T: 'static>(&self) -> Option<&T> {
        iter::successors(self.0.as_deref(), |link| link.older.0.as_deref()).find_map(|link| link.value.downcast_ref())
    }
}

impl Drop for Values {
    /// A loop, since the list may be deeper than the stack.
    fn drop(&mut self) {
        while let Some(mut link) = self.0.take().and_then(Arc::into_inner) {
            self.0 = link.older.0.take();
        }
    }
}
