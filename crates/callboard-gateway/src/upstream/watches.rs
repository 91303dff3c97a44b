//! The URIs that clients are subscribed to, each passed on to the server for as long as any is.

use std::sync::Arc;

use super::Upstream;

const MOST_WATCHED: usize = 10_000;

/// One client's subscription.
pub(super) struct Watch {
    upstream: Arc<Upstream>,
    uri: Arc<str>,
}

impl Watch {
    pub(super) fn new(upstream: &Arc<Upstream>, uri: &str) -> Option<Self> {
        let mut watched = upstream.watched.lock();
        let uri = match watched.get_key_value(uri) {
            Some((known, _)) => known.clone(),
            None if watched.len() >= MOST_WATCHED => return None,
            None => {
                let uri = uri.into();
                upstream.links().iter().for_each(|link| link.watch_resource(&uri));
                uri
            }
        };
        *watched.entry(uri.clone()).or_default() += 1;
        Some(Self { upstream: upstream.clone(), uri })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.upstream.watched.lock();
        let Some(count) = watched.get_mut(&self.uri) else { return };
        *count -= 1;
        if *count == 0 {
            watched.remove(&self.uri);
            self.upstream.links().iter().for_each(|link| link.unwatch_resource(&self.uri));
        }
    }
}
