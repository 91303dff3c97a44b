//! The connection that hears of new mail.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio_postgres::AsyncMessage;

use super::ANSWER_WITHIN;
use super::address::Address;

const RECONNECT_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Listener {
    bell: Arc<Notify>,
    task: AbortHandle,
}

impl Listener {
    pub(super) fn start(address: &Arc<Address>, member: &str) -> Self {
        let (address, member, bell) = (address.clone(), member.to_owned(), Arc::new(Notify::new()));
        let rung = bell.clone();
        let task = tokio::spawn(async move {
            loop {
                listen(&address, &member, &rung).await;
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        });
        Self { bell, task: task.abort_handle() }
    }

    pub(super) async fn rung(&self) {
        self.bell.notified().await;
    }

    pub(super) fn stop(&self) {
        self.task.abort();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Returns when the connection is lost.
async fn listen(address: &Address, member: &str, bell: &Notify) {
    let connecting =
        tokio::time::timeout(ANSWER_WITHIN, address.config.connect(address.tls.clone()));
    let Ok(Ok((client, mut connection))) = connecting.await else { return };
    let hear = async {
        while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
            if matches!(message, AsyncMessage::Notification(notice) if notice.payload() == member) {
                bell.notify_one();
            }
        }
    };
    let subscribe = async move {
        // A standby refuses. Dropping the client then ends the connection.
        if client.batch_execute("LISTEN callboard_mail").await.is_err() {
            return None;
        }
        // Mail may have come while no one was listening.
        bell.notify_one();
        Some(client)
    };
    futures_util::future::join(hear, subscribe).await;
}
