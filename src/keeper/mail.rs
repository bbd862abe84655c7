//! What has come over the keeper's socket.

use crate::step::Inbox;
use crate::wire::journal::Reply;
use crate::wire::keys::Keys;
use crate::wire::messages::ToKeeper;

/// The keys that the agent last sent, with the uid of their task, or for the change log the name of their Secret.
pub type Delivery = Option<(String, Result<Keys, String>)>;

#[derive(Clone, Default)]
pub struct Mail {
    pub inbox: Inbox,
    pub keys: Delivery,
    pub log_keys: Delivery,
}

impl Mail {
    /// `has_request` belongs to the connection, whose end takes that request back. The reply is a refusal.
    pub fn take(&mut self, message: ToKeeper, has_request: &mut bool) -> Option<Reply> {
        let inbox = &mut self.inbox;
        match message {
            ToKeeper::Orders(orders) => (inbox.orders, inbox.leave) = (*orders, false),
            ToKeeper::Keys(task, keys) => self.keys = Some((task, keys)),
            ToKeeper::LogKeys(secret, keys) => self.log_keys = Some((secret, keys)),
            ToKeeper::Leave => inbox.leave = true,
            // A command that is run again follows the one that was cut off, whose connection may linger.
            ToKeeper::Request(request) if inbox.request.as_ref().is_some_and(|it| it.id == request.id) => {}
            ToKeeper::Request(request) if !*has_request && inbox.request.is_some() => {
                let result = Err("another command is running on this node; wait for it, or interrupt it".to_owned());
                return Some(Reply { request: request.id, result });
            }
            ToKeeper::Request(request) => (*has_request, inbox.request) = (true, Some(request)),
        }
        None
    }
}
