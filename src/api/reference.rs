//! The reference for the custom resources that users write, from their schemas.

use serde_json::Value;

use super::crd;

/// The operator's own, or described where it is first met.
const UNLISTED: [&str; 7] = [
    "status.ledger",
    "status.backup.settings",
    "status.backup.inBucket",
    "status.backup.onNode",
    "spec.args",
    "spec.env",
    "spec.nodes[].args",
];

/// The text of `docs/reference.md`.
pub fn text() -> Result<String, serde_json::Error> {
    let mut text = "# Reference\n\n`make generate` writes this from the types. Both kinds are cluster-scoped, in \
                    `etcd-warden.io/v1alpha1`.\nEtcdMember, the third kind, is between the operator and the nodes.\n"
        .to_owned();
    let [cluster, _, task] = crd::all()?;
    for crd in [cluster, task] {
        let (kind, schema) = (&crd["spec"]["names"]["kind"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        text += &format!("\n## {}\n\n{}\n\n", kind.as_str().unwrap_or_default(), sentence(schema));
        text += "| Field | Type | Default | |\n|---|---|---|---|\n";
        ["spec", "status"].iter().for_each(|part| add_fields(&mut text, part, &schema["properties"][part]));
    }
    Ok(text)
}

fn sentence(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

fn add_fields(text: &mut String, path: &str, schema: &Value) {
    let fields = schema["properties"].as_object().into_iter().flatten().filter(|_| !UNLISTED.contains(&path));
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        let default = Some(&field["default"]).filter(|value| !value.is_null() && !value.is_object());
        let default = default.map(|value| format!("`{}`", value.to_string().trim_matches('"'))).unwrap_or_default();
        *text += &format!("| `{path}` | {} | {} | {} |\n", kind(field), default.replace("``", ""), sentence(field));
        add_fields(text, &path, field);
        add_fields(text, &format!("{path}[]"), &field["items"]);
    }
}

fn kind(field: &Value) -> String {
    let choices: Vec<_> = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    match field["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        Some("array") => format!("list of {}", kind(&field["items"])),
        Some("object") if field["properties"].is_null() || field["x-kubernetes-preserve-unknown-fields"] == true => {
            "map".into()
        }
        other => other.unwrap_or("any").into(),
    }
}
