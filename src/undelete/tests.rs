use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::fresh;
use super::object::{MARK, Object};
use super::plan::{Fate, Past, Present, family, plan};
use super::search::{Search, Trail};
use crate::etcd::watch::KeyValue;
use crate::objects::tests::terminating;

/// `name` is `plural.group/name`, and is its uid too.
fn object(name: &str, controller: Option<&str>, mut body: Value) -> Object {
    let (kind, own) = name.split_once('/').unwrap();
    let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
    (body["metadata"]["name"], body["metadata"]["uid"]) = (own.into(), name.into());
    if !["namespaces", "persistentvolumes"].contains(&kind) {
        body["metadata"]["namespace"] = "shop".into();
    }
    if let Some(owner) = controller {
        let kind = if owner.starts_with("pods/") { "Pod" } else { "Other" };
        body["metadata"]["ownerReferences"] = json!([{"uid": owner, "kind": kind, "name": owner, "controller": true}]);
    }
    Object { resource: ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", "Any"), plural), body }
}

fn bare(name: &str) -> Object {
    object(name, None, json!({}))
}

fn situation(objects: Vec<Object>) -> (Past, Present) {
    let served = objects.iter().map(|it| (it.resource.api_version.clone(), it.resource.plural.clone())).collect();
    (Past { objects, volumes: Default::default(), unread: Vec::new() }, Present { served, ..Present::default() })
}

fn fates(past: &Past, present: &Present) -> Vec<String> {
    let word = |fate: &Fate| format!("{fate:?}").split([' ', '(']).next().unwrap().to_owned();
    plan(past, present).iter().map(|step| format!("{} {}", word(&step.fate), step.object)).collect()
}

#[test]
fn the_moment_is_before_the_last_deletion_began_though_the_name_is_in_use_again() {
    let trail = |doomed_at, writes: &[(i64, &[u8])]| {
        let search = Search {
            wanted: "namespaces/shop".parse().unwrap(),
            namespace: String::new(),
            doomed_at,
            exists: writes.len() > 1,
        };
        let mut trail = Trail::default();
        for (mod_revision, value) in writes.iter().rev() {
            let entry = KeyValue {
                mod_revision: *mod_revision,
                version: value.len() as i64,
                value: value.to_vec().into(),
                ..KeyValue::default()
            };
            search.see(
                &mut trail,
                "/registry",
                &KeyValue { key: "/registry/namespaces/workshop".into(), version: 0, ..entry.clone() },
            );
            search.see(&mut trail, "/registry", &KeyValue { key: "/registry/namespaces/shop".into(), ..entry });
        }
        (trail.began, trail.is_complete)
    };
    let (doomed, sealed) = (&terminating()[..], &b"k8s:enc:"[..]);
    assert_eq!(
        trail(None, &[(1, b"{}"), (2, b""), (3, b"{}"), (4, doomed), (5, doomed), (6, b""), (7, b"{}")]),
        (Some(4), true)
    );
    assert_eq!([trail(None, &[(5, doomed), (6, b"")]), trail(None, &[(7, b"{}")])], [(Some(5), false), (None, true)]);
    assert_eq!([None, Some(4)].map(|at| trail(at, &[(3, sealed), (4, sealed), (6, b"")]).0), [Some(6), Some(4)]);
}

#[test]
fn state_comes_back_before_its_users_and_the_rest_is_left_to_controllers() {
    let finished = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let others = vec![
        bare("resourcequotas/cap"),
        bare("tills.example.com/front"),
        object("deployments.apps/web", Some("tills.example.com/front"), json!({})),
        object("pods/web", Some("deployments.apps/web"), json!({})),
        object("persistentvolumeclaims/scratch", Some("pods/web"), json!({})),
        object("secrets/login", Some("tills.example.com/front"), json!({})),
        object("jobs.batch/migrate", None, finished),
        object("services/web", None, json!({"spec": {"selector": {}}})),
        bare("endpoints/web"),
        bare("endpoints/by-hand"),
        bare("configmaps/kube-root-ca.crt"),
        bare("persistentvolumes/another"),
    ];
    let owned = family(others[1].clone(), others.clone());
    assert_eq!(Vec::from_iter(owned.iter().map(Object::name)), ["front", "web", "login", "web", "scratch"]);
    let (past, present) = situation(family(bare("namespaces/shop"), others));
    let mut fates = fates(&past, &present);
    assert_eq!(fates.extract_if(.., |fate| fate.starts_with("Left")).count(), 5);
    let meant = [
        "Create namespaces/shop",
        "Create secrets/login",
        "Create services/web",
        "Create tills.example.com/front",
        "Skipped jobs.batch/migrate",
        "Create endpoints/by-hand",
        "Create resourcequotas/cap",
    ];
    assert_eq!(fates, meant);
}

#[test]
fn what_exists_is_touched_only_if_an_earlier_run_has_marked_it() {
    let (past, mut present) = situation(vec![bare("configmaps/a")]);
    let lives = [
        json!({}),
        json!({"annotations": {MARK: "configmaps/a"}}),
        json!({"annotations": {MARK: "older"}}),
        json!({"deletionTimestamp": "now"}),
    ];
    let fates = lives.map(|metadata| {
        present.in_place_of.insert("configmaps/a".into(), object("configmaps/a", None, json!({"metadata": metadata})));
        fates(&past, &present).concat().replace(" configmaps/a", "")
    });
    assert_eq!(fates, ["Exists", "Finish", "Exists", "Blocked"]);
}

#[test]
fn a_volume_is_bound_again_only_if_it_still_has_the_claims_data() {
    let volume = |policy: &str, holder: &str| {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, "claimRef": {"namespace": "shop", "name": holder, "uid": "old"}});
        ("v".to_owned(), object("persistentvolumes/v", None, json!({"spec": spec})))
    };
    let outcome = |then: &str, now: Option<(&str, &str)>| {
        let (mut past, mut present) =
            situation(vec![object("persistentvolumeclaims/data", None, json!({"spec": {"volumeName": "v"}}))]);
        past.volumes.extend([volume(then, "data")]);
        present.volumes.extend(now.map(|(policy, holder)| volume(policy, holder)));
        let step = plan(&past, &present).remove(0);
        let Fate::Create { body, volume } = step.fate else { return None };
        assert_eq!(
            [body["spec"]["volumeName"] == "v", !step.note.unwrap().contains("CANNOT COME BACK")],
            [volume.is_some(); 2]
        );
        Some(volume.is_some())
    };
    assert_eq!([outcome("Retain", Some(("Retain", "data"))), outcome("Retain", None)], [Some(true), None]);
    let lost = [
        outcome("Retain", Some(("Retain", "other"))),
        outcome("Delete", Some(("Delete", "data"))),
        outcome("Delete", None),
    ];
    assert_eq!(lost, [Some(false); 3]);
}

