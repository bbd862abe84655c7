//! What the commands for a downgrade, the CA and a move have in common: showing, beginning, following and calling off.

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{cluster, plan, task};
use crate::api::cluster::CALLED_OFF_ANNOTATION;
use crate::api::procedure::Goal;
use crate::api::task::{EtcdTask, EtcdTaskSpec, Job, Origin, Phase};
use crate::kube_api::{self, Connection, operator};
use crate::plan::{View, forecast};

#[derive(clap::Args)]
pub struct Options {
    /// Show the phases and what would be refused, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Call it off, and go back
    #[arg(long, conflicts_with = "dry_run")]
    pub cancel: bool,
    /// The label of the nodes that run etcd
    #[arg(long, default_value = operator::NODE_SELECTOR, value_name = "SELECTOR")]
    node_selector: String,
}

impl Options {
    pub async fn view(&self, connection: &Connection) -> Result<View> {
        Ok(plan::as_the_operator_sees_it(connection, &self.node_selector).await?.0)
    }
}

pub fn outline(goal: &Goal) -> String {
    let phases: String =
        goal.phases().iter().enumerate().map(|(index, name)| format!("  {}. {name}\n", index + 1)).collect();
    let point = goal.point_of_no_return().map_or("it ends".into(), |number| format!("phase {number} begins"));
    format!("The phases of {}:\n{phases}It can be called off with --cancel until {point}.\n", goal.title())
}

/// Refuses what the operator would refuse, and otherwise shows the phases.
pub fn preview(view: &View, task: &EtcdTaskSpec, options: &Options) -> Result<()> {
    let (goal, wait) = forecast::procedure(view, task).map_err(|why| anyhow!("{why}. Nothing was changed"))?;
    let other = view.status.ledger.procedure.as_ref().map(|other| format!("the end of {}", other.goal.title()));
    let wait = other.or(wait.map(|wait| format!("this: {}", wait.message)));
    let text = outline(&goal) + &wait.map(|wait| format!("First it waits for {wait}\n")).unwrap_or_default();
    if options.dry_run {
        return super::print(&text);
    }
    eprint!("{text}");
    Ok(())
}

/// The name of a task that a user has asked for in these words, and that has not ended.
pub fn under_way(view: &View, task: &EtcdTaskSpec) -> Option<String> {
    let mut open = view.tasks.iter().filter(|(_, it)| !it.status.phase.is_final());
    open.find(|(_, it)| it.spec == *task).map(|(name, _)| name.clone())
}

pub async fn run(connection: &Connection, view: &View, task: EtcdTaskSpec, options: &Options) -> Result<()> {
    match under_way(view, &task).filter(|_| !options.dry_run) {
        Some(name) => {
            eprintln!("carrying on with what was begun");
            follow(connection, &name).await
        }
        None => {
            preview(view, &task, options)?;
            if options.dry_run { Ok(()) } else { begin(connection, task).await }
        }
    }
}

pub async fn begin(connection: &Connection, task: EtcdTaskSpec) -> Result<()> {
    follow(connection, &task::create(connection, task).await?).await
}

async fn follow(connection: &Connection, name: &str) -> Result<()> {
    eprintln!("the work goes on if you interrupt this; the same command follows it again");
    let status = task::watch(connection, name, false).await?;
    ensure!(status.phase == Phase::Succeeded, status.message);
    super::print(&format!("{}\n", status.message))
}

/// Calls off the procedure of one of these kinds that is under way, or else one that waits its turn.
pub async fn cancel(connection: &Connection, kinds: &[Job]) -> Result<()> {
    let status = kube_api::status_of(&cluster::get(connection).await?)?;
    let running = status.ledger.procedure.as_ref();
    let tasks =
        connection.ask(|client| async { Api::<EtcdTask>::all(client).list(&ListParams::default()).await }).await?;
    let is_open = |task: &&EtcdTask| task.status.as_ref().is_none_or(|status| !status.phase.is_final());
    let open = tasks.iter().filter(|task| kinds.contains(&task.spec.action)).filter(is_open);
    let task = open.max_by_key(|task| task.uid().as_ref() == running.map(|it| &it.task));
    // Its task may have been deleted.
    let uid = task
        .and_then(ResourceExt::uid)
        .or_else(|| running.filter(|it| kinds.contains(&it.goal.job())).map(|it| it.task.clone()));
    let uid = uid.context("nothing of that kind is under way; `kubectl get etcdtasks` shows how the last one ended")?;
    let too_late =
        "it is past the point up to which it can be called off, and goes on; `etcd-warden rollout pause` holds it";
    ensure!(running.is_none_or(|it| it.task != uid || !it.committed), too_late);
    cluster::patch(connection, json!({"metadata": {"annotations": {CALLED_OFF_ANNOTATION: uid}}})).await?;
    let Some(task) = task else {
        return super::print("calling it off; `etcd-warden status` shows how far that has got\n");
    };
    let status = task::watch(connection, &task.name_any(), false).await?;
    ensure!(status.phase == Phase::Failed, "it was too late to call it off: {}", status.message);
    let again = if task.spec.origin == Origin::Upkeep {
        "; it begins again in an hour, unless certificates.renew is false"
    } else {
        ""
    };
    super::print(&format!("{}{again}\n", status.message))
}
