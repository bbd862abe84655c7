//! Turns settings into manifests.

pub mod own_pods;
mod v1;
mod v2;

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::LazyLock;

use handlebars::{Handlebars, handlebars_helper};
use serde_json::Value;

use crate::settings::config::MemberConfig;
use crate::settings::{Invalid, yaml};

/// kubeadm looks for etcd under this name.
pub const MANIFEST_FILE: &str = "etcd.yaml";
/// Where the keeper leaves its binary, for pods and for people.
pub const BIN_DIR: &str = "/var/lib/etcd-warden/bin";
/// Where `systemctl enable` and `mask` make their links.
pub const UNIT_DIR: &str = "/etc/systemd/system";

handlebars_helper!(quote: |text: str| yaml::quote(text));
// The kubelet expands `$(NAME)` in commands and variables, and reads `$$` as one dollar sign.
handlebars_helper!(literal: |text: str| yaml::quote(&text.replace('$', "$$")));

static TEMPLATES: LazyLock<Result<Handlebars<'static>, String>> = LazyLock::new(|| {
    let mut templates = Handlebars::new();
    templates.set_strict_mode(true);
    templates.register_escape_fn(handlebars::no_escape);
    templates.register_helper("quote", Box::new(quote));
    templates.register_helper("literal", Box::new(literal));
    let sources = [
        ("etcd-v1", include_str!("../../templates/v1/etcd.yaml.hbs")),
        ("etcd-v2", include_str!("../../templates/v2/etcd.yaml.hbs")),
        ("keeper", include_str!("../../bindata/keeper.yaml.hbs")),
        ("scratch", include_str!("../../bindata/scratch.yaml.hbs")),
        ("tools", include_str!("../../bindata/tools.yaml.hbs")),
    ];
    for (name, source) in sources {
        templates.register_template_string(name, source).map_err(|error| error.to_string())?;
    }
    Ok(templates)
});

/// The manifest of a member. `render` and the keeper both call this, so their bytes are the same.
pub fn manifest(config: &MemberConfig) -> Result<String, Invalid> {
    // A keeper asks for the same few at each turn, and that was a sixth of a simulation's time.
    thread_local!(static RECENT: RefCell<VecDeque<(MemberConfig, String)>> = RefCell::default());
    if let Some(text) = RECENT.with_borrow(|all| all.iter().find(|(same, _)| same == config).map(|it| it.1.clone())) {
        return Ok(text);
    }
    let text = match config.template_version {
        1 => fill("etcd-v1", &v1::values(config)),
        2 => fill("etcd-v2", &v2::values(config)),
        other => Err(Invalid::new("spec.templateVersion", format!("this release has no version {other}; upgrade it"))),
    }?;
    RECENT.with_borrow_mut(|all| {
        all.push_front((config.clone(), text.clone()));
        all.truncate(8);
    });
    Ok(text)
}

/// Renders, and reads the result back: the kubelet would only log a bad manifest, and drop its pod.
fn fill(template: &str, values: &Value) -> Result<String, Invalid> {
    let broken = |why: String| Invalid::new(format!("template {template}"), why);
    let templates = TEMPLATES.as_ref().map_err(|why| broken(why.clone()))?;
    let text = templates.render(template, values).map_err(|error| broken(error.to_string()))?;
    yaml::parse::<Value>(&text).map_err(broken)?;
    Ok(text)
}
