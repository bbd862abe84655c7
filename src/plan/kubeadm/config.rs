//! kubeadm's own record of etcd, and our record of what we changed in it, from which that is taken back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::settings::version::Version;
use crate::settings::yaml;

pub const NAME: &str = "kubeadm-config";
pub const KEY: &str = "ClusterConfiguration";
const RECORD_ANNOTATION: &str = "etcd-warden.io/changes";
/// What the first release kept: the names of its flags, and nothing of the image or of what they replaced.
const FIRST_RECORD_ANNOTATION: &str = "etcd-warden.io/extra-args";
const FORMAT_VERSION: u32 = 1;

pub const TAG: &str = "imageTag";
pub const REPOSITORY: &str = "imageRepository";
const ARGS: &str = "extraArgs";
/// Starts the name of a setting that is a flag.
pub const FLAG: &str = "--";

/// The fields of `etcd.local` and its flags, each with its values: a flag may be given twice, and none is no setting.
pub type Settings = BTreeMap<String, Vec<Value>>;

/// The ConfigMap, as far as it concerns us.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeadmConfig {
    pub text: String,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Record {
    format_version: u32,
    changes: BTreeMap<String, Change>,
    /// A tag that the first release may have written, or the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_pin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    undo: Option<Undo>,
}

/// What we had written before this revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Undo {
    revision: i64,
    ours: Settings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Change {
    was: Vec<Value>,
    is: Vec<Value>,
}

/// The configuration of a cluster whose etcd is kubeadm's own.
#[derive(Clone)]
pub struct Local {
    source: KubeadmConfig,
    document: Value,
    /// As they would be without us.
    pub theirs: Settings,
    /// What we have laid over them. Whatever someone has changed since is theirs.
    pub ours: Settings,
    earlier_pin: Option<String>,
    undo: Option<Undo>,
}

impl KubeadmConfig {
    pub fn read(data: &BTreeMap<String, String>, annotations: &BTreeMap<String, String>) -> Option<Self> {
        let mut annotations = annotations.clone();
        annotations.retain(|key, _| Self::is_ours(key));
        Some(Self { text: data.get(KEY)?.clone(), annotations })
    }

    pub fn is_ours(annotation: &str) -> bool {
        [RECORD_ANNOTATION, FIRST_RECORD_ANNOTATION].contains(&annotation)
    }

    /// `None` for an external etcd, and under a record that only a later release can read.
    pub fn local(&self) -> Option<Local> {
        let document: Value = yaml::parse(&self.text).ok()?;
        let mut theirs = settings(document.pointer("/etcd/local")?.as_object()?);
        let mut record = match self.annotations.get(RECORD_ANNOTATION) {
            Some(text) => serde_json::from_str(text).ok().filter(|it: &Record| it.format_version == FORMAT_VERSION)?,
            None => Record::default(),
        };
        let present = |name: &str| theirs.get(name).cloned().unwrap_or_default();
        if let Some(names) = self.annotations.get(FIRST_RECORD_ANNOTATION) {
            for name in names.split_terminator(',').map(|name| format!("{FLAG}{name}")) {
                record.changes.insert(name.clone(), Change { was: Vec::new(), is: present(&name) });
            }
            // It never wrote the one without the other.
            record.earlier_pin = text_of(&theirs, TAG).filter(|_| theirs.contains_key(REPOSITORY));
        }
        record.changes.retain(|name, change| change.is == present(name));
        let ours = record.changes.iter().map(|(name, change)| (name.clone(), change.is.clone())).collect();
        theirs.extend(record.changes.into_iter().map(|(name, change)| (name, change.was)));
        theirs.retain(|_, values| !values.is_empty());
        let earlier_pin = record.earlier_pin.filter(|pin| text_of(&theirs, TAG).as_ref() == Some(pin));
        Some(Local { source: self.clone(), document, theirs, ours, earlier_pin, undo: record.undo })
    }

    /// With nothing of ours left in it, if that is a change.
    pub fn given_back(&self) -> Option<Self> {
        self.local()?.with(&Settings::new())
    }

    /// How `next` differs, in words. `None` if only our record does.
    pub fn describe(&self, next: &Self) -> Option<String> {
        let (before, after) = (self.local()?.in_force(), next.local()?.in_force());
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |it| it.escape_debug().to_string());
        let set = after.iter().filter(|(name, values)| before.get(*name) != Some(values));
        let set = set.flat_map(|(name, values)| values.iter().map(move |value| format!("{name}={}", word(value))));
        let gone = before.keys().filter(|name| !after.contains_key(*name)).map(|name| format!("no {name}"));
        Some(set.chain(gone).collect::<Vec<_>>().join(", ")).filter(|changes| !changes.is_empty())
    }

    /// What admission has made of this write, in words, if it concerns us.
    pub fn alteration_in(&self, stored: &Self) -> Option<String> {
        let of_record = || format!("other annotations than ours, such as {RECORD_ANNOTATION}");
        self.describe(stored).or_else(|| (self.annotations != stored.annotations).then(of_record))
    }
}

