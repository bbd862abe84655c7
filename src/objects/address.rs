//! Which object a key holds, and which objects a user means.

use std::fmt;

use serde::Serialize;

/// The folders that are older than the names of their resources.
const RENAMED: [(&str, &str); 5] = [
    ("services/specs/", "services"),
    ("services/endpoints/", "endpoints"),
    ("minions/", "nodes"),
    ("controllers/", "replicationcontrollers"),
    ("ingress/", "ingresses"),
];
/// They change all the time, and nobody misses them.
const CHATTER: [&str; 3] = ["events", "leases", "masterleases"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Address {
    /// In the plural. The key of a built-in resource does not name its group.
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Address {
    /// `None` for a key outside the API server's `prefix`.
    pub fn of(key: &[u8], prefix: &str) -> Option<Self> {
        let path = str::from_utf8(key).ok()?.strip_prefix(prefix.trim_end_matches('/'))?.strip_prefix('/')?;
        let renamed = RENAMED.iter().find_map(|(folder, name)| Some(((*name).to_owned(), path.strip_prefix(folder)?)));
        let (resource, rest) = renamed.or_else(|| match path.split_once('/')? {
            (group, rest) if group.contains('.') => {
                rest.split_once('/').map(|(it, rest)| (format!("{it}.{group}"), rest))
            }
            (resource, rest) => Some((resource.into(), rest)),
        })?;
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        Some(Self { resource, namespace: namespace.into(), name: name.into() })
    }

    pub fn is_chatter(&self) -> bool {
        CHATTER.contains(&self.resource.as_str())
    }

    /// A namespace counts as in itself.
    pub fn home(&self) -> &str {
        if self.resource == "namespaces" { &self.name } else { &self.namespace }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.resource, self.name.escape_debug()))
    }
}

/// `KIND` or `KIND/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    /// As typed, or as the API has spelt it out. It may have a group.
    pub kind: String,
    pub name: Option<String>,
    /// Then no group means the core group, and not any.
    is_spelt_out: bool,
}

impl std::str::FromStr for Wanted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.trim().split_once('/').map_or((text.trim(), None), |(kind, name)| (kind, Some(name)));
        let is_word = |text: &str| !text.is_empty() && !text.contains('/');
        match is_word(kind) && name.is_none_or(is_word) {
            true => Ok(Self { kind: kind.to_lowercase(), name: name.map(Into::into), is_spelt_out: false }),
            false => Err("write a kind and a name, like configmap/settings, and give the namespace with -n"),
        }
    }
}

impl Wanted {
    /// With the API's own name for its kind.
    pub fn of_kind(&self, kind: &str) -> Self {
        Self { kind: kind.into(), name: self.name.clone(), is_spelt_out: true }
    }

    /// A kind that has been deleted is not in the API either, so the usual plurals are tried.
    pub fn is_kind_of(&self, resource: &str) -> bool {
        let [(kind, wanted_group), (plural, group)] =
            [&*self.kind, resource].map(|name| name.split_once('.').unwrap_or((name, "")));
        let is_plural = plural.strip_prefix(kind).is_some_and(|end| ["", "s", "es"].contains(&end))
            || kind.strip_suffix('y').is_some_and(|stem| plural.strip_prefix(stem) == Some("ies"));
        // A built-in group has no dot, or is Kubernetes' own.
        let is_built_in = !wanted_group.contains('.') || wanted_group.ends_with(".k8s.io");
        is_plural
            && (wanted_group.is_empty() && !self.is_spelt_out
                || wanted_group == group
                || group.is_empty() && is_built_in)
    }

    pub fn matches(&self, address: &Address) -> bool {
        self.name.as_ref().is_none_or(|name| *name == address.name) && self.is_kind_of(&address.resource)
    }
}
