//! Keeps kubeadm's own record of etcd in step, so that `kubeadm join` starts a member like the others.

use serde_json::{Map, Value, json};

use crate::settings::flags;
use crate::settings::spec::Spec;
use crate::settings::yaml;

pub const NAME: &str = "kubeadm-config";
pub const KEY: &str = "ClusterConfiguration";
/// The flags in `extraArgs` that came from the spec, so that they go when the spec drops them.
pub const OWN_ARGS_ANNOTATION: &str = "etcd-warden.io/extra-args";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeadmConfig {
    pub text: String,
    /// Names, separated by commas.
    pub own_args: String,
}

/// The configuration with the spec's image and flags in it, if it differs. `minor` is the one that the members run.
pub fn synced(config: &KubeadmConfig, spec: &Spec, minor: u32) -> Option<KubeadmConfig> {
    let before: Value = yaml::parse(&config.text).ok()?;
    let mut after = before.clone();
    let is_map_of_args = before["apiVersion"] == "kubeadm.k8s.io/v1beta3";
    let local = after.pointer_mut("/etcd/local")?.as_object_mut()?;
    if let Some((repository, tag)) = spec.image.as_deref().and_then(repository_and_tag) {
        local.extend([("imageRepository".into(), repository.into()), ("imageTag".into(), tag.into())]);
    }

    let keyed = flags::keyed(spec.args.iter().map(|(name, value)| (name.as_str(), value.0.as_str()))).ok()?;
    let mut own = flags::spell(&keyed, minor).ok()?;
    // kubeadm's pod has only its own two mounts, and would not find a file elsewhere.
    own.retain(|name, path| !name.ends_with("-file") || path.starts_with("/etc/kubernetes/pki/etcd/"));
    let is_replaced = |name: &str| {
        let key = flags::key(name).unwrap_or_default();
        own.contains_key(name)
            || keyed.contains_key(&key)
            || spec.remove_args.contains(&key)
            || config.own_args.split(',').any(|own| own == name)
    };
    let mut args = extra_args(local);
    args.retain(|(name, _)| !is_replaced(name));
    args.extend(own.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
    let sorted = |mut args: Vec<(String, Value)>| {
        args.sort_by(|a, b| a.0.cmp(&b.0));
        args
    };
    if sorted(args.clone()) != sorted(extra_args(local)) {
        let list = |args: Vec<_>| args.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        local.insert(
            "extraArgs".into(),
            if is_map_of_args { Value::Object(args.into_iter().collect()) } else { list(args) },
        );
    }

    let own_args = own.into_keys().collect::<Vec<_>>().join(",");
    let text = if after == before { config.text.clone() } else { yaml::to_string(&after).ok()? };
    Some(KubeadmConfig { text, own_args }).filter(|synced| synced != config)
}

/// kubeadm can only name an image that is called `etcd`, and by its tag.
fn repository_and_tag(image: &str) -> Option<(&str, &str)> {
    image.split('@').next()?.rsplit_once("/etcd:")
}

fn extra_args(local: &Map<String, Value>) -> Vec<(String, Value)> {
    match local.get("extraArgs") {
        Some(Value::Object(args)) => args.clone().into_iter().collect(),
        Some(Value::Array(args)) => {
            args.iter().filter_map(|arg| Some((arg["name"].as_str()?.to_owned(), arg["value"].clone()))).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOCK: &str = "apiVersion: kubeadm.k8s.io/v1beta4\nclusterName: 'on'\netcd:\n  local:\n    extraArgs: [{name: log-level, value: warn}]\n";

    fn sync(config: &KubeadmConfig, spec: &str) -> Option<KubeadmConfig> {
        synced(config, &yaml::parse::<Spec>(spec).unwrap().normalized().unwrap(), 5)
    }

    fn local(config: &KubeadmConfig) -> Value {
        yaml::parse::<Value>(&config.text).unwrap()["etcd"]["local"].clone()
    }

    #[test]
    fn the_image_and_flags_follow_the_spec_and_the_users_own_stay() {
        let stock = KubeadmConfig { text: STOCK.into(), own_args: String::new() };
        assert_eq!(sync(&stock, "{}"), None);
        let spec = "{image: 'r.io:5000/k8s/etcd:3.5.30-0', args: {initial-corrupt-check: true}}";
        let set = sync(&stock, spec).unwrap();
        let args = json!([{"name": "log-level", "value": "warn"}, {"name": "experimental-initial-corrupt-check", "value": "true"}]);
        assert_eq!(local(&set), json!({"imageRepository": "r.io:5000/k8s", "imageTag": "3.5.30-0", "extraArgs": args}));
        assert!(set.text.contains("clusterName: \"on\""));
        assert_eq!(sync(&set, spec), None);
        assert_eq!(local(&sync(&set, "{}").unwrap())["extraArgs"], local(&stock)["extraArgs"]);
    }

    #[test]
    fn the_older_format_gets_a_map_and_external_etcd_nothing() {
        let config = |text: &str| KubeadmConfig { text: text.into(), own_args: String::new() };
        let old =
            sync(&config("apiVersion: kubeadm.k8s.io/v1beta3\netcd: {local: {}}"), "args: {max-wals: 3}").unwrap();
        assert_eq!(local(&old), json!({"extraArgs": {"max-wals": "3"}}));
        assert_eq!(sync(&config("etcd: {external: {}}"), "args: {max-wals: 3}"), None);
    }
}
