//! The files that these read are never written again: every later release must read them.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::journal::Journal;
use super::messages::{KeeperStatus, ToKeeper};

/// Whether `written` has all that `read` had. It may add the defaults of later fields.
fn holds(written: &Value, read: &Value) -> bool {
    match (written, read) {
        (Value::Object(_), Value::Object(read)) => read.iter().all(|(key, value)| holds(&written[key], value)),
        (Value::Array(written), Value::Array(read)) => {
            written.len() == read.len() && written.iter().zip(read).all(|(written, read)| holds(written, read))
        }
        _ => written == read,
    }
}

fn each_line_opens_whole<T: Serialize + DeserializeOwned>(lines: &str) {
    assert!(!lines.is_empty());
    for line in lines.lines() {
        let written = serde_json::to_value(serde_json::from_str::<T>(line).unwrap()).unwrap();
        assert!(holds(&written, &serde_json::from_str(line).unwrap()), "{line}\nbecame\n{written}");
    }
}

#[test]
fn a_journal_opens_whole_in_each_phase_and_stage() {
    each_line_opens_whole::<Journal>(include_str!("../../test/golden/journals.v2.jsonl"));
}

#[test]
fn messages_on_the_socket_keep_their_names() {
    each_line_opens_whole::<ToKeeper>(include_str!("../../test/golden/socket.jsonl"));
    each_line_opens_whole::<KeeperStatus>(include_str!("../../test/golden/keeper-status.jsonl"));
}
