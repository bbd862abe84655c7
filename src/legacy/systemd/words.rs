//! systemd's quoting, `%` specifiers and `$` references.

use crate::legacy::launch::{Fault, Reader, Variables, check_size, is_variable_name};

/// Splits at blanks, outside quotes. shlex has a shell's rules: it knows no `\s`, and drops all after a `#`.
pub fn split(text: &str) -> Result<Vec<String>, String> {
    let (mut words, mut current, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(current.take());
            continue;
        }
        let word = current.get_or_insert_default();
        match c {
            '\\' => match chars.next() {
                Some('n') => word.push('\n'),
                Some('t') => word.push('\t'),
                Some('s') => word.push(' '),
                Some(c @ ('\\' | '"' | '\'' | ' ' | ';')) => word.push(c),
                Some(c) if c.is_ascii_alphanumeric() => {
                    return Err(format!("the escape \\{c} is not read; write the character itself"));
                }
                other => word.extend(std::iter::once('\\').chain(other)),
            },
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ => word.push(c),
        }
    }
    words.extend(current);
    quote.map_or(Ok(words), |quote| Err(format!("a {quote} is never closed; close it")))
}

pub fn with_specifiers(reader: &mut Reader, unit: &str, text: &str) -> Result<String, Fault> {
    let stem = unit.strip_suffix(".service").unwrap_or(unit);
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let (mut out, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        if c != '%' {
            out.push(c);
            continue;
        }
        let value = match chars.next() {
            None | Some('%') => "%".to_owned(),
            Some('n') => unit.to_owned(),
            Some('N') => stem.to_owned(),
            Some('p') => prefix.to_owned(),
            Some('i') if !instance.is_empty() => instance.to_owned(),
            Some('E') => "/etc".to_owned(),
            Some('L') => "/var/log".to_owned(),
            Some('S') => "/var/lib".to_owned(),
            Some('t') => "/run".to_owned(),
            Some('H') => reader.host_name("%H")?,
            Some('l') => reader.host_name("%l")?.split('.').next().unwrap_or_default().to_owned(),
            Some(other) => {
                return Err(Fault::Missing(format!("the value of %{other} is not known here; write it out")));
            }
        };
        reader.expanded += value.len();
        check_size(reader.expanded)?;
        out += &value;
    }
    Ok(out)
}

/// `$NAME` as a whole word is split into arguments, and `${NAME}` anywhere is not.
pub fn with_variables(reader: &mut Reader, words: &[String], env: &Variables) -> Result<Vec<String>, Fault> {
    let (mut expanded, mut size) = (Vec::new(), 0);
    let mut lookup = |name: &str| {
        size += env.get(name).map_or(0, String::len);
        check_size(size).map(|()| env.get(name))
    };
    for word in words {
        if let Some(name) = word.strip_prefix('$').filter(|name| is_variable_name(name)) {
            match lookup(name)? {
                Some(value) => expanded.extend(split(value)?),
                // Packaged units end in such a variable for extra flags, which is seldom set.
                None if expanded.last().is_some_and(|last| !last.starts_with('-') || last.contains('=')) => {
                    reader.note(format!("nothing defines ${name} in ExecStart, so it adds no flags"));
                }
                None => return Err(Fault::undefined(name)),
            }
            continue;
        }
        let (mut out, mut rest) = (String::new(), word.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            out.push_str(before);
            let reference = after.strip_prefix('{').and_then(|after| {
                let (name, after) = after.split_at(after.find(['}', '$'])?);
                Some((name, after.strip_prefix('}')?))
            });
            if let Some((name, after)) = reference.filter(|(name, _)| is_variable_name(name)) {
                out.push_str(lookup(name)?.ok_or_else(|| Fault::undefined(name))?);
                rest = after;
            } else {
                out.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        expanded.push(out + rest);
    }
    Ok(expanded)
}
