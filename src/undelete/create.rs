//! Carries a plan out through the live API. All is created before anything is linked, so that a Secret is there before
//! its owner's controller would make another. A run that is cut off can be repeated.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::object::{Object, api, text};
use super::plan::{Fate, Present, Step};
use super::{fresh, reading};
use crate::api::failure::Failure;
use crate::kube_api::Connection;

const MANAGER: &str = "etcd-warden";
/// Each API server learns of a new kind or namespace in its own time.
const KNOWN_WITHIN: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Done {
    pub created: usize,
    /// Each names its object.
    pub notes: Vec<String>,
    pub failures: Vec<String>,
}

/// A webhook may quote what it refuses.
fn cause(object: &Object, failure: &Failure) -> String {
    match failure {
        _ if object.kind() != "secrets" => failure.to_string(),
        Failure::Refused { code, .. } => {
            format!("the API server refuses it with status {code}; check the quotas and admission webhooks")
        }
        Failure::Stale(_) | Failure::Unanswered(_) => "the API server has not taken it".into(),
    }
}

async fn patch(connection: &Connection, object: &Object, patch: &Value) -> Result<(), Failure> {
    let params = &PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    let send = |client| async {
        api(client, &object.resource, object.namespace()).patch(object.name(), params, &Patch::Merge(patch)).await
    };
    connection.ask(send).await.map(drop)
}

/// Keeps the volume for a claim of this name, unless someone has changed it since the plan was made.
async fn reserve(connection: &Connection, volume: &Object, claim: &Object) -> Result<(), Failure> {
    let now = reading::get(connection, &volume.resource, "", volume.name()).await?;
    let now = now.filter(|now| now.body["spec"] == volume.body["spec"] && now.uid() == volume.uid());
    let now = now.ok_or_else(|| Failure::Stale(format!("the volume {} has just changed", volume.name())))?;
    let holder = json!({"namespace": claim.namespace(), "name": claim.name(), "uid": null, "resourceVersion": null});
    let version = text(&now.body, "/metadata/resourceVersion");
    patch(connection, volume, &json!({"metadata": {"resourceVersion": version}, "spec": {"claimRef": holder}})).await
}

/// Returns what now has its name.
async fn create(
    connection: &Connection,
    object: &Object,
    mut body: Value,
    notes: &mut Vec<String>,
) -> Result<Object, Failure> {
    let (params, began) =
        (&PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }, Instant::now());
    loop {
        let fresh: &DynamicObject =
            &serde_json::from_value(body.clone()).map_err(|why| Failure::Stale(why.to_string()))?;
        let send = |client| async { api(client, &object.resource, object.namespace()).create(params, fresh).await };
        let failure = match connection.ask(send).await {
            Ok(created) => return Ok(Object::new(&object.resource, created)),
            Err(failure) => failure,
        };
        if let Some(there) = reading::get(connection, &object.resource, object.namespace(), object.name()).await? {
            return Ok(there);
        }
        match &failure {
            Failure::Stale(_) if began.elapsed() < KNOWN_WITHIN => tokio::time::sleep(LOOK_EVERY).await,
            Failure::Refused { code: 422, message } if object.kind() == "services" => {
                let Some((without, note)) = fresh::without_taken(&body, message) else { return Err(failure) };
                body = without;
                notes.push(format!("{object}: {note}"));
            }
            _ => return Err(failure),
        }
    }
}

/// Returns its uid, and whether it is of our making.
async fn bring_back(
    connection: &Connection,
    step: &Step,
    notes: &mut Vec<String>,
) -> Result<Option<(String, bool)>, Failure> {
    let Step { object, fate: Fate::Create { body, volume }, .. } = step else { return Ok(None) };
    if let Some(volume) = volume {
        reserve(connection, volume, object).await?;
    }
    let there = create(connection, object, body.clone(), notes).await?;
    let is_ours = there.mark() == Some(object.uid());
    // A controller makes this one, bare, as soon as its namespace exists.
    let is_bare_account = (&*object.kind(), object.name()) == ("serviceaccounts", "default")
        && there.body["metadata"]["managedFields"].is_null();
    if !is_ours && is_bare_account {
        let mut body = body.clone();
        body["metadata"]["resourceVersion"] = text(&there.body, "/metadata/resourceVersion").into();
        patch(connection, object, &body).await?;
    } else if !is_ours {
        notes.push(format!("{object}: something else has just created it, and it is left as it is"));
    }
    Ok(Some((there.uid().into(), is_ours || is_bare_account)))
}

pub async fn carry_out(connection: &Connection, steps: &[Step], present: &Present) -> Done {
    let mut uids: BTreeMap<_, _> =
        present.in_place_of.iter().map(|(old, it)| (old.as_str(), it.uid().to_owned())).collect();
    let (mut done, mut unfinished, mut failed_state) = (Done::default(), Vec::new(), None::<&Object>);
    for step in steps {
        let object = &step.object;
        if let Some(state) = failed_state.filter(|_| object.may_use_state() && matches!(step.fate, Fate::Create { .. }))
        {
            done.failures.push(format!("{object}: it waits for {state}"));
            continue;
        }
        match bring_back(connection, step, &mut done.notes).await {
            Ok(Some((uid, is_ours))) => {
                uids.insert(object.uid(), uid);
                unfinished.extend(is_ours.then_some(object));
                done.created += usize::from(is_ours);
            }
            Ok(None) => unfinished.extend(matches!(step.fate, Fate::Finish).then_some(object)),
            Err(failure) => {
                done.failures.push(format!("{object}: {}", cause(object, &failure)));
                failed_state = failed_state.or(object.is_state().then_some(object));
            }
        }
    }
    // What has failed or is blocked may yet come, and then these must still be known as ours.
    let is_missing = |step: &&Step| {
        matches!(step.fate, Fate::Create { .. } | Fate::Blocked(_)) && !uids.contains_key(step.object.uid())
    };
    let missing: Vec<_> = steps.iter().filter(is_missing).map(|step| &step.object).collect();
    let awaits = |object: &Object| {
        missing.iter().any(|it| object.holds(it) || object.owners().iter().any(|owner| text(owner, "/uid") == it.uid()))
    };
    for object in unfinished.into_iter().rev().filter(|object| !awaits(object)) {
        let finish = fresh::finish(object, &uids[object.uid()], |old| uids.get(old).cloned());
        if let Err(failure) = patch(connection, object, &finish).await {
            done.failures.push(format!("{object} is back, but not linked to its owners: {}", cause(object, &failure)));
        }
    }
    done
}