pub fn text_of(settings: &Settings, name: &str) -> Option<String> {
    settings.get(name)?.last()?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn extra_args(local: &Map<String, Value>) -> Vec<(String, Value)> {
    match local.get(ARGS) {
        Some(Value::Object(args)) => args.clone().into_iter().collect(),
        Some(Value::Array(args)) => {
            args.iter().filter_map(|arg| Some((arg["name"].as_str()?.to_owned(), arg["value"].clone()))).collect()
        }
        _ => Vec::new(),
    }
}

fn settings(local: &Map<String, Value>) -> Settings {
    let fields = [TAG, REPOSITORY].into_iter().filter_map(|field| Some((field.to_owned(), local.get(field)?.clone())));
    let mut all = Settings::new();
    for (name, value) in fields.chain(extra_args(local).into_iter().map(|(name, it)| (format!("{FLAG}{name}"), it))) {
        all.entry(name).or_default().push(value);
    }
    all
}

impl Local {
    /// What kubeadm reads.
    pub fn in_force(&self) -> Settings {
        laid_over(&self.theirs, &self.ours)
    }

    /// The minor of Kubernetes, and so of the kubeadm that joins nodes.
    pub fn kubernetes_minor(&self) -> Option<u32> {
        Some(self.document["kubernetesVersion"].as_str()?.parse::<Version>().ok()?.minor)
    }

    /// Where kubeadm looks for an image that has no repository of its own.
    pub fn common_repository(&self) -> Option<&str> {
        self.document[REPOSITORY].as_str()
    }

    /// Where kubeadm looks for etcd's image, if that is a place of its own.
    pub fn own_repository(&self) -> Option<String> {
        text_of(&self.in_force(), REPOSITORY)
    }

    pub fn is_pinned_by_us(&self) -> bool {
        self.ours.contains_key(TAG)
    }

    pub fn earlier_pin(&self) -> Option<&str> {
        self.earlier_pin.as_deref()
    }

    /// Remembers the present settings, which this revision is about to replace.
    pub fn allow_undo(&mut self, revision: Option<i64>) {
        if self.undo.as_ref().map(|undo| undo.revision) != revision {
            self.undo = revision.map(|revision| Undo { revision, ours: self.ours.clone() });
        }
    }

    /// Our settings from before this revision, if it made the last change.
    pub fn undo(&mut self, revision: Option<i64>) -> Option<Settings> {
        self.undo.take_if(|undo| Some(undo.revision) == revision).map(|undo| undo.ours)
    }

    /// The user wants that pin.
    pub fn keep_pin(&mut self) {
        self.earlier_pin = None;
    }

    /// A repository that is not the common one is where the image really comes from, and stays. But one with etcd's own
    /// tags, such as `v3.5.30`, has none of those that kubeadm asks for.
    pub fn unpin(&mut self) {
        let has_other_tags = text_of(&self.theirs, TAG).is_some_and(|tag| tag.starts_with('v'));
        self.earlier_pin = None;
        self.theirs.remove(TAG);
        if has_other_tags || text_of(&self.theirs, REPOSITORY).as_deref() == self.common_repository() {
            self.theirs.remove(REPOSITORY);
        }
    }

    /// The ConfigMap with just these settings of ours, if that is a change.
    pub fn with(&self, ours: &Settings) -> Option<KubeadmConfig> {
        let change = |(name, is): (&String, &Vec<Value>)| {
            let was = self.theirs.get(name).cloned().unwrap_or_default();
            (was != *is).then(|| (name.clone(), Change { was, is: is.clone() }))
        };
        let changes: BTreeMap<_, _> = ours.iter().filter_map(change).collect();
        let has_record = !changes.is_empty() || self.earlier_pin.is_some();
        let record = Record {
            format_version: FORMAT_VERSION,
            changes,
            earlier_pin: self.earlier_pin.clone(),
            undo: self.undo.clone(),
        };
        let record = has_record.then(|| (RECORD_ANNOTATION.to_owned(), json!(record).to_string()));
        let document = self.document_with(&laid_over(&self.theirs, ours))?;
        let text =
            if document == self.document { self.source.text.clone() } else { yaml::to_string(&document).ok()? };
        Some(KubeadmConfig { text, annotations: record.into_iter().collect() }).filter(|next| *next != self.source)
    }

    fn document_with(&self, wanted: &Settings) -> Option<Value> {
        let mut document = self.document.clone();
        let is_map_of_args = document["apiVersion"] == "kubeadm.k8s.io/v1beta3";
        let local = document.pointer_mut("/etcd/local")?.as_object_mut()?;
        for field in [TAG, REPOSITORY] {
            match wanted.get(field).and_then(|values| values.last()) {
                Some(value) => local.insert(field.into(), value.clone()),
                None => local.remove(field),
            };
        }
        let (present, before) = (settings(local), extra_args(local));
        let is_same = |name: &str| present.get(name) == wanted.get(name);
        let kept = before.iter().filter(|(name, _)| is_same(&format!("{FLAG}{name}"))).cloned();
        let new = wanted.iter().filter(|(name, _)| !is_same(name)).filter_map(|(name, values)| {
            let name = name.strip_prefix(FLAG)?;
            Some(values.iter().map(move |value| (name.to_owned(), value.clone())))
        });
        let args: Vec<_> = kept.chain(new.flatten()).collect();
        let entry = |(name, value)| json!({"name": name, "value": value});
        match args {
            args if args == before => None,
            args if args.is_empty() => local.remove(ARGS),
            args if is_map_of_args => local.insert(ARGS.into(), Value::Object(args.into_iter().collect())),
            args => local.insert(ARGS.into(), args.into_iter().map(entry).collect()),
        };
        Some(document)
    }
}

pub fn laid_over(theirs: &Settings, ours: &Settings) -> Settings {
    let mut all: Settings = theirs.clone().into_iter().chain(ours.clone()).collect();
    all.retain(|_, values| !values.is_empty());
    all
}
