//! What the API server itself refuses in a spec, so that a server-side dry run finds it. None of it is stricter than
//! `Spec::normalized`, which refuses the rest: rules can see neither the nodes nor the names in a map of untyped values.

use serde_json::{Map, Value, json};

use crate::settings::config::{FIXED_LABELS, STAMP_VARIABLE};
use crate::settings::flags::{self, Kind};
use crate::settings::validate::MAX_VOLUMES;
use crate::settings::version::MINORS;

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const WORD: &str = "^[-._a-zA-Z0-9]+$";

/// A rule's cost is estimated from these limits.
fn text(longest: usize, rule: &str, message: &str) -> Value {
    json!({"maxLength": longest, "x-kubernetes-validations": [{"rule": rule, "message": message}]})
}

fn matching(longest: usize, pattern: &str, message: &str) -> Value {
    text(longest, &format!("self.matches(r'{pattern}')"), message)
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"x-kubernetes-validations": [{"rule": rule, "message": message}]})
}

fn never(kind: &str, message: &str) -> Value {
    json!({"type": kind, "x-kubernetes-validations": [{"rule": "false", "message": message}]})
}

/// Lays `more` over the schema of a field, as in `nodes[].name` or `podLabels{}`.
fn set(spec: &mut Value, path: &str, more: Value) {
    let pointer =
        format!(".{path}").replace('.', "/properties/").replace("[]", "/items").replace("{}", "/additionalProperties");
    if let (Some(Value::Object(schema)), Value::Object(more)) = (spec.pointer_mut(&pointer), more) {
        if more.contains_key("properties") {
            schema.remove("additionalProperties");
        }
        schema.extend(more);
    }
}

fn with_known_keys(properties: Map<String, Value>) -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

fn flag(name: &str) -> Option<Value> {
    let kind = flags::kind(name)?;
    if let Some(why) = flags::protection(name) {
        let kind = if kind == Kind::Bool { "boolean" } else { "string" };
        return Some(never(kind, &format!("this flag cannot be changed here, as {why}")));
    }
    let pattern = match kind {
        Kind::Count => "^[-+0-9._][-+0-9a-fA-FoOxX._]*$",
        Kind::Bytes => "^([-+0-9._][-+0-9a-fA-FoOxX._]*|[-+0-9.eE]+([kMGT]|[KMGT]iB?))$",
        Kind::Duration => "^[-+]?(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$",
        Kind::Bool => "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$",
        Kind::Text => return None,
    };
    Some(json!({"x-kubernetes-preserve-unknown-fields": true, "pattern": pattern}))
}

fn variables() -> Map<String, Value> {
    let named = flags::names().map(|flag| format!("ETCD_{}", flag.to_uppercase().replace('-', "_")));
    let refused = named.filter_map(|variable| {
        let message = format!("set `{}` in args instead", flags::for_variable(&variable)?);
        Some((variable, never("string", &message)))
    });
    refused.chain([(STAMP_VARIABLE.into(), never("string", "etcd-warden sets this variable"))]).collect()
}

