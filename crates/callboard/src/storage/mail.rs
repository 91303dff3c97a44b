//! Letters between the processes that share a store. They are rows, so they survive an outage.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Storage, StoreResult};
use crate::runtime::Extension;

/// Time for a live member to renew its lease once the store is back.
const RENEWED_WITHIN: Duration = Duration::from_secs(2);

type Reader = Box<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Mail {
    pub(crate) storage: Arc<Storage>,
    readers: RwLock<Vec<Reader>>,
}

pub(crate) fn to_json(data: &impl Serialize) -> String {
    serde_json::to_string(data).expect("it is plain data")
}

impl Mail {
    pub(crate) fn new(storage: Arc<Storage>) -> Arc<Self> {
        Arc::new(Self { storage, readers: RwLock::default() })
    }

    /// Has `read` take each letter that is an `L`. One that no reader knows, as from a later
    /// release during an upgrade, is passed over.
    pub(crate) fn on<L: DeserializeOwned>(&self, read: impl Fn(L) + Send + Sync + 'static) {
        self.readers.write().push(Box::new(move |json| _ = serde_json::from_str(json).map(&read)));
    }

    /// Gives false if the member is gone.
    pub(crate) async fn send(&self, to: &str, letter: &impl Serialize) -> StoreResult<bool> {
        self.storage.store.send(to, to_json(letter)).await
    }

    /// Tries again if the member seems gone, since after an outage every lease has run out.
    pub(crate) async fn insist(&self, to: &str, it: &impl Serialize) -> StoreResult<bool> {
        if self.send(to, it).await? {
            return Ok(true);
        }
        tokio::time::sleep(RENEWED_WITHIN).await;
        self.send(to, it).await
    }

    /// Says whether more may be waiting.
    pub(crate) async fn collect(&self) -> StoreResult<bool> {
        let read = |json: String| self.readers.read().iter().for_each(|read| read(&json));
        self.storage.store.collect(read).await
    }
}

impl Extension for Arc<Mail> {
    fn close(&self) {
        self.readers.write().clear();
    }
}
