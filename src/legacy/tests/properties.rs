use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::legacy::{import, is_etcd_pod};

/// What means something to one of the parsers.
const TOKENS: [&str; 36] = [
    "\"", "'", "\\", "\\\n", "\n", "\r", "\t", " ", "#", ";", "$", "${", "$(", "$$", "}", ")", "`", "=", ":-", "%",
    "%H", "&&", ">", "*", "-", "--", "/", "..", "é", "\0", "[", ": ", "@", "export ", "etcd", "$@",
];

fn layouts() -> Vec<Vec<(&'static str, &'static str)>> {
    let alone = [KUBEADM, CONFIG, ENV_FILE].map(|text| vec![("/file", text)]);
    [OPENSHIFT.to_vec(), SERVICE.to_vec()].into_iter().chain(alone).collect()
}

fn noise() -> impl Strategy<Value = String> {
    prop::collection::vec(select(&TOKENS[..]), 0..6).prop_map(|tokens| tokens.concat())
}

/// The file as another editor, or a more talkative person, would have left it.
fn retyped(text: &str, line_end: &str, bom: bool, comments: bool) -> String {
    let mut out = String::from(if bom { "\u{feff}" } else { "" });
    for line in text.lines() {
        let starts_entry = line.starts_with(char::is_alphabetic) && !out.trim_end().ends_with('\\');
        if comments && starts_entry {
            out.push_str("\n# it's \"odd\": ETCD_NAME=$(no)\n");
        }
        out.extend([line, "\n"]);
    }
    out.replace('\n', line_end)
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_layout_is_imported_or_refused_and_never_panics(
        layout in select(layouts()),
        damage in prop::collection::vec((any::<Index>(), any::<Index>(), 0..4_usize, noise()), 1..4),
    ) {
        let mut texts: Vec<_> = layout.iter().map(|(_, text)| (*text).to_owned()).collect();
        for (file, place, cut, noise) in damage {
            let text = file.get_mut(&mut texts);
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + cut), &noise);
        }
        let files: Vec<_> = layout.iter().zip(&texts).map(|((path, _), text)| (*path, text.as_str())).collect();
        is_etcd_pod(files[0].1);
        let imported = import(&Disk(&files), files[0].0, &on_node("cp1"));
        prop_assert_eq!(imported.is_ok(), read_first(&files, &on_node("cp1")).is_ok());
    }

    #[test]
    fn noise_never_panics_a_parser(noise in prop::collection::vec(noise(), 1..6).prop_map(|parts| parts.join("A"))) {
        for text in [
            format!("#!/bin/sh\nA=1; etcd {noise}"),
            format!("ETCD_NAME={noise}"),
            format!("[Service]\nEnvironment=A={noise}\nExecStart=/bin/etcd {noise}"),
            format!("[Service]\nEnvironmentFile={noise}"),
            pod(json!({"args": [noise], "env": [{"name": "A", "value": noise}]}), json!({})),
        ] {
            drop(read_first(&[("/file", &text)], &Context::default()));
        }
    }

    #[test]
    fn line_ends_a_bom_and_comments_change_nothing(
        layout in select(layouts()),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        (bom, comments) in any::<(bool, bool)>(),
    ) {
        let texts: Vec<_> = layout.iter().map(|(_, text)| retyped(text, line_end, bom, comments)).collect();
        let files: Vec<_> = layout.iter().zip(&texts).map(|((path, _), text)| (*path, text.as_str())).collect();
        prop_assert_eq!(manageable(&files, &on_node("cp1")), manageable(&layout, &on_node("cp1")));
        prop_assert_eq!(is_etcd_pod(files[0].1), is_etcd_pod(layout[0].1));
    }

    #[test]
    fn quotes_and_tabs_change_no_value(
        value in "[a-zA-Z0-9/:,.=@_é-]{1,12}",
        quote in select(&["", "'", "\""][..]),
        blank in "[ \t]{1,3}",
        comment in select(&["", "# why"][..]),
    ) {
        let (quoted, data) = (format!("{quote}{value}{quote}"), "ETCD_DATA_DIR=/d");
        let variables = format!("{data}\n{blank}ETCD_CORS={quoted}{blank}\n");
        for text in [
            format!("{data}\n{blank}export{blank}ETCD_CORS={quoted}{blank}{comment}\n"),
            format!("#!/bin/sh\n{blank}C={quoted}{blank}{comment}\n{data}{blank}etcd{blank}--cors{blank}\\\n$C"),
            format!("[Service]\nEnvironment={data}\nExecStart{blank}=/bin/etcd{blank}--cors \\\n{blank}{quoted}"),
            format!("[Service]\nExecStart=/bin/etcd\nEnvironment={data}{blank}{quote}ETCD_CORS={value}{quote}"),
            "[Service]\nExecStart=/bin/etcd\nEnvironmentFile=/vars".to_owned(),
        ] {
            let member = manageable(&[("/file", &text), ("/vars", &variables)], &Context::default());
            prop_assert_eq!(arg(&member, "cors"), Some(value.as_str()), "{}", text);
        }
    }
}
