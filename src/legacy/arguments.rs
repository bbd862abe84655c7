//! etcd's command line, as Go's flag package reads it.

use super::launch::{Reader, is_etcd};
use crate::settings::flags::{self, Flags, Kind};

pub fn parse(reader: &mut Reader, command: &[String]) -> Result<Flags, String> {
    let mut words = command.iter().map(String::as_str).peekable();
    let program = words.next().unwrap_or_default();
    if !is_etcd(program) {
        return Err(format!("the command runs `{program}`, not etcd; start etcd directly"));
    }
    let mut parsed = Flags::new();
    while let Some(word) = words.next() {
        if word == "--" && words.peek().is_none() {
            break;
        }
        let flag = word.strip_prefix("--").or_else(|| word.strip_prefix('-'));
        let Some(flag) = flag.filter(|flag| flag.starts_with(char::is_alphanumeric)) else {
            return Err(match word {
                "grpc-proxy" | "gateway" => format!("`etcd {word}` is no member; name the file that starts one"),
                _ => format!("{word:?} is not a flag, and etcd would not start; write each flag as --name=value"),
            });
        };
        let (name, value) = match (flag.split_once('='), flags::kind(flag)) {
            (Some(pair), _) => pair,
            (None, Some(Kind::Bool)) => (flag, "true"),
            (None, Some(Kind::Count | Kind::Bytes | Kind::Duration | Kind::Text)) => {
                (flag, words.next().ok_or_else(|| format!("--{flag} has no value; write --{flag}=VALUE"))?)
            }
            (None, None) => (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true")),
        };
        if name.contains(char::is_whitespace) {
            return Err(format!("{word:?} is one argument, and etcd would not start; write it as --name=value"));
        }
        if let Some(earlier) = parsed.get_mut(name).filter(|_| name == flags::GATES_FLAG) {
            // The one flag whose repeats add up.
            earlier.extend([",", value]);
        } else if parsed.insert(name.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            reader.note(format!("--{name} is given more than once; the last, {value:?}, counts"));
        }
    }
    Ok(parsed)
}
