//! Which objects of the past are created again, in which order, and why the others are not.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::fresh;
use super::object::{Object, text};

/// What a workload needs comes before it. A quota comes last, since it refuses everything until it has been counted.
const FIRST: [&str; 12] = [
    "namespaces",
    "customresourcedefinitions.apiextensions.k8s.io",
    "persistentvolumes",
    "serviceaccounts",
    "secrets",
    "configmaps",
    "limitranges",
    "networkpolicies.networking.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "persistentvolumeclaims",
    "services",
];
const LAST: &str = "resourcequotas";
/// A controller would make these anew, but not with the same content.
const STATE: [&str; 3] = ["secrets", "configmaps", "persistentvolumeclaims"];
const DERIVED: [&str; 4] = ["pods", "replicasets.apps", "controllerrevisions.apps", "endpointslices.discovery.k8s.io"];

pub struct Past {
    /// The one that was asked for is first.
    pub objects: Vec<Object>,
    /// Those of its claims.
    pub volumes: BTreeMap<String, Object>,
    /// The kinds that only their conversion webhook could have read.
    pub unread: Vec<String>,
}

#[derive(Default)]
pub struct Present {
    /// What has the name of an object or of its owner, by the uid that that had.
    pub in_place_of: BTreeMap<String, Object>,
    pub volumes: BTreeMap<String, Object>,
    /// Each `apiVersion` and plural.
    pub served: BTreeSet<(String, String)>,
}

#[derive(Debug)]
pub enum Fate {
    Create {
        body: Value,
        /// To be kept for this claim.
        volume: Option<Box<Object>>,
    },
    /// An earlier run has created it, and was cut off.
    Finish,
    Exists,
    LeftToController,
    /// For this reason it should not come back.
    Skipped(&'static str),
    /// For this reason, with its remedy, it cannot.
    Blocked(String),
}

#[derive(Debug)]
pub struct Step {
    pub object: Object,
    pub fate: Fate,
    pub note: Option<String>,
}

impl Object {
    /// Whether the other is deleted with this one, though this is not its owner.
    pub fn holds(&self, other: &Self) -> bool {
        match &*self.kind() {
            "namespaces" => other.namespace() == self.name(),
            "customresourcedefinitions.apiextensions.k8s.io" => other.kind() == self.name(),
            _ => false,
        }
    }

    pub fn volume(&self) -> Option<&str> {
        Some(text(&self.body, "/spec/volumeName"))
            .filter(|name| self.kind() == "persistentvolumeclaims" && !name.is_empty())
    }

    pub fn is_state(&self) -> bool {
        STATE.contains(&&*self.kind())
    }

    /// Its controller could make an empty claim or a new password in place of one that is missing.
    pub fn may_use_state(&self) -> bool {
        !FIRST.contains(&&*self.kind())
    }

    fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    fn has_finished(&self) -> bool {
        let has_ended = |it: &Value| ["Complete", "Failed"].contains(&text(it, "/type")) && it["status"] == "True";
        match &*self.kind() {
            "pods" => ["Succeeded", "Failed"].contains(&text(&self.body, "/status/phase")),
            "jobs.batch" => self.body["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(has_ended)),
            _ => false,
        }
    }
}

/// The object, and all that its deletion took with it.
pub fn family(root: Object, mut others: Vec<Object>) -> Vec<Object> {
    others.retain(|other| other.uid() != root.uid());
    let mut family: Vec<_> = others.extract_if(.., |other| root.holds(other)).collect();
    family.insert(0, root);
    loop {
        let uids: BTreeSet<_> = family.iter().map(Object::uid).collect();
        let is_owned = |it: &mut Object| it.owners().iter().any(|owner| uids.contains(text(owner, "/uid")));
        match others.extract_if(.., is_owned).collect::<Vec<_>>() {
            owned if owned.is_empty() => return family,
            owned => family.extend(owned),
        }
    }
}

fn is_made_again(object: &Object, past: &Past, present: &Present) -> bool {
    let (kind, is_root) = (object.kind(), object.uid() == past.objects[0].uid());
    let selects = |it: &Object| {
        it.kind() == "services"
            && (it.namespace(), it.name()) == (object.namespace(), object.name())
            && it.body["spec"]["selector"].is_object()
    };
    match (&*kind, object.controller()) {
        (_, Some(owner)) if is_root => {
            DERIVED.contains(&&*kind) && present.in_place_of.contains_key(text(owner, "/uid"))
        }
        (_, Some(owner)) => !object.is_state() || owner["kind"] == "Pod",
        _ if is_root => false,
        ("configmaps", None) => object.name() == "kube-root-ca.crt",
        ("endpoints", None) => past.objects.iter().any(selects),
        ("leases.coordination.k8s.io", None) => true,
        _ => false,
    }
}

/// A claim, by what has become of its volume.
fn for_claim(claim: &Object, name: &str, past: &Past, present: &Present) -> (Fate, Option<String>) {
    let is_retained = |volume: &Object| text(&volume.body, "/spec/persistentVolumeReclaimPolicy") == "Retain";
    let lost = |why: &str| {
        let note = format!("ITS DATA CANNOT COME BACK: the volume {name} {why}. The claim is created without it");
        (Fate::Create { body: fresh::claim(claim, false), volume: None }, Some(note))
    };
    let Some(volume) = present.volumes.get(name).filter(|volume| !volume.is_terminating()) else {
        return match past.volumes.get(name).is_some_and(is_retained) {
            true => (
                Fate::Blocked(format!(
                    "its data may still exist; first run `etcd-warden undelete persistentvolume/{name}`"
                )),
                None,
            ),
            false => lost("has been deleted"),
        };
    };
    let holder = &volume.body["spec"]["claimRef"];
    if holder.is_object() && (text(holder, "/namespace"), text(holder, "/name")) != (claim.namespace(), claim.name()) {
        return lost("belongs to another claim now");
    }
    if !is_retained(volume) && !text(holder, "/uid").is_empty() {
        return lost("is being deleted or wiped");
    }
    let note = format!("bound again to the volume {name}, which has its data as it is now");
    (Fate::Create { body: fresh::claim(claim, true), volume: Some(volume.clone().into()) }, Some(note))
}

fn judge(object: &Object, past: &Past, present: &Present) -> (Fate, Option<String>) {
    let (root, resource) = (&past.objects[0], &object.resource);
    let is_served = present.served.contains(&(resource.api_version.clone(), resource.plural.clone()))
        || root.name() == object.kind();
    let fate = match present.in_place_of.get(object.uid()) {
        _ if is_made_again(object, past, present) => Fate::LeftToController,
        _ if object.is_terminating() => Fate::Skipped("it was being deleted already"),
        Some(live) if live.is_terminating() => {
            Fate::Blocked("it is still being deleted; run this again once it has gone".into())
        }
        Some(live) if live.mark() == Some(object.uid()) => Fate::Finish,
        Some(live) if object.volume().is_some() && live.volume() != object.volume() => {
            let note = format!("it exists, and is NOT on its old volume {}", object.volume().unwrap_or_default());
            return (Fate::Exists, Some(note));
        }
        Some(_) => Fate::Exists,
        None if object.has_finished() && object.uid() != root.uid() => {
            Fate::Skipped("it had finished, and would run again")
        }
        None if !is_served => Fate::Blocked(format!(
            "the API no longer has its kind in {}; install that, or run `etcd-warden undelete crd/{}`",
            resource.api_version,
            object.kind()
        )),
        None => match object.volume() {
            Some(volume) => return for_claim(object, volume, past, present),
            None => Fate::Create { body: fresh::object(object), volume: None },
        },
    };
    let note = match &*object.kind() {
        _ if !matches!(fate, Fate::Create { .. }) => None,
        _ if object.has_finished() => Some("it had finished, and runs again"),
        "services" if object.body["spec"]["type"] == "LoadBalancer" => {
            Some("its load balancer is new, and may have another address")
        }
        "persistentvolumes" => Some("only the object comes back; its data is there only if the storage still has it"),
        _ => None,
    };
    (fate, note.map(Into::into))
}

/// In the order in which they are created.
pub fn plan(past: &Past, present: &Present) -> Vec<Step> {
    let step = |object: &Object| {
        let (fate, note) = judge(object, past, present);
        Step { object: object.clone(), fate, note }
    };
    let mut steps: Vec<_> = past.objects.iter().map(step).collect();
    if let Some(state) = steps
        .iter()
        .find(|it| it.object.is_state() && matches!(it.fate, Fate::Blocked(_)))
        .map(|it| it.object.to_string())
    {
        for step in steps.iter_mut().filter(|it| it.object.may_use_state() && matches!(it.fate, Fate::Create { .. })) {
            (step.fate, step.note) = (Fate::Blocked(format!("it waits for {state}")), None);
        }
    }
    let returning = steps.iter().filter(|step| matches!(step.fate, Fate::Create { .. }));
    let known: BTreeSet<_> =
        returning.map(|step| step.object.uid().to_owned()).chain(present.in_place_of.keys().cloned()).collect();
    for step in steps.iter_mut().filter(|step| matches!(step.fate, Fate::Create { .. }) && step.note.is_none()) {
        let gone = step.object.owners().iter().find(|owner| !known.contains(text(owner, "/uid")));
        step.note =
            gone.map(|it| format!("without its owner, the {} {}", text(it, "/kind"), text(it, "/name").escape_debug()));
    }
    steps.sort_by_cached_key(|step| {
        let kind = step.object.kind();
        (kind == LAST, FIRST.iter().position(|first| *first == kind).unwrap_or(FIRST.len()))
    });
    steps
}
