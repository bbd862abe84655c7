//! etcd's CA as one node has it: the files that hold it, its key, and the certificates that it has signed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rcgen::{KeyPair, PublicKeyData};

use super::ca_file::{self, Ca};
use super::new_ca::Staging;
use super::{end_of, entries, former, issuer_of, pair, parse, renew};
use crate::api::time_of;
use crate::api::trust::{Authority, FormerCa, Trust};
use crate::settings::config::MemberConfig;

/// The files that the node's API server names for etcd.
#[derive(Clone, Default)]
pub struct ApiFiles {
    pub ca: Option<String>,
    pub identity: Option<(String, String)>,
    /// The CAs that it has for other things.
    pub other_cas: Vec<String>,
    pub has_second_etcd: bool,
}

pub(super) struct Leaf {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The member cannot run without it.
    pub is_own: bool,
    pub is_pinned: bool,
}

pub struct NodePki {
    /// The member's `trusted-ca-file`.
    pub(super) main: PathBuf,
    /// That and every other file of CAs, each once and with its links followed. Reports go by `main`, so it comes last.
    pub(super) ca_files: Vec<PathBuf>,
    pub(super) leaves: Vec<Leaf>,
    /// The certificate that clients see.
    pub(super) server: Option<PathBuf>,
    /// A file of ours that is not etcd's alone.
    shared: Option<PathBuf>,
    pub(super) has_second_etcd: bool,
    pub staging: Staging,
}

pub(super) struct Signer {
    pub ca: Ca,
    pub key: KeyPair,
    pub key_file: PathBuf,
}

fn real(path: impl AsRef<Path>) -> PathBuf {
    fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().to_owned())
}

impl NodePki {
    /// `None` for a member with no CA.
    pub fn of(config: &MemberConfig, api: ApiFiles, state_dir: &Path) -> Option<Self> {
        let main = PathBuf::from(
            config.host_path_of("trusted-ca-file").or_else(|| config.host_path_of("peer-trusted-ca-file"))?,
        );
        let (own, mut ca_files, mut leaves) = (entries(config, None), Vec::new(), Vec::<Leaf>::new());
        for file in own.iter().filter_map(|entry| entry.ca.clone()).chain([main.clone()]).chain(api.ca.map(Into::into))
        {
            ca_files.extend(Some(real(file)).filter(|file| !ca_files.contains(file)));
        }
        ca_files.sort_by_key(|file| *file == real(&main));
        let of_flag = |side: &str| {
            let path = |name: &str| config.host_path_of(&format!("{side}{name}")).map(PathBuf::from);
            Some((path("cert-file")?, path("key-file")?, true))
        };
        let flagged = ["", "peer-", "client-", "peer-client-"].into_iter().filter_map(of_flag);
        let of_api = api.identity.map(|(certificate, key)| (certificate.into(), key.into(), false));
        let clients =
            own.iter().filter(|it| it.ca.is_some()).map(|it| (it.file.clone(), it.file.with_extension("key"), false));
        for (certificate, key, is_own) in flagged.chain(of_api).chain(clients) {
            let is_pinned =
                config.volumes.iter().any(|it| [&certificate, &key].contains(&&PathBuf::from(&it.host_path)));
            let (certificate, key) = (real(certificate), real(key));
            if leaves.iter().all(|leaf| leaf.certificate != certificate) {
                leaves.push(Leaf { certificate, key, is_own, is_pinned });
            }
        }
        let keys =
            |file: &Path| renew::key_files(file).into_iter().filter(|key| key.exists()).map(real).collect::<Vec<_>>();
        let ours = [ca_files.clone(), keys(&main)].concat();
        let mut others = api.other_cas.iter().flat_map(|file| keys(Path::new(file)).into_iter().chain([real(file)]));
        let (shared, server) = (others.find(|file| ours.contains(file)), config.host_path_of("cert-file").map(real));
        Some(Self {
            main,
            ca_files,
            leaves,
            server,
            shared,
            has_second_etcd: api.has_second_etcd,
            staging: Staging::of(state_dir),
        })
    }

    /// Finishes what a crash has cut short.
    pub fn tidy(&self) -> Result<()> {
        renew::key_files(&self.main)
            .iter()
            .filter(|key| key.exists())
            .try_for_each(|key| pair::finish(&self.main, key))?;
        self.leaves.iter().try_for_each(|leaf| pair::finish(&leaf.certificate, &leaf.key))
    }

    pub(super) fn signer(&self) -> Result<Signer> {
        let (all, files) = (ca_file::load(&self.main)?, renew::key_files(&self.main));
        let signer = |key_file: &PathBuf| {
            let key = pair::read_key(key_file)?;
            let ca = all.iter().filter(|ca| pair::belongs(&key, &ca.der)).max_by_key(|ca| end_of(&ca.der).ok())?;
            Some(Signer { ca: ca.clone(), key, key_file: key_file.clone() })
        };
        let (main, key) = (self.main.display(), files[0].display());
        files.iter().find_map(signer).with_context(|| format!("the key of {main} is not on the node; copy it to {key}"))
    }

