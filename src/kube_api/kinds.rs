//! The kinds of object that an API server stores itself, and how people name them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::Version;
use kube::{Api, Client};

use super::Connection;
use super::census::{Unread, unread};
use crate::objects::address::Wanted;

/// Made up on request, and a second name for `events`.
const NOT_STORED: [&str; 2] = ["componentstatuses", "events.events.k8s.io"];
const FOUND_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Kind {
    /// The plural, with its group.
    pub name: String,
    /// The preferred one first.
    pub versions: Vec<ApiResource>,
    pub is_namespaced: bool,
    /// Its singular and short names.
    aliases: Vec<String>,
}

/// Built-in kinds come first. Also returns the groups of extension servers, which are not asked.
pub async fn discover(client: &Client) -> Result<(Vec<Kind>, BTreeSet<String>), Unread> {
    let services = ApiResource::from_gvk(&GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService"));
    let services = Api::<DynamicObject>::all_with(client.clone(), &services).list(&ListParams::default()).await;
    let (mut kinds, mut extensions, mut versions) = (Vec::<Kind>::new(), BTreeSet::new(), Vec::new());
    for service in services.map_err(unread("apiservices"))? {
        let spec = &service.data["spec"];
        let [group, version] = ["group", "version"].map(|field| spec[field].as_str().unwrap_or_default().to_owned());
        if spec["service"].is_object() {
            extensions.insert(group);
        } else {
            versions.push((spec["groupPriorityMinimum"].as_i64(), group, version));
        }
    }
    versions.sort_by_cached_key(|(rank, _, version)| Reverse((*rank, Version::parse(version).priority())));
    for (_, group, version) in versions {
        let path = format!("{group}/{version}");
        let listed = match group.as_str() {
            "" => client.list_core_api_resources(&version).await,
            _ => client.list_api_group_resources(&path).await,
        };
        let resources = match listed {
            // A version that this server has turned off.
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            listed => listed.map_err(unread(&path))?.resources,
        };
        for it in
            resources.into_iter().filter(|it| it.verbs.iter().any(|verb| verb == "list") && !it.name.contains('/'))
        {
            let name = format!("{}.{group}", it.name).trim_end_matches('.').to_owned();
            let resource =
                ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(&group, &version, &it.kind), &it.name);
            let aliases =
                it.short_names.into_iter().flatten().chain([it.name, it.singular_name, it.kind.to_lowercase()]);
            match kinds.iter_mut().find(|kind| kind.name == name) {
                Some(kind) => kind.versions.push(resource),
                None if NOT_STORED.contains(&name.as_str()) => {}
                None => kinds.push(Kind {
                    name,
                    versions: vec![resource],
                    is_namespaced: it.namespaced,
                    aliases: aliases.collect(),
                }),
            }
        }
    }
    Ok((kinds, extensions))
}

pub async fn live(connection: &Connection) -> Result<Vec<Kind>> {
    let found = tokio::time::timeout(FOUND_WITHIN, discover(&connection.client())).await;
    Ok(found.ok().context("the API server does not answer; try again")??.0)
}

/// As kubectl would take it.
pub fn find<'a>(kinds: &'a [Kind], wanted: &Wanted) -> Option<&'a Kind> {
    let (name, group) = wanted.kind.split_once('.').unwrap_or((&wanted.kind, ""));
    kinds
        .iter()
        .find(|kind| kind.aliases.iter().any(|alias| alias == name) && kind.versions[0].group.starts_with(group))
}
