//! `plan`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use super::cluster::{self, Access};
use super::output::Output;
use super::render::read_input;
use crate::api::Notice;
use crate::api::cluster::Document;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::NodeName;
use crate::kube_api::Connection;
use crate::plan::{View, forecast};
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::lay_over;
use crate::settings::spec::Spec;
use crate::{legacy, operator, render};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden plan -f cluster.yaml")]
pub struct Args {
    /// The EtcdCluster, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    file: PathBuf,
    /// The label of the nodes that run etcd
    #[arg(long, default_value = operator::NODE_SELECTOR, value_name = "SELECTOR")]
    node_selector: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Plan {
    adopted: bool,
    /// In their order.
    steps: Vec<Step>,
    blocked: Option<Notice>,
}

#[derive(Serialize)]
struct Step {
    node: NodeName,
    /// Unified, from the manifest that the node has or is adopted with.
    diff: String,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let (text, name) = read_input(&args.file)?;
    let document = Document::parse(&text).map_err(|why| anyhow!("{name}: {why}"))?;
    let spec = document.spec.unwrap_or_default().normalized().context(name.clone())?;
    let connection = &access.connect().await?;
    let reports = match cluster::reports(connection).await {
        Err(error) if matches!(error.downcast_ref(), Some(crate::kube_api::Failure::Stale(_))) => Vec::new(),
        reports => reports?,
    };
    let adopted = reports.iter().any(|(_, report)| report.base.is_some());
    let (view, revisions) = if adopted {
        let view = operator::look(connection, &args.node_selector).await;
        let view =
            view.context("the cluster cannot be read; this needs list and watch on all that the operator watches")?;
        (View { spec: Ok(spec), ..view }, cluster::revisions(connection).await?)
    } else {
        (forecast::before_adoption(spec, mirror_pods(connection).await?), Vec::new())
    };
    let forecast = forecast::of(view.clone()).context(name)?;
    let step = |(node, target): (NodeName, MemberConfig)| {
        let report = view.members.get(&node).and_then(|member| member.report.as_ref());
        let current = report.and_then(|report| running(&node, report, revisions.iter().map(|(_, revision)| revision)));
        let (old, new) =
            (current.as_ref().map(render::manifest).transpose()?.unwrap_or_default(), render::manifest(&target)?);
        let diff = TextDiff::from_lines(&old, &new).unified_diff().context_radius(1).to_string();
        Ok(Step { node, diff })
    };
    let steps = forecast.steps.into_iter().map(step).collect::<Result<_>>()?;
    let plan = Plan { adopted, steps, blocked: forecast.blocked };
    args.output.print(&plan, describe)?;
    ensure!(plan.blocked.is_none(), "the rollout would not go through");
    Ok(())
}

/// The revision whose stamp the node reports, or else what it was adopted with.
fn running<'a>(
    node: &NodeName,
    report: &Report,
    revisions: impl Iterator<Item = &'a Revision>,
) -> Option<MemberConfig> {
    let config = |revision: &Revision| {
        let config = lay_over(&revision.spec, node, report.base.as_ref()).ok()?;
        let config = MemberConfig { restarted_at: revision.restarted_at.clone(), ..config };
        config.changed(&config.image, &report.overrides).ok()
    };
    let mut known = revisions.filter_map(config);
    known.find(|config| Some(config.stamp()) == report.stamp).or_else(|| config(&Revision::new(&Spec::default(), None)))
}

struct OneFile(String);

impl legacy::Files for OneFile {
    fn read(&self, path: &str) -> Result<String, String> {
        (path == "/etcd.yaml")
            .then(|| self.0.clone())
            .ok_or_else(|| "it is on the node; run `etcd-warden doctor` there".into())
    }

    fn list(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

/// Each node's base, and whether its pod is Ready. Before adoption nothing better can be had through the API.
async fn mirror_pods(connection: &Connection) -> Result<Vec<(NodeName, Base, bool)>> {
    let params = ListParams::default().labels("component=etcd");
    let pods =
        connection.call(|client| async { Api::<Pod>::namespaced(client, "kube-system").list(&params).await }).await?;
    ensure!(
        !pods.items.is_empty(),
        "kube-system has no pod labelled component=etcd; on a node, use `doctor` and `import`"
    );
    let read = |pod: Pod| {
        let node = NodeName(pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default());
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let metadata = json!({"name": "etcd", "namespace": "kube-system", "labels": pod.metadata.labels});
        let text = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod.spec}).to_string();
        let member =
            legacy::read(&OneFile(text), "/etcd.yaml", &legacy::Context { node: Some(node.clone()), running: None });
        Ok((
            node.clone(),
            member.map_err(|refusal| anyhow!("{node} cannot be adopted: {}", refusal.cause))?.base,
            is_ready,
        ))
    };
    pods.into_iter().map(read).collect()
}

fn describe(plan: &Plan) -> String {
    let mut text = String::new();
    if !plan.adopted {
        text += "Not adopted yet: this is read from the mirror pods, and whichever member leads will go last.\n";
    }
    for (index, Step { node, diff }) in plan.steps.iter().enumerate() {
        let diff = if diff.is_empty() { "It is adopted with the settings that it has.\n" } else { diff };
        text += &format!("{}. {node} restarts\n{diff}\n", index + 1);
    }
    text + &match &plan.blocked {
        Some(blocked) => format!("Blocked by {}: {}\n", blocked.reason, blocked.message),
        None if plan.steps.is_empty() => "No member would restart.\n".into(),
        None => "Nothing blocks this now. Preflight has yet to try it on the nodes.\n".into(),
    }
}