    /// What keeps the signer from being changed at all.
    fn check(&self, signer: &Signer, trust: &Trust) -> Result<()> {
        former::read(&self.main)?;
        if let Some(file) = &self.shared {
            bail!("{} is not for etcd alone, as the API server trusts that CA too; change it by hand", file.display());
        }
        for file in &self.ca_files {
            let has_it = ca_file::cas_in(&ca_file::public_text(file)?).iter().any(|ca| ca.key == signer.ca.key);
            ensure!(has_it, "{} holds another CA than {}; change each by hand", file.display(), self.main.display());
        }
        for leaf in self.leaves.iter().filter(|leaf| leaf.is_own) {
            let (file, key) = (leaf.certificate.display(), signer.key_file.display());
            ensure!(self.is_ours(leaf, trust), "{key} has not signed {file}; put the key there that has");
        }
        Ok(())
    }

    /// Whether the signer has signed it, or a CA before or after the signer.
    pub(super) fn is_ours(&self, leaf: &Leaf, trust: &Trust) -> bool {
        issuer_of(&leaf.certificate, &self.main)
            .is_some_and(|key| trust.holds(&key) || trust.replaced().any(|it| *it == key))
    }

    /// All that the files tell.
    pub fn describe(&self) -> Option<Trust> {
        let authority = |ca: &Ca| Some(Authority { key: ca.key.clone(), not_after: time_of(end_of(&ca.der).ok()?) });
        let (signer, all) = (self.signer(), ca_file::load(&self.main).ok()?);
        let trust = Trust {
            authorities: all.iter().filter_map(authority).collect(),
            signer: signer.as_ref().ok().map(|signer| signer.ca.key.clone()),
            staged: self.staging.keys(),
            recipient: self.staging.recipient(),
            former: former::read(&self.main).unwrap_or_default(),
            ..Trust::default()
        };
        let obstacle = |more: &dyn Fn(&Signer) -> Result<()>| match &signer {
            Ok(signer) => self.check(signer, &trust).and_then(|()| more(signer)).err().map(|why| format!("{why:#}")),
            Err(why) => Some(format!("{why:#}")),
        };
        let cannot_renew = obstacle(&|signer| self.check_root(signer));
        let cannot_rotate = obstacle(&|_| self.check_leaves(&trust));
        Some(Trust { cannot_renew, cannot_rotate, ..trust })
    }

    fn check_root(&self, signer: &Signer) -> Result<()> {
        let ca = parse(&signer.ca.der)?;
        let remedy = "have that sign it again, or use `etcd-warden certs rotate-ca`";
        ensure!(ca.subject() == ca.issuer(), "another CA has signed {}; {remedy}", self.main.display());
        Ok(())
    }

    /// Records the CA file as it is, or as it was before the CA `newcomer` was added.
    pub(super) fn remember(&self, key: &str, newcomer: Option<&str>) -> Result<()> {
        let mut text = ca_file::public_text(&self.main)?;
        if let Some(added) = ca_file::cas_in(&text).iter().find(|ca| Some(ca.key.as_str()) == newcomer) {
            text = text.replace(&added.text, "");
        }
        former::add(&self.main, &[FormerCa { key: key.into(), text }])
    }

    pub fn learn(&self, former: &[FormerCa]) -> Result<()> {
        former::add(&self.main, former)
    }

    /// The same name and key with a later end, so all that it has signed stays good.
    pub fn renew(&self, until: i64) -> Result<()> {
        let signer = self.signer()?;
        self.check_root(&signer)?;
        let (old, mut renewed) = (parse(&signer.ca.der)?, signer.ca.clone());
        if end_of(&signer.ca.der)? < until {
            let mut params = renew::copy_of(&old)?;
            params.use_authority_key_identifier_extension = false;
            let public_key = signer.key.subject_public_key_info();
            let text = renew::sign(params, until, &old, &public_key, (&signer.ca.der, &signer.key))?;
            renewed = ca_file::cas_in(&text).pop().context("the renewed CA cannot be read")?;
            self.remember(&signer.ca.key, None)?;
        }
        ca_file::edit(&self.ca_files, |all| {
            all.iter_mut().filter(|ca| ca.key == renewed.key).for_each(|ca| *ca = renewed.clone())
        })
    }

    /// The certificates near the CA file that a replaced CA has signed.
    pub fn left_behind(&self, trust: &Trust) -> Vec<PathBuf> {
        let folders = self.main.ancestors().skip(1).take(2).filter(|folder| folder.parent().is_some());
        let files =
            folders.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten().map(|entry| entry.path());
        let is_left = |file: &PathBuf| {
            file.extension().is_some_and(|ending| ending == "crt" || ending == "pem")
                && super::read(file).is_ok_and(|all| parse(&all[0]).is_ok_and(|it| !it.is_ca()))
                && issuer_of(file, &self.main).is_some_and(|key| trust.replaced().any(|it| *it == key))
        };
        let mut left: Vec<_> = files.filter(is_left).collect();
        left.sort();
        left
    }
}
