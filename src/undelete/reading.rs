//! Reads the past from a scratch copy, and from the live API what now stands in its place.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Client;
use kube::api::{ApiResource, ListParams};

use super::object::{Object, api, text};
use super::plan::{Past, Present, family};
use crate::api::failure::Failure;
use crate::kube_api::Connection;
use crate::kube_api::census::{PAGE, in_any_version};
use crate::kube_api::kinds::{self, Kind};
use crate::objects::address::Wanted;

async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    keeps: &dyn Fn(&Object) -> bool,
) -> kube::Result<Vec<Object>> {
    let (mut all, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = api(client.clone(), resource, namespace).list(&params).await?;
        all.extend(page.items.into_iter().map(|item| Object::new(resource, item)).filter(keeps));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// `None` if the copy does not have the object.
pub async fn past(copy: &Client, wanted: &Wanted, namespace: &str) -> Result<Option<Past>> {
    let ((kinds, _), name) = (kinds::discover(copy).await?, wanted.name.as_deref().unwrap_or_default());
    let Some(kind) = kinds.iter().find(|kind| kind.name == wanted.kind) else {
        return Ok(None);
    };
    let get = async |version: &ApiResource| {
        Ok(api(copy.clone(), version, namespace).get_opt(name).await?.map(|it| Object::new(version, it)))
    };
    let Some(root) = in_any_version(kind, get).await?.flatten() else { return Ok(None) };
    let home = if kind.name == "namespaces" { name } else { namespace };
    let (mut others, mut unread) = (Vec::new(), Vec::new());
    // What is in a namespace can own nothing outside it.
    for kind in kinds.iter().filter(|kind| kind.name != "events" && (kind.is_namespaced || namespace.is_empty())) {
        let keeps = |it: &Object| !it.owners().is_empty() || root.holds(it);
        let within = if kind.is_namespaced { home } else { "" };
        match in_any_version(kind, async |version| list(copy, version, within, &keeps).await).await? {
            Some(objects) => others.extend(objects),
            None => {
                unread.extend((kind.name == name || kind.is_namespaced && !home.is_empty()).then(|| kind.name.clone()))
            }
        }
    }
    let objects = family(root, others);
    let mut volumes = BTreeMap::new();
    for name in objects.iter().filter_map(Object::volume) {
        let resource = ApiResource::erase::<PersistentVolume>(&());
        let volume = api(copy.clone(), &resource, "").get_opt(name).await?;
        volumes.extend(volume.map(|it| (name.to_owned(), Object::new(&resource, it))));
    }
    Ok(Some(Past { objects, volumes, unread }))
}

pub async fn get(
    connection: &Connection,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
) -> Result<Option<Object>, Failure> {
    match connection.ask(|client| async { api(client, resource, namespace).get(name).await }).await {
        Err(Failure::Stale(_)) => Ok(None),
        found => found.map(|it| Some(Object::new(resource, it))),
    }
}

pub async fn present(connection: &Connection, kinds: &[Kind], past: &Past) -> Result<Present> {
    let served = kinds.iter().flat_map(|kind| &kind.versions);
    let mut present = Present {
        served: served.map(|it| (it.api_version.clone(), it.plural.clone())).collect(),
        ..Present::default()
    };
    let mut asked = BTreeSet::new();
    for object in &past.objects {
        let own = kinds.iter().find(|kind| kind.name == object.kind()).map(|kind| (object.uid(), kind, object.name()));
        let owners = object.owners().iter().filter_map(|owner| {
            let group = text(owner, "/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
            let is_its =
                |kind: &&Kind| kind.versions[0].group == group && kind.versions[0].kind == text(owner, "/kind");
            Some((text(owner, "/uid"), kinds.iter().find(is_its)?, text(owner, "/name")))
        });
        for (uid, kind, name) in own.into_iter().chain(owners).filter(|(uid, ..)| asked.insert(*uid)) {
            let namespace = if kind.is_namespaced { object.namespace() } else { "" };
            let found = get(connection, &kind.versions[0], namespace, name).await?;
            present.in_place_of.extend(found.map(|it| (uid.to_owned(), it)));
        }
        if let Some(name) = object.volume() {
            let found = get(connection, &ApiResource::erase::<PersistentVolume>(&()), "", name).await?;
            present.volumes.extend(found.map(|it| (name.to_owned(), it)));
        }
    }
    Ok(present)
}
