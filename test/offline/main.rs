//! The offline commands, run as a user runs them.
#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

mod fake_api;
mod inputs;
mod layers;
mod lost_answers;
mod mock;
mod storage;
mod templates;
mod truth;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn warden(args: &[&str], input: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etcd-warden"));
    command
        .args(args)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("KUBECONFIG", "/nonexistent")
        .env_remove("AWS_ACCESS_KEY_ID");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse the input before it has read all of it.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

#[track_caller]
fn works(args: &[&str], input: &str) -> String {
    let run = warden(args, input);
    assert_eq!(run.code, 0, "{}", run.err);
    run.out
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}

fn cluster(members: usize) -> String {
    let nodes: String = (1..=members).map(|n| format!("  - {{name: cp{n}, address: 10.0.0.{n}}}\n")).collect();
    format!(
        "apiVersion: etcd-warden.io/v1alpha1\nkind: EtcdCluster\nmetadata: {{name: cluster}}\nspec:\n  image: etcd:3.5.30\n  nodes:\n{nodes}"
    )
}

/// This file is never regenerated: other bytes would restart every member of every cluster.
#[test]
fn template_version_1_never_changes_its_output() {
    assert_eq!(works(&["render", "-f", "test/golden/every-field.yaml"], ""), read("test/golden/every-field.v1.yaml"));
}

#[test]
fn only_bootstrap_gives_a_manifest_that_can_found_a_cluster() {
    for members in 1..=7 {
        let steady = works(&["render", "-f", "-"], &cluster(members));
        assert_eq!(steady.matches("--initial-cluster-state=existing").count(), members);
        assert!(steady.contains("\"--initial-cluster=cp1=https://10.0.0.1:2380\""));

        let first = works(&["render", "-f", "-", "--bootstrap", "--node", "cp1"], &cluster(members));
        let all: Vec<_> = (1..=members).map(|n| format!("cp{n}=https://10.0.0.{n}:2380")).collect();
        assert!(
            first.contains("--initial-cluster-state=new")
                && first.contains(&format!("\"--initial-cluster={}\"", all.join(",")))
        );
        assert_eq!(documents(&first).len(), 1);
    }
}

#[test]
fn bad_input_names_the_file_and_the_place_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (folder.path().join("cluster.yaml"), folder.path().join("out"));
    let inputs = [
        (cluster(8), "spec.nodes: list at most 7"),
        (cluster(0), "spec.nodes"),
        (cluster(2) + "  - {name: cp3}\n", "spec.nodes[cp3]"),
        (cluster(2) + "  - {name: cp3, address: a, base: {name: cp1}}\n", "cp1 has cp1 too"),
        (cluster(1) + "  rolout: {}\n", "line 8 column 3; did you mean `rollout`?"),
        (cluster(1) + "  rollout: {paused: 3}\n", "spec.rollout.paused: invalid type"),
        (cluster(1).replace("name: cluster", "name: mine"), "metadata.name"),
        (cluster(1) + "---\n" + &cluster(1), "2 documents"),
        (cluster(1) + &"#".repeat(1 << 20), "1 MiB"),
        (String::new(), "empty"),
    ];
    for (input, message) in inputs {
        fs::write(&file, input).unwrap();
        let run = warden(&["render", "-f", file.to_str().unwrap(), "--out", out.to_str().unwrap()], "");
        assert_eq!((run.code, run.out.as_str(), out.exists()), (1, "", false));
        assert!(run.err.contains("cluster.yaml") && run.err.contains(message), "{message}: {}", run.err);
    }
}

#[test]
fn line_ends_a_byte_order_mark_and_empty_documents_change_nothing() {
    let clean = works(&["render", "-f", "-"], &cluster(3));
    for input in [
        cluster(3).replace('\n', "\r\n"),
        format!("\u{feff}{}", cluster(3)),
        format!("---\n# note\n---\n{}---\n", cluster(3)),
    ] {
        assert_eq!(works(&["render", "-f", "-"], &input), clean);
    }
}

#[test]
fn a_rendered_manifest_imports_and_renders_to_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = works(
        &["render", "-f", "examples/cluster.yaml", "--node", "cp2", "--out", folder.path().to_str().unwrap()],
        "",
    );
    let imported = works(&["import", path.trim_end()], "");
    assert_eq!(works(&["render", "-f", "-"], &imported), fs::read_to_string(path.trim_end()).unwrap());
}

#[test]
fn manifests_prints_what_kustomize_applies_with_the_crds_first() {
    let files = documents(&read("deploy/kustomization.yaml")).remove(0)["resources"].as_array().unwrap().clone();
    let applied: Vec<_> =
        files.iter().flat_map(|file| documents(&read(&format!("deploy/{}", file.as_str().unwrap())))).collect();
    assert_eq!(documents(&works(&["manifests"], "")), applied);
    assert_eq!(applied[0]["kind"], "CustomResourceDefinition");
    let other = works(&["manifests", "--image", "example.com/warden:1"], "");
    assert_eq!((other.matches("example.com/warden:1").count(), other.contains("localhost/etcd-warden")), (2, false));
}

