//! `plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::json;

use super::cluster::{self, Access};
use super::diff::{self, Present, Step};
use super::evidence::Evidence;
use super::mirror_pods;
use super::output::Output;
use super::render::read_input;
use crate::api::cluster::Document;
use crate::api::failure::Failure;
use crate::api::time_of;
use crate::code::{Code, Notice};
use crate::ids::NodeName;
use crate::kube_api::operator;
use crate::kube_api::{Connection, kubeadm};
use crate::plan::{View, forecast};
use crate::settings::config::MemberConfig;
use crate::settings::spec::Spec;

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
    /// All else that is installed or changed.
    also: Vec<String>,
    warnings: Vec<Notice>,
    blocked: Option<Notice>,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let (text, name) = read_input(&args.file)?;
    let document = Document::parse(&text).map_err(|why| anyhow!("{name}: {why}"))?;
    let spec = document.spec.unwrap_or_default().normalized().context(name.clone())?;
    let connection = &access.connect().await?;
    let reports = match cluster::reports(connection).await {
        Err(error) if matches!(error.downcast_ref(), Some(Failure::Stale(_))) => Vec::new(),
        reports => reports?,
    };
    let adopted = reports.iter().any(|(_, report)| report.base.is_some());
    let has_legacy = !adopted || reports.iter().any(|(_, report)| report.stamp.is_none());
    let pods = if has_legacy { mirror_pods::list(connection).await? } else { BTreeMap::new() };
    let (mut view, revisions, doubt) = if adopted {
        let (view, silence) = as_the_operator_sees_it(connection, &args.node_selector).await?;
        (view, cluster::revisions(connection).await?, silence)
    } else {
        let members = mirror_pods::members(&pods)?;
        // The planner would take that member for broken, and look no further than its fix.
        let unready = members.iter().find(|(.., is_ready)| !is_ready).map(|(node, ..)| {
            let remedy = "plan again once it is. If that lasts, run `etcd-warden doctor` there";
            Notice::new(Code::MemberUnhealthy, format!("{node}: its etcd pod is not Ready; {remedy}"))
        });
        let mut view = forecast::before_adoption(spec.clone(), members);
        let config = kubeadm::get(connection).await?.as_ref().and_then(kubeadm::config_in);
        if config.is_some() && !is_under_cluster_api(connection, &args.node_selector).await? {
            view.kubeadm = config;
        }
        (view, Vec::new(), unready)
    };
    let present = adopted.then(|| std::mem::replace(&mut view.spec, Ok(spec.clone())).unwrap_or_default());
    let present = present
        .map(|present| Spec { backup: view.status.backup.settings.clone().unwrap_or(present.backup), ..present });
    view.typo = None;
    let forecast = forecast::of(view.clone()).context(name)?;
    let also = also(present.as_ref(), &spec, &view, &forecast);
    let step = |(node, target): (NodeName, MemberConfig)| {
        let report = view.members.get(&node).and_then(|member| member.report.as_ref());
        let pod = pods.get(&node).filter(|_| report.is_none_or(|report| report.stamp.is_none()));
        let ours = || diff::running(&node, report?, revisions.iter().map(|(_, revision)| revision));
        let present = pod.map(|pod| Present::Pod(json!(pod))).or_else(|| Some(Present::Ours(ours()?.into())));
        Step::new(node, present.unwrap_or(Present::Unknown), &target)
    };
    let steps = forecast.steps.into_iter().map(step).collect::<Result<_>>()?;
    let plan = Plan { adopted, steps, also, warnings: forecast.warnings, blocked: doubt.or(forecast.blocked) };
    args.output.print(&plan, describe)?;
    ensure!(plan.blocked.is_none(), "the rollout would not go through");
    Ok(())
}

/// Also says so if there is no operator.
pub async fn as_the_operator_sees_it(connection: &Connection, node_selector: &str) -> Result<(View, Option<Notice>)> {
    let evidence = Evidence::gather(connection).await?;
    let status = evidence.status_of(&cluster::get(connection).await?)?;
    let view = operator::look(connection, node_selector).await;
    let mut view =
        view.context("the cluster cannot be read; this needs list and watch on all that the operator watches")?;
    // One look at the Leases would depend on this machine's clock.
    view.now = time_of(evidence.now);
    for (node, member) in &mut view.members {
        let silence = view.status.members.iter().find(|it| it.node == *node).and_then(|it| it.silent.as_ref());
        member.silent_since =
            silence.filter(|it| it.part == crate::api::freshness::Part::Agent).map(|it| it.since.clone());
    }
    let state = status.condition("Progressing").filter(|_| !evidence.is_fresh());
    Ok((view, state.map(|state| Notice::new(state.reason.clone(), &state.message))))
}

