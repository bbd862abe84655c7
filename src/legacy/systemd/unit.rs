//! A unit's `[Service]` section, with its drop-ins laid over it.

use std::collections::BTreeMap;

use crate::legacy::STANDARD_INPUT;
use crate::legacy::launch::{Reader, file_name};
use crate::legacy::view::{View, folder_of};

/// Where systemd looks, the strongest first.
pub const UNIT_FOLDERS: [&str; 6] = [
    "/etc/systemd/system.control",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

#[derive(Default)]
pub struct Service {
    /// Such as `etcd.service`.
    pub name: String,
    /// Every value of each directive, in order.
    pub directives: BTreeMap<String, Vec<String>>,
}

pub fn is_unit(text: &str) -> bool {
    text.lines().any(|line| line.trim() == "[Service]")
}

impl Service {
    pub fn load(reader: &mut Reader, path: &str, text: &str) -> Result<Self, String> {
        if path == STANDARD_INPUT {
            reader
                .note("assumed that the unit is etcd.service, and that its drop-ins follow it, as in `systemctl cat`");
            let mut service = Self { name: "etcd.service".into(), ..Self::default() };
            service.add(text);
            return Ok(service);
        }
        let mut service = Self { name: file_name(path).to_owned(), ..Self::default() };
        let own_folder = folder_of(path);
        let mut folders = UNIT_FOLDERS.to_vec();
        match folders.iter().position(|folder| *folder == own_folder) {
            None => folders.push(own_folder),
            Some(rank) => {
                // /lib is commonly a link to /usr/lib.
                let mut stronger = folders.iter().take(rank).map(|folder| format!("{folder}/{}", service.name));
                if let Some(other) =
                    stronger.find(|other| View::Host.read(reader.files, other).is_ok_and(|other| other != text))
                {
                    reader.note(format!("systemd uses {other} in place of this file"));
                }
            }
        }
        service.add(text);
        for path in drop_ins(reader, &folders, &service.name).into_values() {
            service.add(&View::Host.read(reader.files, &path)?);
        }
        Ok(service)
    }

    pub fn all(&self, directive: &str) -> &[String] {
        self.directives.get(directive).map_or(&[], Vec::as_slice)
    }

    pub fn last(&self, directive: &str) -> Option<&str> {
        self.all(directive).last().map(String::as_str)
    }

    fn add(&mut self, text: &str) {
        let (mut is_service, mut joined) = (false, String::new());
        // The empty line ends a continuation that dangles at the end of the file.
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).chain([""]) {
            let backslashes = line.len() - line.trim_end_matches('\\').len();
            if let Some(start) = line.strip_suffix('\\').filter(|_| backslashes % 2 == 1) {
                joined.extend([start, " "]);
                continue;
            }
            let line = std::mem::take(&mut joined) + line;
            if line.starts_with('[') {
                is_service = line == "[Service]";
            } else if let Some((name, value)) = line.split_once('=').filter(|_| is_service) {
                match value.trim() {
                    "" => drop(self.directives.remove(name.trim())),
                    value => self.directives.entry(name.trim().to_owned()).or_default().push(value.to_owned()),
                }
            }
        }
    }
}

/// By file name, which is the order in which they apply. Of two with one name, the stronger folder's counts.
fn drop_ins(reader: &Reader, folders: &[&str], unit: &str) -> BTreeMap<String, String> {
    let prefixes = unit.rmatch_indices(['@', '-']).map(|(index, _)| format!("{}.service", &unit[..=index]));
    let names: Vec<_> = std::iter::once(unit.to_owned()).chain(prefixes).collect();
    let own = folders.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}.d")));
    let mut found = BTreeMap::new();
    for folder in own.chain(folders.iter().map(|folder| format!("{folder}/service.d"))) {
        for name in
            reader.files.list(&folder).into_iter().filter(|name| name.ends_with(".conf") && !name.starts_with('.'))
        {
            found.entry(name).or_insert_with_key(|name| format!("{folder}/{name}"));
        }
    }
    found
}
