//! The CAs that etcd and the API server have loaded. Each reads its CA files once, as it starts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::api_server::ApiServer;
use super::process::{Pid, Tracker};
use crate::api::report::Certificate;
use crate::api::{seconds, time_of};
use crate::node::{RUN_DIR, disk};
use crate::pki::{self, Bundle};
use crate::settings::config::MemberConfig;

/// By process and file. `None` where the file had changed before it was first looked at.
type Loaded = BTreeMap<String, Option<Bundle>>;

#[derive(Clone, Debug, PartialEq)]
pub struct OldCa {
    pub pid: Pid,
    pub is_etcd: bool,
    file: String,
    /// When what was loaded ends, if that is known.
    pub end: Option<i64>,
    /// A certificate of the member that the new file does not vouch for.
    untrusted: Option<String>,
}

/// It outlasts the keeper, and like the processes no reboot.
fn record() -> PathBuf {
    Path::new(RUN_DIR).join("loaded-cas.json")
}

/// The processes whose CA file has changed since they started. Only a keeper `remembers` what it finds.
pub fn old_cas(config: &MemberConfig, remembers: bool) -> Vec<OldCa> {
    let etcd = config.host_path_of("data-dir").and_then(|dir| Tracker::default().find(&dir, ""));
    let sides = [("trusted-ca-file", "cert-file"), ("peer-trusted-ca-file", "peer-cert-file")];
    let etcds =
        sides.into_iter().filter_map(|(flag, _)| Some((Pid(etcd.as_ref()?.id.pid), true, config.host_path_of(flag)?)));
    let api = ApiServer::find().and_then(|api| Some((api.pid(), false, api.pid().flag("etcd-cafile")?)));

    let before: Loaded =
        fs::read(record()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let (mut now, mut old) = (Loaded::new(), Vec::new());
    for (pid, is_etcd, file) in etcds.chain(api) {
        let (key, on_disk) =
            (format!("{}-{} {file}", pid.0, pid.started().unwrap_or(0)), Bundle::read(Path::new(&file)));
        let is_unchanged = |_: &Bundle| changed_at(&file) <= pid.started_at();
        let Some(loaded) = before.get(&key).cloned().or_else(|| Some(Some(on_disk.clone()?).filter(is_unchanged)))
        else {
            continue;
        };
        if on_disk.is_some() && loaded != on_disk && !now.contains_key(&key) {
            let is_checked_with_it = |flag: &str| {
                if is_etcd { config.host_path_of(flag).as_ref() == Some(&file) } else { flag == sides[0].0 }
            };
            let mut own = sides
                .into_iter()
                .filter(|(flag, _)| is_checked_with_it(flag))
                .filter_map(|(_, flag)| config.host_path_of(flag));
            let untrusted = own.find(|own| pki::issuer_of(Path::new(own), Path::new(&file)).is_none());
            old.push(OldCa { pid, is_etcd, file, end: loaded.as_ref().map(|it| it.end), untrusted });
        }
        now.insert(key, loaded);
    }
    if let Some(Err(error)) =
        (remembers && now != before).then(|| disk::write_private(&record(), &serde_json::to_string(&now)?))
    {
        tracing::warn!("{error:#}");
    }
    old
}

/// Not the inode's time, which a mere change of mode moves.
fn changed_at(file: &str) -> Option<SystemTime> {
    fs::metadata(file).and_then(|file| file.modified()).ok()
}

impl OldCa {
    pub fn has_ended(&self, now: i64) -> bool {
        self.end.is_some_and(|end| end < now)
    }

    /// Why a restart would only make things worse.
    pub fn fault(&self) -> Option<String> {
        let (file, own) = (&self.file, self.untrusted.as_ref()?);
        Some(format!(
            "{file} has changed, and no CA in it has signed {own}. Restart nothing: put the old CA back in that file. If that one has ended, issue every etcd certificate again from the new one instead"
        ))
    }

    pub fn warning(&self, now: i64) -> String {
        if let Some(fault) = self.fault() {
            return fault;
        }
        let (file, user) = (&self.file, if self.is_etcd { "etcd" } else { "the API server" });
        let (end, remedy) = match self.end.map(time_of) {
            Some(end) if self.has_ended(now) => (
                format!(", which ended at {end}"),
                "run `etcd-warden repair` on each such node. The first waits until most members have restarted, so go on to the next meanwhile",
            ),
            end => (
                end.map(|end| format!(", which ends at {end}")).unwrap_or_default(),
                "run `etcd-warden repair` on each such node, one after another",
            ),
        };
        format!("{file} has changed, but {user} still has the old one{end}. It needs a restart: {remedy}")
    }
}

/// Makes what is said of the files true of the processes.
pub fn correct(certificates: &mut Vec<Certificate>, old: &[OldCa], now: i64) {
    // etcd's own is listed first, and its warning is the one that stays.
    for old in old.iter().rev() {
        let found = certificates.iter().position(|it| it.file == old.file).map(|index| certificates.remove(index));
        let end = found.and_then(|it| seconds(&it.not_after)).into_iter().chain(old.end).min();
        let not_after = end.map(time_of).unwrap_or_default();
        certificates.insert(
            0,
            Certificate { file: old.file.clone(), not_after, issuer: None, warning: Some(old.warning(now)) },
        );
    }
}
