//! The folders of `src` import as docs/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

const LAYERS: [&str; 3] = [
    "api code ids legacy objects plan render safety settings step wire",
    "agent keeper operator sim",
    "backup cli etcd kube_api linux node pki revive serve undelete usage",
];

fn text_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

fn imports(folder: &str) -> BTreeSet<String> {
    let text = text_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
    let paths = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let names = paths.captures_iter(&text).flat_map(|path| {
        let names = path.get(1).unwrap().as_str().split(['{', ',', '}']);
        names.filter_map(|name| name.trim().split("::").next())
    });
    names.filter(|name| !name.is_empty() && *name != folder).map(Into::into).collect()
}

#[test]
fn no_folder_imports_from_below_or_in_a_circle() {
    let mut known = BTreeSet::new();
    for layer in LAYERS {
        let mut rest: BTreeMap<_, _> = layer.split(' ').map(|folder| (folder, imports(folder))).collect();
        while let Some(folder) = rest.iter().find(|(_, imports)| imports.is_subset(&known)).map(|(folder, _)| *folder) {
            rest.remove(folder);
            known.insert(folder.to_owned());
        }
        assert_eq!(rest, BTreeMap::new());
    }
}

#[test]
fn the_checker_shares_no_code_with_what_it_checks() {
    let imports = imports("sim/check");
    let checked = ["agent", "keeper", "operator", "plan", "safety", "step"];
    assert_eq!(checked.into_iter().find(|name| imports.contains(*name)), None);
}
