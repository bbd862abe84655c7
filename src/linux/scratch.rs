//! Inside the tools pod: starts the image's etcd as a scratch member, and says on what it exits, if it does.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::etcd_log;
use crate::etcd::{ANSWER_WITHIN, http, tls};
use crate::node::disk;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::scratch;

/// The pod's `emptyDir`.
const FOLDER: &str = "/warden/scratch";
/// An etcd that has neither exited nor served by then has refused nothing, and is left to the gate.
const SERVES_WITHIN: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub async fn refusal(config: &MemberConfig) -> Result<Option<String>> {
    if let Some(folder) = scratch::log_folders(config).find(|folder| !folder.is_dir()) {
        return Ok(Some(format!("its container has no folder {} for log-outputs", folder.display())));
    }
    let (data_dir, log) = (format!("{FOLDER}/data"), Path::new(FOLDER).join("log"));
    let scratch = scratch::config(config, &data_dir, free_ports()?);
    let mut command = Command::new(disguised_etcd()?);
    command.args(&scratch.command()[1..]).envs(&config.env).stdout(Stdio::null()).stderr(File::create(&log)?);
    config.user.uid.map(|uid| command.uid(uid));
    config.user.gid.map(|gid| command.gid(gid));
    let mut etcd = command.spawn()?;
    let watch = async {
        while matches!(etcd.try_wait(), Ok(None)) && serves(&scratch).await.is_none() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    let _ = tokio::time::timeout(SERVES_WITHIN, watch).await;
    etcd.kill()?;
    let code = etcd.wait()?.code();
    let _ = fs::remove_dir_all(data_dir);
    let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let error = etcd_log::last_error(log.lines()).map(|(_, line)| line);
    // The room that it lacks is the pod's, and not the member's.
    let code = code.filter(|_| !log.contains("no space left"));
    Ok(code.map(|code| error.unwrap_or_else(|| format!("it exited with code {code}"))))
}

fn free_ports() -> Result<[u16; 5]> {
    let (mut ports, mut held) = ([0; 5], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// Under another name, so that nothing on the node takes the process for the member.
fn disguised_etcd() -> Result<PathBuf> {
    let etcd = disk::find_program("etcd");
    let link = Path::new(FOLDER).join("preflight");
    let _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(etcd.context("the image has no etcd")?, &link)?;
    Ok(link)
}

async fn serves(scratch: &MemberConfig) -> Option<()> {
    let health: Endpoint = scratch.endpoints("listen-metrics-urls").pop()?;
    http::get(&health, "/health", tls::unverified, ANSWER_WITHIN).await.ok().filter(|(status, _)| *status == 200)?;
    // etcd loads the client port's certificate last. Turning us away shows that it has.
    let Some(client) = scratch.endpoints("listen-client-urls").pop().filter(|url| url.tls) else { return Some(()) };
    let shaken = http::handshake(http::dial(&client).await.ok()?, &client.host, tls::unverified().ok()?).await;
    let is_alert =
        |error: anyhow::Error| error.downcast().is_ok_and(|it: std::io::Error| it.kind() == ErrorKind::InvalidData);
    shaken.err().is_none_or(is_alert).then_some(())
}
