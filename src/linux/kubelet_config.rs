//! The kubelet's own settings, from its command line and the files that this names.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::process;
use crate::ids::NodeName;
use crate::node::component::flag_in;
use crate::node::{MANIFEST_DIR, disk};
use crate::settings::text::quantity;
use crate::settings::yaml;

const ROOT_DIR: &str = "/var/lib/kubelet";
/// containerd's and CRI-O's.
const IMAGE_DIRS: [&str; 2] = ["/var/lib/containerd", "/var/lib/containers"];
const DEFAULT_THRESHOLDS: [(&str, &str); 2] = [("nodefs.available", "10%"), ("imagefs.available", "15%")];

#[derive(Default)]
pub struct KubeletConfig {
    command: Vec<String>,
    fields: Map<String, Value>,
}

impl KubeletConfig {
    /// With no kubelet running, what kubeadm's would start with.
    pub fn read() -> Self {
        let command = process::kubelets().next().map(process::Pid::command).unwrap_or_default();
        let main = flag_in(&command, "config").unwrap_or_else(|| format!("{ROOT_DIR}/config.yaml"));
        let folder = flag_in(&command, "config-dir").map(PathBuf::from).unwrap_or_default();
        let drop_ins = disk::names_in(&folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".conf"));
        let mut config = Self { command, fields: Map::new() };
        for file in [PathBuf::from(main)].into_iter().chain(drop_ins.map(|name| folder.join(name))) {
            config.add(&File::open(file).and_then(disk::read_limited).unwrap_or_default());
        }
        config
    }

    fn add(&mut self, text: &str) {
        let Ok(Value::Object(fields)) = yaml::first_document(text) else { return };
        for (name, value) in fields {
            match (self.fields.entry(name).or_insert(Value::Null), value) {
                (Value::Object(earlier), Value::Object(later)) => earlier.extend(later),
                (earlier, later) => *earlier = later,
            }
        }
    }

    fn flag(&self, name: &str) -> Option<String> {
        flag_in(&self.command, name)
    }

    pub fn node(&self) -> NodeName {
        let host = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        NodeName(
            self.flag("hostname-override").filter(|name| !name.is_empty()).unwrap_or_else(host).trim().to_lowercase(),
        )
    }

    pub fn manifest_dir(&self) -> PathBuf {
        self.flag("pod-manifest-path")
            .or_else(|| self.field("staticPodPath"))
            .unwrap_or_else(|| MANIFEST_DIR.into())
            .into()
    }

    fn field(&self, name: &str) -> Option<String> {
        self.fields.get(name)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub fn root_dir(&self) -> String {
        self.flag("root-dir").unwrap_or_else(|| ROOT_DIR.into())
    }

    pub fn pod_logs_dir(&self) -> PathBuf {
        self.field("podLogsDir").unwrap_or_else(|| "/var/log/pods".into()).into()
    }

    pub fn cgroup_root(&self) -> String {
        self.flag("cgroup-root").or_else(|| self.field("cgroupRoot")).unwrap_or_default()
    }

    pub fn runtime_endpoint(&self) -> Option<String> {
        self.flag("container-runtime-endpoint")
            .filter(|it| !it.is_empty())
            .or_else(|| self.field("containerRuntimeEndpoint"))
    }

    fn thresholds(&self, flag: &str, field: &str) -> Option<BTreeMap<String, String>> {
        let pair = |text: &str| text.split_once('<').map(|(signal, limit)| (signal.trim().into(), limit.trim().into()));
        let entry =
            |(signal, limit): (&String, &Value)| (signal.clone(), limit.as_str().map_or(limit.to_string(), Into::into));
        let in_file = || Some(self.fields.get(field)?.as_object()?.iter().map(entry).collect());
        self.flag(flag).map(|list| list.split(',').filter_map(pair).collect()).or_else(in_file)
    }

    /// In bytes, on a disk of this size.
    fn threshold(&self, signal: &str, capacity: u64) -> u64 {
        let given = self.thresholds("eviction-hard", "evictionHard");
        // Setting one threshold turns the other defaults off.
        let has_defaults = given.is_none() || self.fields.get("mergeDefaultEvictionSettings") == Some(&true.into());
        let default =
            DEFAULT_THRESHOLDS.iter().find(|(name, _)| has_defaults && *name == signal).map(|it| it.1.to_owned());
        let hard = given.and_then(|mut all| all.remove(signal)).or(default);
        let soft = self.thresholds("eviction-soft", "evictionSoft").and_then(|mut all| all.remove(signal));
        let bytes = |limit: String| match limit.strip_suffix('%') {
            // The kubelet takes this for "off".
            Some("100") => None,
            Some(percent) => Some(percent.parse::<f64>().ok()? / 100.0 * capacity as f64),
            None => quantity(&limit),
        };
        hard.into_iter().chain(soft).filter_map(bytes).map(|bytes| bytes as u64).max().unwrap_or(0)
    }

    /// The free bytes at `place` below which the kubelet evicts pods. 0 on a disk that it does not watch.
    pub fn eviction_threshold(&self, place: &Path) -> u64 {
        let root = self.root_dir();
        let images = IMAGE_DIRS.into_iter().find(|dir| Path::new(dir).exists()).unwrap_or(&root);
        let on_disk = |(signal, dir): (&str, &str)| {
            let disk =
                rustix::fs::statvfs(dir).ok().filter(|_| disk::device_of(Path::new(dir)) == disk::device_of(place))?;
            Some(self.threshold(signal, disk.f_blocks.saturating_mul(disk.f_frsize)))
        };
        [("nodefs.available", root.as_str()), ("imagefs.available", images)]
            .into_iter()
            .filter_map(on_disk)
            .max()
            .unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_are_read_as_the_kubelet_reads_them() {
        let thresholds = |flags: &[&str], files: &[&str]| {
            let mut config =
                KubeletConfig { command: flags.iter().map(|flag| flag.to_string()).collect(), ..Default::default() };
            files.iter().for_each(|file| config.add(file));
            DEFAULT_THRESHOLDS.map(|(signal, _)| config.threshold(signal, 10_000))
        };
        let own = "evictionHard: {nodefs.available: 2Ki}";
        assert_eq!(thresholds(&[], &["kind: KubeletConfiguration"]), [1_000, 1_500]);
        assert_eq!(thresholds(&[], &[own]), [2_048, 0]);
        assert_eq!(thresholds(&[], &[own, "mergeDefaultEvictionSettings: true"]), [2_048, 1_500]);
        assert_eq!(
            thresholds(&[], &[own, "evictionHard: {imagefs.available: 100%}\nevictionSoft: {nodefs.available: 25%}"]),
            [2_500, 0]
        );
        assert_eq!(thresholds(&["--eviction-hard=memory.available<1Gi,imagefs.available<5%"], &[own]), [0, 500]);
    }
}
