//! What one server in a composition gives to its own handlers.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::Middleware;

type Shared = Arc<dyn Any + Send + Sync>;

/// A mounted server sees its own state first, then that of the servers around it.
#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) parent: Option<Arc<Scope>>,
    /// Goes before the names of its handlers, with the separator and its parents' prefixes.
    pub(crate) prefix: String,
    /// Its own and its parents', outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    /// The types of state that its lifespans will provide.
    pub(crate) declared: Vec<TypeId>,
    pub(crate) values: RwLock<Vec<(TypeId, Shared)>>,
}

impl Scope {
    fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    pub(crate) fn declares(&self, kind: TypeId) -> bool {
        self.provider(kind).is_some()
    }

    pub(crate) fn provider(&self, kind: TypeId) -> Option<&Self> {
        self.outwards().find(|scope| scope.declared.contains(&kind))
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let wanted = TypeId::of::<T>();
        let found = self.outwards().find_map(|scope| {
            let values = scope.values.read();
            values.iter().find(|(kind, _)| *kind == wanted).map(|(_, value)| value.clone())
        });
        found?.downcast().ok()
    }

    /// Drops the state, last made first.
    pub(crate) fn clear(&self) {
        let values = std::mem::take(&mut *self.values.write());
        values.into_iter().rev().for_each(drop);
    }
}