async fn is_under_cluster_api(connection: &Connection, node_selector: &str) -> Result<bool> {
    let selector = ListParams::default().labels(node_selector);
    let nodes = connection.ask(|client| async { Api::<Node>::all(client).list(&selector).await }).await;
    Ok(nodes.context("cannot list the nodes")?.iter().any(operator::has_machine))
}

/// `present` is the spec in force, unless the cluster has yet to be adopted.
fn also(present: Option<&Spec>, spec: &Spec, view: &View, forecast: &forecast::Forecast) -> Vec<String> {
    let policy = |spec: &Spec| {
        let Spec {
            rollout,
            handoff,
            guard,
            kubeadm,
            backup,
            membership,
            defrag,
            certificates,
            window,
            drift_policy,
            ..
        } = spec;
        diff::values(json!({
            "rollout": rollout, "handoff": handoff, "guard": guard, "kubeadm": kubeadm, "backup": backup,
            "membership": membership, "defrag": defrag, "certificates": certificates, "window": window, "driftPolicy": drift_policy,
            "managed": spec.is_managed(), "revisionHistoryLimit": spec.history_limit(),
        }))
    };
    let settings = diff::changes(&policy(present.unwrap_or(&Spec::default())), &policy(spec));
    let voters = view.members.len();
    let adopts = spec.is_managed() && present.is_none();
    let has_guards = |spec: &Spec| spec.is_managed() && spec.guard.enabled && voters >= 3;
    let (guards, had_guards) = (has_guards(spec), present.is_some_and(has_guards));
    let restarts = !forecast.steps.is_empty();
    let lines = [
        (
            adopts,
            "Each control-plane node gets a static pod, etcd-warden-keeper, and the folder /var/lib/etcd-warden."
                .into(),
        ),
        (!spec.is_managed() && present.is_some_and(Spec::is_managed), "The keepers leave, and etcd runs on.".into()),
        (
            guards && !had_guards,
            format!(
                "Each node gets a guard pod. A PodDisruptionBudget lets a drain evict one of the {voters} at a time."
            ),
        ),
        (had_guards && !guards, "The guard pods and their PodDisruptionBudget are removed.".into()),
        (forecast.takes_snapshot, "A snapshot is taken before the first restart.".into()),
        (restarts && spec.rollout.drain, "Each node is cordoned and drained before its member restarts.".into()),
        (
            restarts && spec.rollout.hitless && voters >= 3,
            "While a member restarts, an nftables rule sends its node's API server to a peer.".into(),
        ),
        (
            restarts && spec.rollout.hitless && voters < 3,
            "While a member restarts, its node's API requests wait for it.".into(),
        ),
        (
            adopts && spec.certificates.renew,
            format!("etcd's certificates are renewed {} days before they end.", spec.certificates.renew_before_days),
        ),
        (
            adopts && spec.defrag.enabled && voters >= 3,
            "A member is defragmented when much of its database is unused.".into(),
        ),
        (adopts && spec.backup.schedule.is_none(), "No backups are scheduled; set spec.backup.schedule.".into()),
        (!settings.is_empty(), format!("These settings change: {}", settings.join(", "))),
    ];
    let changes = view.kubeadm.as_ref().zip(forecast.kubeadm.as_ref()).and_then(|(old, new)| old.describe(new));
    let kubeadm = changes.map(|changes| format!("In the ConfigMap kubeadm-config, etcd.local will have: {changes}"));
    let window = forecast.awaits_window.as_ref().filter(|_| restarts);
    let window = window
        .map(|time| format!("Unless this is an undo, healthy members wait for the window, which opens at {time}."));
    let downgrade = forecast.downgrade.as_ref().map(|goal| super::procedure::outline(goal).trim_end().to_owned());
    lines
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, line)| line)
        .chain(kubeadm)
        .chain(window)
        .chain(downgrade)
        .collect()
}

fn describe(plan: &Plan) -> String {
    let mut text = String::new();
    if !plan.adopted {
        text += "Not adopted yet: this is read from the mirror pods, and whichever member leads will go last.\n\n";
    }
    text += &diff::describe(&plan.steps);
    text += if text.is_empty() { "" } else { "\n" };
    text.extend(plan.also.iter().map(|line| format!("- {line}\n")));
    text.extend(plan.warnings.iter().map(|warning| format!("Warning: {}\n", warning.message)));
    text + &match &plan.blocked {
        Some(blocked) => format!("Blocked by {}: {}\n", blocked.reason, blocked.message),
        None if plan.steps.is_empty() => "No member would restart.\n".into(),
        None => "Nothing blocks this now. Preflight has yet to try it on the nodes.\n".into(),
    }
}
