//! The URIs that clients are subscribed to, each passed on to the server for as long as any is.

use std::sync::Arc;

use super::Hosted;

const MOST_WATCHED: usize = 10_000;

/// One client's subscription.
pub(super) struct Watch {
    hosted: Arc<Hosted>,
    uri: Arc<str>,
}

impl Hosted {
    pub(super) fn watch(self: &Arc<Self>, uri: &str) -> Option<Watch> {
        let mut watched = self.watched.lock();
        let uri = match watched.get_key_value(uri) {
            Some((known, _)) => known.clone(),
            None if watched.len() >= MOST_WATCHED => return None,
            None => {
                let uri = uri.into();
                self.links().iter().for_each(|link| link.watch_resource(&uri));
                uri
            }
        };
        *watched.entry(uri.clone()).or_default() += 1;
        Some(Watch { hosted: self.clone(), uri })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.hosted.watched.lock();
        let Some(count) = watched.get_mut(&self.uri) else { return };
        *count -= 1;
        if *count == 0 {
            watched.remove(&self.uri);
            self.hosted.links().iter().for_each(|link| link.unwatch_resource(&self.uri));
        }
    }
}
