//! Finds in etcd's log the line that says why it exited.

pub const FATAL: u8 = 3;
const MAX_ERROR_CHARS: usize = 400;

/// The last line of the gravest kind, with its gravity.
pub fn last_error<'a>(lines: impl Iterator<Item = &'a str>) -> Option<(u8, String)> {
    let (gravity, line) = lines.filter_map(gravity).max_by_key(|(gravity, _)| *gravity)?;
    Some((gravity, line.chars().take(MAX_ERROR_CHARS).collect()))
}

fn gravity(line: &str) -> Option<(u8, String)> {
    if let Ok(entry) = serde_json::from_str::<serde_json::Value>(line) {
        let (message, error) = (entry["msg"].as_str()?, entry["error"].as_str());
        let gravity = match entry["level"].as_str()? {
            "fatal" | "panic" => FATAL,
            "error" => 2,
            "warn" if error.is_some() => 1,
            _ => return None,
        };
        return Some((gravity, error.map_or_else(|| message.to_owned(), |error| format!("{message}: {error}"))));
    }
    // etcd 3.4's default logger, and Go's runtime and flag parser.
    let marked = [(" C | ", FATAL), (" E | ", 2)]
        .into_iter()
        .find_map(|(mark, gravity)| Some((gravity, line.split_once(mark)?.1)));
    let is_fatal =
        ["panic:", "fatal error:", "flag provided", "invalid ", "exec "].iter().any(|start| line.starts_with(start));
    marked.or(is_fatal.then_some((FATAL, line))).map(|(gravity, text)| (gravity, text.to_owned()))
}
