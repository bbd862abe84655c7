//! `rollout downgrade`

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::cluster;
use super::procedure::{self, Options};
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::kube_api::{self, Connection};
use crate::settings::version::Version;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const SEEN_WITHIN: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// An image of the minor before the present one, for spec.image. Leave it out if the spec has it already
    #[arg(conflicts_with = "cancel", value_parser = |image: &str| Version::of_image(image).map(|_| image.to_owned()))]
    image: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(Args { image, options }: Args, connection: &Connection) -> Result<()> {
    if options.cancel {
        procedure::cancel(connection, &[Job::Downgrade]).await?;
        eprintln!("the spec still names the older image; `etcd-warden rollout undo` takes that back");
        return Ok(());
    }
    let (mut view, task) = (options.view(connection).await?, EtcdTaskSpec::new(Job::Downgrade, None, Origin::User));
    let Some((image, spec)) =
        image.zip(view.spec.as_mut().ok()).filter(|(image, spec)| spec.image.as_ref() != Some(image))
    else {
        await_operator(connection, view.generation).await?;
        return procedure::run(connection, &view, task, &options).await;
    };
    spec.image = Some(image.clone());
    procedure::preview(&view, &task, &options)?;
    if options.dry_run {
        return Ok(());
    }
    let written = cluster::patch(connection, json!({"spec": {"image": image}})).await?;
    eprintln!("spec.image is now {image}; if the spec lives in Git, commit that");
    await_operator(connection, written.metadata.generation.unwrap_or_default()).await?;
    procedure::begin(connection, task).await
}

/// The operator would judge a task that overtakes the spec by the spec before it.
async fn await_operator(connection: &Connection, generation: i64) -> Result<()> {
    let seen = async {
        while kube_api::status_of(&cluster::get(connection).await?)?.observed_generation < generation {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    };
    let late = "the operator has not seen the spec; check its pods, and run `etcd-warden rollout downgrade` again";
    tokio::time::timeout(SEEN_WITHIN, seen).await.ok().context(late)?
}
