//! Runs the machine's own kubeadm, one phase at a time.

pub mod config;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::plan::Plan;
use super::until;
use crate::kube_api::ADMIN_CONF;
use crate::node::disk;
use crate::settings::yaml;

/// In memory, since it holds the administrator's key.
const FOLDER: &str = "/run/etcd-warden/revive";
const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

pub struct Kubeadm {
    certificate_key: String,
}

/// What `kubeadm join` needs, for two hours.
pub struct Invitation {
    pub token: String,
    pub certificate_key: String,
}

/// Returns what it printed.
pub fn run(program: &str, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}; install it"))?;
    let log = String::from_utf8_lossy(&output.stderr);
    let cause: Vec<_> = log.lines().filter(|line| !line.starts_with("To see the stack trace")).rev().take(3).collect();
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        args.join(" "),
        cause.into_iter().rev().collect::<Vec<_>>().join(" ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn path(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

/// The endpoint may still lead to the lost machines.
fn to_this_node(kubeconfig: &str, plan: &Plan) -> Result<String> {
    let text = fs::read_to_string(kubeconfig).with_context(|| format!("cannot read {kubeconfig}"))?;
    let mut config = yaml::first_document(&text).map_err(anyhow::Error::msg)?;
    let server =
        config.pointer_mut("/clusters/0/cluster/server").with_context(|| format!("{kubeconfig} names no server"))?;
    *server = plan.api_server().to_string().into();
    Ok(yaml::to_string(&config)?)
}

impl Kubeadm {
    pub fn prepare(plan: &Plan) -> Result<Self> {
        let kubeadm = Self { certificate_key: run("kubeadm", &["certs", "certificate-key"])? };
        let _ = fs::remove_dir_all(FOLDER);
        disk::make_private_dir(path("patches").as_ref())?;
        if let Some(image) = &plan.etcd_image {
            let patch = json!({"spec": {"containers": [{"name": "etcd", "image": image}]}});
            disk::write_private(path("patches/etcd+strategic.json").as_ref(), &patch.to_string())?;
        }
        let config = config::for_this_node(plan, &path("patches"), &kubeadm.certificate_key)?;
        disk::write_private(path("config.yaml").as_ref(), &config).map(|()| kubeadm)
    }

    pub fn phase(&self, words: &[&str]) -> Result<()> {
        run("kubeadm", &[&["init", "phase"], words, &["--config", &path("config.yaml")]].concat()).map(drop)
    }

    /// The machine had none of these before, and a run that was killed may have left half of one.
    pub fn make_own_files(&self, plan: &Plan) -> Result<()> {
        run("systemctl", &["stop", "kubelet"])?;
        // The kubelet's kubeconfig without the administrator's is the sign of a worker.
        plan.own_files().iter().rev().try_for_each(|file| disk::remove(file))?;
        [["certs", "all"], ["kubeconfig", "all"], ["etcd", "local"]].iter().try_for_each(|words| self.phase(words))
    }

    pub fn start_kubelet(&self, plan: &Plan) -> Result<()> {
        disk::write_private(KUBELET_CONF.as_ref(), &to_this_node(KUBELET_CONF, plan)?)?;
        self.phase(&["kubelet-start"])
    }

    /// Until then the kubelet's kubeconfig holds a certificate that is never renewed.
    pub async fn finalize_kubelet(&self, plan: &Plan) -> Result<()> {
        if plan.kubelet_config()["rotateCertificates"] == false {
            return Ok(());
        }
        let has_certificate = async || Path::new(KUBELET_CERTIFICATE).metadata().context(KUBELET_CERTIFICATE);
        until("the kubelet's own certificate", "look at `kubectl get csr`", has_certificate).await?;
        self.phase(&["kubelet-finalize", "all"])
    }

    pub fn invite(&self, plan: &Plan) -> Result<Invitation> {
        let kubeconfig = path("admin.conf");
        disk::write_private(kubeconfig.as_ref(), &to_this_node(ADMIN_CONF, plan)?)?;
        if plan.has_endpoint() {
            self.phase(&["upload-certs", "--upload-certs", "--kubeconfig", &kubeconfig])?;
        }
        let token = run("kubeadm", &["token", "create", "--ttl=2h", "--kubeconfig", &kubeconfig])?;
        Ok(Invitation { token, certificate_key: self.certificate_key.clone() })
    }
}

impl Drop for Kubeadm {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(FOLDER);
    }
}
