//! Publish and subscribe: who listens to each topic.

use gopark::net::AnyConn;
use gopark::sync::Mutex;
use gopark::time::{self, Duration};
use gopark::{Chan, select};
use std::collections::HashMap;
use std::sync::Arc;

/// How many messages a subscriber may fall behind, beyond what the kernel buffers.
pub const INBOX_MESSAGES: usize = 64;
/// How long a publisher waits for a subscriber whose inbox is full, so that a burst evicts nobody.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Message {
    pub topic: Vec<u8>,
    pub payload: Vec<u8>,
}

pub struct Subscriber {
    pub conn: AnyConn,
    pub inbox: Chan<Arc<Message>>,
}

#[derive(Default)]
pub struct Broker(Mutex<HashMap<Vec<u8>, Vec<Arc<Subscriber>>>>);

impl Broker {
    pub fn subscribe(&self, topic: &[u8], subscriber: &Arc<Subscriber>) {
        self.0.lock().entry(topic.into()).or_default().push(subscriber.clone());
    }

    pub fn unsubscribe(&self, topic: &[u8], subscriber: &Arc<Subscriber>) {
        let mut topics = self.0.lock();
        let Some(subscribers) = topics.get_mut(topic) else { return };
        subscribers.retain(|other| !Arc::ptr_eq(other, subscriber));
        if subscribers.is_empty() {
            topics.remove(topic);
        }
    }

    /// Returns how many subscribers took the message.
    pub fn publish(&self, message: Message) -> usize {
        // A copy, so that a slow subscriber holds up only those who publish to it.
        let subscribers = self.0.lock().get(&message.topic).cloned().unwrap_or_default();
        let message = Arc::new(message);
        subscribers.iter().filter(|subscriber| subscriber.deliver(&message)).count()
    }
}

impl Subscriber {
    fn deliver(&self, message: &Arc<Message>) -> bool {
        select! {
            send(self.inbox, message.clone()) -> sent => sent.is_ok(),
            recv(time::after(PATIENCE)) => {
                self.inbox.close();
                // This ends its session, wherever that is parked.
                let _ = self.conn.close();
                false
            }
        }
    }
}