/// `spec` is the schema of an EtcdCluster's spec.
pub fn add(spec: &mut Value) {
    let dns_name = format!(r"^{DNS_LABEL}(\.{DNS_LABEL})*$");
    let path =
        text(4_096, "self.startsWith('/') && !self.matches('/[.][.](/|$)')", "write an absolute path without `..`");
    let protected: Vec<_> = flags::names().filter(|name| flags::protection(name).is_some()).collect();
    let quantity = json!({"pattern": r"^\+?[0-9.]+([eE][-+]?[0-9]+)?([KMGT]i|[mkMGTu])?$"});
    for owner in ["", "nodes[]."] {
        let checked = flags::names().filter_map(|name| Some((name.to_owned(), flag(name)?)));
        set(spec, &format!("{owner}args"), with_known_keys(checked.collect()));
        set(spec, &format!("{owner}removeArgs"), json!({"maxItems": 512}));
        let is_free = text(128, &format!("!(self in {protected:?})"), "this flag cannot be removed");
        set(spec, &format!("{owner}removeArgs[]"), is_free);
        set(spec, &format!("{owner}resources.limits{{}}"), quantity.clone());
        set(spec, &format!("{owner}resources.requests{{}}"), quantity.clone());
    }
    let (first, last) = (MINORS.start(), MINORS.end());
    let has_no_fixed_label = FIXED_LABELS.map(|(name, _)| format!("!('{name}' in self)")).join(" && ");
    let own_addresses = "self.all(a, !has(a.address) || self.exists_one(b, has(b.address) && b.address == a.address))";
    let fields = [
        (
            "image",
            matching(
                512,
                &format!(r":v?3\.[{first}-{last}]\.[0-9]"),
                &format!("use a release from 3.{first} to 3.{last}"),
            ),
        ),
        ("env", with_known_keys(variables())),
        ("podLabels", rule(&has_no_fixed_label, "kubeadm relies on the labels component and tier")),
        ("podLabels{}", json!({"maxLength": 63, "pattern": "^([a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?)?$"})),
        ("extraVolumes", json!({"maxItems": MAX_VOLUMES})),
        (
            "extraVolumes[].name",
            text(
                63,
                &format!("self.matches('^{DNS_LABEL}$') && !self.startsWith('warden-')"),
                "use lower-case letters, digits and `-`, and not `warden-` first",
            ),
        ),
        ("extraVolumes[].hostPath", path.clone()),
        ("extraVolumes[].mountPath", path.clone()),
        ("nodes", rule(own_addresses, "give each node its own address")),
        ("nodes[].name", matching(253, &dns_name, "write the Node's name")),
        (
            "nodes[].address",
            matching(
                255,
                r"^([-.a-zA-Z0-9]+|[\[\]0-9a-fA-F.]*:[\[\]0-9a-fA-F.]*:[\[\]0-9a-fA-F.:]*)$",
                "write an IP address or DNS name, without scheme or port",
            ),
        ),
        (
            "backup",
            json!({"x-kubernetes-validations": [
                {"rule": "self.beforeUpgrade != 'S3' || has(self.s3)", "message": "beforeUpgrade: S3 needs s3"},
                {
                    "rule": "!has(self.kit) || !self.kit || has(self.ageRecipients) && size(self.ageRecipients) > 0",
                    "message": "a kit holds the cluster's keys, and needs ageRecipients",
                },
            ]}),
        ),
        (
            "backup.schedule",
            matching(512, r"^\s*(@[a-zA-Z]+|\S+(\s+\S+){4,6})\s*$", "write one like \"0 */6 * * *\" or \"@daily\""),
        ),
        ("backup.directory", path),
        ("backup.ageRecipients", json!({"maxItems": 256})),
        ("backup.ageRecipients[]", matching(4_096, "^(?i)age1", "write a public key that starts with age1")),
        ("backup.s3.bucket", matching(255, WORD, "write the bucket's name alone, without s3:// or a folder")),
        ("backup.s3.region", matching(255, WORD, "write a region like eu-west-1")),
        ("backup.s3.endpoint", matching(2_048, r"^(?i)\s*https?:", "write a URL like https://s3.example.com:9000")),
        (
            "backup.s3.secretName",
            matching(253, &format!("^$|{dns_name}"), "name a Secret in the namespace etcd-warden"),
        ),
        (
            "backup.s3",
            rule(
                "has(self.secretName) && self.secretName != '' || has(self.instanceRole) && self.instanceRole",
                "set secretName, or instanceRole",
            ),
        ),
        (
            "backup.s3.proxy",
            matching(
                2_048,
                r"^(?i)\s*https?:[^@]*$",
                "write a URL like http://proxy.example.com:3128; a login goes in the Secret",
            ),
        ),
        ("backup.s3.metadataEndpoint", matching(2_048, r"^(?i)\s*https?:", "write a URL like http://[fd00:ec2::254]")),
        (
            "certificates",
            rule("self.validityDays > self.renewBeforeDays", "validityDays must be greater than renewBeforeDays"),
        ),
    ];
    fields.into_iter().for_each(|(field, more)| set(spec, field, more));
}
