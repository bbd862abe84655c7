//! The commands of docs/recovery.md, as they are written. Those for a lost control plane are in `revival`.

use serde_json::json;

use crate::on_a_restore::assert_is_restored;
use crate::support::lab::Lab;
use crate::support::page::Page;
use crate::support::s3::S3;
use crate::support::{assert_says, printed, until};

#[test]
#[ignore = "slow: make soak"]
fn its_commands_work_as_they_are_written() {
    let mut lab = Lab::adopted();
    lab.keep_to_itself();
    let mut page = Page::of(&lab, "recovery.md", |title| !crate::revival::SECTIONS.contains(&title));
    assert_says(&page.run("cp1", "doctor"), &["it is ready"]);

    for (node, words) in [("cp1", "member replace cp2"), ("cp2", "member replace --local")] {
        lab.wipe("cp2");
        lab.await_status(&["cp2: the data directory", "is empty"]);
        page.run(node, words);
        lab.await_voters();
        lab.settle();
    }

    let carry_on = |page: &mut Page<'_>, node: &str, old_cluster: u64| {
        assert_is_restored(&lab, old_cluster);
        until("every API server is ready", || lab.nodes().iter().all(|node| lab.is_api_ready(node)));
        assert_says(&page.run(node, "etcd-warden status"), &["Restored"]);
        ["get etcdcluster", "rollout resume", "backup save"].iter().for_each(|words| drop(page.run(node, words)));
        lab.settle();
    };
    let old_cluster = lab.ids()[0].1;
    ["cp2", "cp3"].iter().for_each(|node| drop(lab.run(&["halt", node])));
    until("cp1 has lost its quorum", || printed(&lab.warden_on("cp1", &["doctor"])).contains("no member serves"));
    assert_says(&page.run("cp1", "recover --gone"), &["has read all"]);
    ["cp2", "cp3"].iter().for_each(|node| drop(lab.run(&["boot", node])));
    carry_on(&mut page, "cp1", old_cluster);

    let s3 = S3::start(&lab);
    let on_node = lab.ask_json(&["backup", "save"]);
    assert_says(&page.run(on_node["node"].as_str().unwrap(), "--from /var/lib"), &[on_node["name"].as_str().unwrap()]);
    lab.patch(json!({"backup": {"s3": s3.spec()}}));
    let (name, old_cluster) = (lab.ask_json(&["backup", "save"])["name"].as_str().unwrap().to_owned(), lab.ids()[0].1);
    lab.kubectl(&["create", "configmap", "after"]);
    s3.environment().iter().for_each(|variable| page.set(variable));
    assert_says(&page.run("cp1", "--from s3://"), &[&name]);
    page.set(&format!("BACKUP=s3://backups/prod/{name}"));
    ["cp2", "cp3"].iter().for_each(|node| drop(page.run(node, "member stop --for-restore")));
    assert_says(&page.run("cp1", "etcd-warden restore"), &["has read all"]);
    carry_on(&mut page, "cp1", old_cluster);
    assert!(!lab.kubectl(&["get", "configmaps"]).contains("after"));

    lab.lose_for_good(&["cp3"]);
    until("the operator sees it gone", || lab.status()["healthy"] == "2/3");
    ["member list", "member remove cp3", "delete node cp3"].iter().for_each(|words| drop(page.run("cp1", words)));
    lab.await_voters();
    page.assert_all_have_run();
}
