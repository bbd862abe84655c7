//! Advice in a message about a wait. Most waits end by themselves, and advice would only send people to meddle.

/// What follows this is held back.
const MARK: &str = "; if that lasts, ";
/// Longer than any one wait of a healthy adoption, step or join.
pub const LONG_SECONDS: i64 = 60;

/// The message as it is shown once the wait has lasted this many seconds.
pub fn after(message: &str, waited: i64) -> &str {
    message.split_once(MARK).filter(|_| waited < LONG_SECONDS).map_or(message, |(wait, _)| wait)
}
