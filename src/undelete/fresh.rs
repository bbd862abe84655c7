//! A deleted object, without what the cluster had added to it and would now refuse or misread.

use serde_json::{Value, json};

use super::object::{MARK, Object, text};

const OF_THE_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"];
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const OF_A_BINDING: [&str; 2] = ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"];
const OF_A_PROVISIONER: [&str; 3] = [
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];

fn remove(body: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(map) = body.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

/// Its owners are left out, since the garbage collector would delete it for their old uids.
pub fn object(object: &Object) -> Value {
    let mut fresh = object.body.clone();
    let body = &mut fresh;
    remove(body, "/metadata", &OF_THE_SERVER);
    remove(body, "/metadata", &["ownerReferences"]);
    body["metadata"]["annotations"][MARK] = object.uid().into();
    match &*object.kind() {
        "pods" => remove(body, "/spec", &["nodeName", "ephemeralContainers"]),
        "jobs.batch" if body["spec"]["manualSelector"] != true => {
            remove(body, "/spec", &["selector"]);
            ["/metadata/labels", "/spec/template/metadata/labels"].iter().for_each(|at| remove(body, at, &JOB_LABELS));
        }
        // The token names the old account, and its controller issues a new one.
        "secrets" if text(body, "/type") == "kubernetes.io/service-account-token" => {
            remove(body, "", &["data"]);
            remove(body, "/metadata/annotations", &["kubernetes.io/service-account.uid"]);
        }
        "persistentvolumes" => remove(body, "/spec/claimRef", &["uid", "resourceVersion"]),
        _ => {}
    }
    fresh
}

pub fn claim(claim: &Object, keeps_volume: bool) -> Value {
    let mut body = object(claim);
    remove(&mut body, "/metadata/annotations", &OF_A_BINDING);
    if !keeps_volume {
        remove(&mut body, "/spec", &["volumeName"]);
        remove(&mut body, "/metadata/annotations", &OF_A_PROVISIONER);
    }
    body
}

/// A Service without what the API server has just refused as taken. `None` if that is not the cause.
pub fn without_taken(service: &Value, refusal: &str) -> Option<(Value, &'static str)> {
    let mut body = service.clone();
    let note = if refusal.contains("spec.clusterIP") && text(&body, "/spec/clusterIP") != "None" {
        remove(&mut body, "/spec", &["clusterIP", "clusterIPs"]);
        "its cluster IP is taken, so it has a new one"
    } else if refusal.to_lowercase().contains("nodeport") {
        remove(&mut body, "/spec", &["healthCheckNodePort"]);
        body["spec"]["ports"].as_array_mut().into_iter().flatten().for_each(|port| remove(port, "", &["nodePort"]));
        "a node port is taken, so it has new ones"
    } else {
        return None;
    };
    (body != *service).then_some((body, note))
}

/// The merge patch that ends an object's return. Without its old field managers, their next apply would conflict.
pub fn finish(object: &Object, uid: &str, new_uid: impl Fn(&str) -> Option<String>) -> Value {
    let link = |owner: &Value| {
        let mut linked = owner.clone();
        linked["uid"] = new_uid(text(owner, "/uid"))?.into();
        Some(linked)
    };
    let owners: Vec<_> = object.owners().iter().filter_map(link).collect();
    let mut metadata = json!({"uid": uid, "annotations": {MARK: null}});
    if !owners.is_empty() {
        metadata["ownerReferences"] = owners.into();
    }
    if let Some(managers) = object.body["metadata"].get("managedFields") {
        metadata["managedFields"] = managers.clone();
    }
    json!({"metadata": metadata})
}