#[test]
fn wrong_usage_exits_with_2_and_a_failure_with_1() {
    assert_eq!(warden(&["render"], "").code, 2);
    assert_eq!(warden(&["manifests", "--image", "a b"], "").code, 2);
    assert_eq!(warden(&["repair", "--set", "max-wals"], "").code, 2);
    let refused = warden(&["repair", "--set", "data-dir=/tmp"], "");
    assert!(refused.code == 1 && refused.err.contains("--set data-dir"), "{}", refused.err);
    let lost = warden(&["status"], "");
    assert!(lost.code == 1 && lost.err.contains("--kubeconfig"), "{}", lost.err);
}

#[test]
fn the_readmes_spec_is_valid() {
    let readme = read("README.md");
    let example = readme.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let manifest = works(&["render", "-f", "-"], &format!("{example}  nodes: [{{name: cp1, address: 10.0.0.1}}]\n"));
    assert!(manifest.contains("--quota-backend-bytes=8589934592"));
}

#[test]
fn a_pki_is_private_complete_and_never_overwritten() {
    use std::os::unix::fs::PermissionsExt;
    let out = tempfile::tempdir().unwrap();
    let args = ["render", "-f", "-", "--bootstrap", "--pki", "--out", out.path().to_str().unwrap()];
    let written = works(&args, &cluster(3));
    assert_eq!(written.lines().count(), 3 * 11);
    assert!(written.lines().all(|path| fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0));
    let ca = |node: &str| fs::read(out.path().join(node).join("root/etc/kubernetes/pki/etcd/ca.crt")).unwrap();
    let (first, again) = (ca("cp1"), warden(&args, &cluster(3)));
    assert!(again.code == 1 && again.err.contains("never overwritten"), "{}", again.err);
    assert!(ca("cp1") == first && ca("cp3") == first);
}

#[test]
fn a_mistake_in_a_day_two_section_names_its_field() {
    for (section, field) in [
        ("backup: {schedule: '0 0 30 2 *'}", "spec.backup.schedule"),
        ("backup: {schedule: daily}", "spec.backup.schedule"),
        ("backup: {keep: 0}", "spec.backup.keep"),
        ("backup: {directory: backups}", "spec.backup.directory"),
        ("backup: {ageRecipients: [AGE-SECRET-KEY-1HUSH]}", "spec.backup.ageRecipients[0]"),
        ("backup: {beforeUpgrade: S3}", "spec.backup.beforeUpgrade"),
        ("backup: {s3: {bucket: 's3://b', secretName: s}}", "spec.backup.s3.bucket"),
        ("backup: {s3: {bucket: b, secretName: s, endpoint: 's3.example.com:9000'}}", "spec.backup.s3.endpoint"),
        ("backup: {s3: {bucket: b}}", "spec.backup.s3.secretName"),
        ("backup: {s3: {bucket: b, secretName: s, proxy: 'http://me:HUSH@proxy:3128'}}", "spec.backup.s3.proxy"),
        ("backup: {s3: {bucket: b, secretName: s, proxy: 'proxy:3128'}}", "spec.backup.s3.proxy"),
        (
            "backup: {s3: {bucket: b, secretName: s, metadataEndpoint: 'http://[::1]'}}",
            "spec.backup.s3.metadataEndpoint",
        ),
        ("backup: {retention: 3}", "retention"),
        ("certificates: {validityDays: 30}", "spec.certificates.validityDays"),
        ("defrag: {minFreePercent: 0}", "spec.defrag.minFreePercent"),
    ] {
        let run = warden(&["render", "-f", "-"], &format!("{}  {section}\n", cluster(1)));
        assert!(run.code == 1 && run.err.contains(field) && !run.err.contains("HUSH"), "{section}: {}", run.err);
    }
}

#[test]
fn day_two_sections_change_no_manifest() {
    let sections = "  backup: {schedule: '@hourly'}\n  membership: {autoRepair: true}\n  defrag: {enabled: false}\n";
    assert_eq!(works(&["render", "-f", "-"], &(cluster(3) + sections)), works(&["render", "-f", "-"], &cluster(3)));
}

#[test]
fn a_file_that_is_no_snapshot_and_a_bucket_without_keys_are_refused() {
    let run = warden(&["backup", "verify", "./Cargo.toml"], "");
    assert!(run.code == 1 && run.err.contains("no etcd snapshot"), "{}", run.err);
    let run = warden(&["backup", "list", "--from", "s3://b", "--s3-endpoint", "http://127.0.0.1:1"], "");
    assert!(run.code == 1 && run.err.contains("AWS_ACCESS_KEY_ID"), "{}", run.err);
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(works(&["completions", shell], "").contains("for-restore"), "{shell}");
    }
}

#[test]
fn no_color_turns_colour_off() {
    let has_colour = |no_color| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_etcd-warden"));
        let help = command.arg("--help").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
        help.stdout.contains(&0x1b)
    };
    assert_eq!(["", "1"].map(has_colour), [true, false]);
}
