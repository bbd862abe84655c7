//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::cluster::{EtcdCluster, NAME};
use super::member::EtcdMember;
use super::task::EtcdTask;
use super::validation;
use crate::settings::yaml;

const VERSION: &str = "/spec/versions/0";
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// The text of `deploy/crds.yaml`.
pub fn text() -> Result<String, serde_json::Error> {
    let texts = all()?.iter().map(yaml::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(format!("# Generated from src/api by `make generate`.\n{}", texts.join("---\n")))
}

pub fn all() -> Result<[Value; 3], serde_json::Error> {
    Ok([cluster()?, member()?, task()?])
}

fn set(crd: &mut Value, parent: &str, key: &str, value: Value) {
    if let Some(parent) = crd.pointer_mut(parent) {
        parent[key] = value;
    }
}

/// Columns as name, path, type and whether only `-o wide` shows them.
fn set_columns(crd: &mut Value, columns: &[(&str, &str, &str, bool)]) {
    let age = ("Age", ".metadata.creationTimestamp", "date", false);
    let column = |(name, path, kind, wide): &(&str, &str, &str, bool)| json!({"name": name, "jsonPath": path, "type": kind, "priority": u8::from(*wide)});
    set(crd, VERSION, "additionalPrinterColumns", columns.iter().chain([&age]).map(column).collect());
}

fn cluster() -> Result<Value, serde_json::Error> {
    let mut crd = serde_json::to_value(EtcdCluster::crd())?;
    let progressing = |field: &str| format!(".status.conditions[?(@.type==\"Progressing\")].{field}");
    set_columns(
        &mut crd,
        &[
            ("Healthy", ".status.healthy", "string", false),
            ("Updated", ".status.updated", "string", false),
            ("Current", ".status.currentRevision", "integer", false),
            ("Target", ".status.targetRevision", "integer", false),
            ("State", &progressing("reason"), "string", false),
            ("Message", &progressing("message"), "string", true),
        ],
    );
    let name_rule = json!({"rule": format!("self.metadata.name == '{NAME}'"), "message": format!("name it `{NAME}`")});
    set(&mut crd, SCHEMA, "x-kubernetes-validations", json!([name_rule]));
    set(&mut crd, SCHEMA, "required", json!([]));
    let (spec, status) = (format!("{SCHEMA}/properties/spec"), format!("{SCHEMA}/properties/status"));
    set(&mut crd, &spec, "default", json!({}));
    set(&mut crd, &status, "default", json!({"observedGeneration": -1}));
    crd.pointer_mut(&spec).into_iter().for_each(validation::add);
    Ok(crd)
}

fn member() -> Result<Value, serde_json::Error> {
    let mut crd = serde_json::to_value(EtcdMember::crd())?;
    set_columns(
        &mut crd,
        &[
            ("Member", ".status.memberId", "string", false),
            ("Health", ".status.health", "string", false),
            ("Version", ".status.version", "string", false),
            ("Step", ".status.step.reason", "string", false),
            ("Problem", ".status.problem.reason", "string", false),
            ("Stamp", ".status.stamp", "string", true),
        ],
    );
    Ok(crd)
}

fn task() -> Result<Value, serde_json::Error> {
    let mut crd = serde_json::to_value(EtcdTask::crd())?;
    set_columns(
        &mut crd,
        &[
            ("Action", ".spec.action", "string", false),
            ("Target", ".spec.target", "string", false),
            ("Phase", ".status.phase", "string", false),
            ("Node", ".status.node", "string", false),
            ("Message", ".status.message", "string", true),
        ],
    );
    let rules = json!([
        {"rule": "self == oldSelf", "message": "a task cannot be changed; make another"},
        {
            "rule": "has(self.target) || self.action in ['Backup', 'ListBackups', 'Defragment', 'Downgrade', 'RenewCa', 'RotateCa', 'DropOldCa', 'Drill']",
            "message": "this action needs a target",
        },
    ]);
    set(&mut crd, &format!("{SCHEMA}/properties/spec"), "x-kubernetes-validations", rules);
    Ok(crd)
}
