//! An object of any kind.

use std::fmt;

use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use serde_json::Value;

/// On an object that has been created and not yet linked to its owners. It holds the uid of the deleted one.
pub const MARK: &str = "etcd-warden.io/undeleting";

#[derive(Clone, Debug)]
pub struct Object {
    pub resource: ApiResource,
    pub body: Value,
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn api(client: Client, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
    if namespace.is_empty() {
        Api::all_with(client, resource)
    } else {
        Api::namespaced_with(client, namespace, resource)
    }
}

impl Object {
    /// The items of a list do not say their kind.
    pub fn new(resource: &ApiResource, object: DynamicObject) -> Self {
        let mut body = serde_json::to_value(object).unwrap_or_default();
        (body["apiVersion"], body["kind"]) = (resource.api_version.clone().into(), resource.kind.clone().into());
        Self { resource: resource.clone(), body }
    }

    /// As `Kind::name`.
    pub fn kind(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group).trim_end_matches('.').into()
    }

    pub fn name(&self) -> &str {
        text(&self.body, "/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        text(&self.body, "/metadata/namespace")
    }

    pub fn uid(&self) -> &str {
        text(&self.body, "/metadata/uid")
    }

    pub fn owners(&self) -> &[Value] {
        self.body["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn is_terminating(&self) -> bool {
        !text(&self.body, "/metadata/deletionTimestamp").is_empty()
    }

    pub fn mark(&self) -> Option<&str> {
        self.body["metadata"]["annotations"][MARK].as_str()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name().escape_debug())
    }
}
