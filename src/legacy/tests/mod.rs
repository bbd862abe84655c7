mod choice;
mod hosts;
mod pods;
mod properties;
mod scripts;
mod starts;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Context, Files, Member, Refusal, Running, read};
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

const KUBEADM: &str = include_str!("../../../test/fixtures/legacy/kubeadm.yaml");
const CONFIG: &str = include_str!("../../../test/fixtures/legacy/config.yaml");
const OPENSHIFT: [(&str, &str); 3] = [
    ("/manifests/etcd-member.yaml", include_str!("../../../test/fixtures/legacy/openshift/etcd-member.yaml")),
    ("/run/etcd/environment", include_str!("../../../test/fixtures/legacy/openshift/environment")),
    ("/etc/etcd/etcd.conf", include_str!("../../../test/fixtures/legacy/openshift/etcd.conf")),
];
const ENV_FILE: &str = include_str!("../../../test/fixtures/legacy/service/etcd.env");
const SERVICE: [(&str, &str); 3] = [
    ("/usr/lib/systemd/system/etcd.service", include_str!("../../../test/fixtures/legacy/service/etcd.service")),
    ("/etc/etcd.env", ENV_FILE),
    ("/etc/passwd", "root:x:0:0::/root:/bin/sh\netcd:x:998:996::/srv/etcd:/sbin/nologin\n"),
];

/// Paths with their content. Of two with one path, the later counts.
struct Disk<'a>(&'a [(&'a str, &'a str)]);

impl Files for Disk<'_> {
    fn read(&self, path: &str) -> Result<String, String> {
        let file = self.0.iter().rfind(|(name, _)| *name == path);
        file.map(|(_, text)| (*text).to_owned()).ok_or_else(|| "no such file".into())
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let names = self.0.iter().filter_map(|(path, _)| path.strip_prefix(folder)?.strip_prefix('/'));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        names
    }
}

fn on_node(name: &str) -> Context {
    Context { node: Some(name.into()), running: None }
}

fn running(command: &[&str], env: &[(&str, &str)]) -> Context {
    let command = command.iter().map(|word| (*word).to_owned()).collect();
    let env: BTreeMap<_, _> = env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    Context { node: None, running: Some(Running { command, env, uid: 0, gid: 0 }) }
}

/// Reads the first of the files.
fn read_first(files: &[(&str, &str)], context: &Context) -> Result<Member, Refusal> {
    read(&Disk(files), files[0].0, context)
}

/// Reads the first of the files, and checks that an empty spec can manage the member.
#[track_caller]
fn manageable(files: &[(&str, &str)], context: &Context) -> Member {
    let member = read_first(files, context).unwrap();
    let image = member.base.image.is_none().then(|| "etcd:3.6.5".to_owned());
    resolve(&Spec { image, ..Spec::default() }, &"cp1".into(), Some(&member.base)).unwrap();
    member
}

/// A small pod with its data in /data, and with these fields laid over its container and its spec.
fn pod(container: Value, spec: Value) -> String {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etcd", "namespace": "kube-system"},
        "spec": {
            "hostNetwork": true,
            "containers": [{
                "name": "etcd", "image": "etcd:3.5.30", "command": ["etcd", "--data-dir=/data"],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            }],
            "volumes": [{"name": "data", "hostPath": {"path": "/srv/etcd"}}],
        },
    });
    pod["spec"]["containers"][0].as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    pod["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    pod.to_string()
}

fn arg<'a>(member: &'a Member, flag: &str) -> Option<&'a str> {
    member.base.args.get(flag).map(|value| value.0.as_str())
}

#[track_caller]
fn assert_noted(notes: &[String], part: &str) {
    assert!(notes.iter().any(|note| note.contains(part)), "no {part:?} in {notes:#?}");
}

#[track_caller]
fn assert_refused(files: &[(&str, &str)], part: &str) {
    let refusal = read_first(files, &Context::default()).unwrap_err();
    assert!(refusal.path == files[0].0 && refusal.cause.contains(part), "no {part:?} in {refusal}");
}
