//! What one server in a composition gives to its own handlers.

use std::any::{Any, TypeId};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Middleware;

/// A value that every call shares, from [`Server::state`](crate::Server::state) or
/// [`Server::lifespan`](crate::Server::lifespan). A parameter of this type is not an argument.
#[derive(Debug)]
pub struct State<T>(pub(crate) Arc<T>);

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

type Shared = Arc<dyn Any + Send + Sync>;

/// A mounted server sees its own state first, then that of the servers around it.
#[derive(Default)]
pub(crate) struct Mount {
    pub(crate) parent: Option<Arc<Mount>>,
    /// Goes before the names of its handlers, with the separator and its parents' prefixes.
    pub(crate) prefix: String,
    /// Its own and its parents', outermost first.
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    /// The types of state that its lifespans will provide.
    pub(crate) declared: Vec<TypeId>,
    pub(crate) values: RwLock<Vec<(TypeId, Shared)>>,
}

impl Mount {
    fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |mount| mount.parent.as_deref())
    }

    pub(crate) fn outermost(self: &Arc<Self>) -> &Arc<Self> {
        self.parent.as_ref().map_or(self, Self::outermost)
    }

    pub(crate) fn declares(&self, kind: TypeId) -> bool {
        self.provider(kind).is_some()
    }

    pub(crate) fn provider(&self, kind: TypeId) -> Option<&Self> {
        self.outwards().find(|mount| mount.declared.contains(&kind))
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let wanted = TypeId::of::<T>();
        let found = self.outwards().find_map(|mount| {
            let values = mount.values.read();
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