#[test]
fn what_the_server_had_added_is_taken_out_and_owners_get_their_new_uids() {
    let labels = json!({"controller-uid": "old", "app": "a"});
    let body = json!({"metadata": {"resourceVersion": "5"}, "spec": {"selector": {}, "template": {"metadata": {"labels": labels}}}});
    let job = object("jobs.batch/a", Some("owner"), body);
    let metadata = json!({"name": "a", "namespace": "shop", "annotations": {MARK: "jobs.batch/a"}});
    assert_eq!(
        fresh::object(&job),
        json!({"metadata": metadata, "spec": {"template": {"metadata": {"labels": {"app": "a"}}}}})
    );
    let owners = |new: Option<&str>| {
        fresh::finish(&job, "uid", |_| new.map(Into::into))["metadata"]["ownerReferences"][0]["uid"].clone()
    };
    assert_eq!([owners(Some("new")), owners(None)], [json!("new"), Value::Null]);

    let service = json!({"spec": {"clusterIP": "10.0.0.1", "ports": [{"port": 80, "nodePort": 30000}]}});
    let (without, _) =
        fresh::without_taken(&service, "spec.ports[0].nodePort: provided port is already allocated").unwrap();
    assert_eq!(without, json!({"spec": {"clusterIP": "10.0.0.1", "ports": [{"port": 80}]}}));
    assert_eq!(fresh::without_taken(&without, "spec.ports[0].nodePort: other"), None);
}

#[test]
fn no_workload_comes_back_while_its_claim_cannot() {
    let claim = object("persistentvolumeclaims/data", None, json!({"spec": {"volumeName": "v"}}));
    let (mut past, present) = situation(vec![bare("namespaces/shop"), bare("statefulsets.apps/db"), claim]);
    past.volumes.insert(
        "v".into(),
        object("persistentvolumes/v", None, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})),
    );
    assert_eq!(
        fates(&past, &present),
        ["Create namespaces/shop", "Blocked persistentvolumeclaims/data", "Blocked statefulsets.apps/db"]
    );
}
