//! A node's share of a rotation. Each part can be done twice, and none undoes a later one.

use anyhow::{Context, Result, ensure};
use rcgen::{KeyPair, PublicKeyData};
use x509_parser::oid_registry::OID_X509_EXT_SUBJECT_KEY_IDENTIFIER;

use super::authority::{Leaf, NodePki, Signer};
use super::ca_file::{self, cas_in};
use super::new_ca::{NewCa, key_like};
use super::{end_of, former, issuer_of, pair, parse, read, renew};
use crate::api::trust::Trust;

impl NodePki {
    fn trust(&self) -> Result<Trust> {
        self.describe().with_context(|| format!("cannot read {}", self.main.display()))
    }

    fn due<'a>(&'a self, trust: &'a Trust) -> impl Iterator<Item = &'a Leaf> {
        self.leaves.iter().filter(|leaf| self.is_ours(leaf, trust))
    }

    pub(super) fn check_leaves(&self, trust: &Trust) -> Result<()> {
        ensure!(
            !self.has_second_etcd,
            "the API server shows the same certificate to the etcd in --etcd-servers-overrides, which would not know a new CA; rotate both by hand"
        );
        for leaf in self.due(trust) {
            let (file, key) = (leaf.certificate.display(), leaf.key.display());
            ensure!(
                !leaf.is_pinned,
                "etcd mounts {file} or its key as a single file, and would not see a new one; mount the folder"
            );
            let is_alone =
                self.leaves.iter().filter(|it| it.key == leaf.key || it.certificate == leaf.key).count() == 1;
            ensure!(
                is_alone && leaf.key != leaf.certificate,
                "{key} is not for the key of {file} alone; give that a file of its own"
            );
            ensure!(leaf.key.exists(), "{key} is gone; put it back, or remove {file}");
        }
        Ok(())
    }

    /// The certificate that takes the place of this one. It ends with the new CA at the latest.
    fn successor(leaf: &Leaf, new: &NewCa, key: &KeyPair, until: i64) -> Result<String> {
        let der = read(&leaf.certificate)?.remove(0);
        let (old, end) = (parse(&der)?, until.max(end_of(&der)?).min(end_of(&new.ca.der)?));
        let mut params = renew::copy_of(&old)?;
        let of_old_key: Vec<_> = OID_X509_EXT_SUBJECT_KEY_IDENTIFIER.iter().into_iter().flatten().collect();
        params.custom_extensions.retain(|extension| !extension.oid_components().eq(of_old_key.iter().copied()));
        renew::sign(params, end, &old, &key.subject_public_key_info(), (&new.ca.der, &new.key))
            .with_context(|| format!("the new CA cannot issue {} again", leaf.certificate.display()))
    }

    /// The new CA as the old one vouches for it. With that in the server's chain, a client that knows only the old CA
    /// goes on working until that is dropped.
    fn bridge(new: &NewCa, old: &Signer) -> Result<String> {
        let ca = parse(&new.ca.der)?;
        renew::sign(renew::copy_of(&ca)?, end_of(&new.ca.der)?, &ca, ca.public_key().raw, (&old.ca.der, &old.key))
    }

    /// Signs every certificate on trial, so that the rotation fails while it can still be called off.
    pub fn rehearse(&self, new: &NewCa) -> Result<()> {
        Self::bridge(new, &self.signer()?)?;
        self.due(&self.trust()?).try_for_each(|leaf| Self::successor(leaf, new, &new.key, 0).map(drop))
    }

    /// Returns the new CA's fingerprint.
    pub fn generate(&self, now: i64, until: i64) -> Result<String> {
        let new = NewCa::generate(&self.signer()?.ca, now, until)?;
        self.rehearse(&new)?;
        self.staging.store(&new).map(|()| new.ca.key)
    }

    fn held(&self, key: &str) -> Result<NewCa> {
        let in_use = || self.signer().ok().filter(|it| it.ca.key == key).map(|it| NewCa { ca: it.ca, key: it.key });
        self.staging.load(key).or_else(in_use).with_context(|| format!("the node does not have the CA {key}"))
    }

    pub fn seal(&self, key: &str, recipients: &[String]) -> Result<String> {
        self.held(key)?.seal(recipients)
    }

    pub fn receive(&self, sealed: &str) -> Result<()> {
        let new = self.staging.unseal(sealed)?;
        self.rehearse(&new)?;
        self.staging.store(&new)
    }

    /// kubeadm signs with the first CA in the file, so these go last.
    pub fn add_cas(&self, keys: &[String]) -> Result<()> {
        let (trust, former) = (self.trust()?, former::read(&self.main)?);
        let former: Vec<_> = former.iter().flat_map(|former| cas_in(&former.text)).collect();
        for key in keys {
            let recorded = || former.iter().filter(|ca| ca.key == *key).max_by_key(|ca| end_of(&ca.der).ok()).cloned();
            let ca = self.held(key).map(|new| new.ca).or_else(|error| recorded().ok_or(error))?;
            if !trust.trusts(key) && trust.holds(key) {
                self.staging.note_added(&ca)?;
            }
            ca_file::edit(&self.ca_files, |all| all.extend(all.iter().all(|it| it.key != *key).then(|| ca.clone())))?;
        }
        Ok(())
    }

    /// A CA that has signed a certificate here stays, and so does the signer.
    pub fn drop_cas(&self, keys: &[String]) -> Result<()> {
        let signer = self.signer()?;
        ensure!(!keys.contains(&signer.ca.key), "the node still signs with the CA {}", signer.ca.key);
        for leaf in &self.leaves {
            let is_needed = issuer_of(&leaf.certificate, &self.main).is_some_and(|key| keys.contains(&key));
            let file = leaf.certificate.display();
            ensure!(!is_needed, "{file} is still from the old CA; issue it again, as with `kubeadm certs renew`");
        }
        ca_file::edit(&self.ca_files, |all| all.retain(|ca| !keys.contains(&ca.key)))
    }

    /// An earlier rotation that was cut short may have had other nodes sign with what it added, so that stays.
    pub fn forget_new(&self, key: &str) -> Result<()> {
        let added = self.staging.added();
        let (own, earlier): (Vec<_>, Vec<_>) = added.into_iter().partition(|added| added == key);
        earlier.iter().try_for_each(|it| self.remember(it, Some(key)))?;
        if !own.is_empty() {
            self.drop_cas(&own)?;
        }
        self.staging.clear()
    }

    pub fn reissue(&self, key: &str, until: i64) -> Result<()> {
        self.tidy()?;
        let (new, old, trust) = (self.held(key)?, self.signer()?, self.trust()?);
        ensure!(trust.trusts(key), "{} lacks the new CA", self.main.display());
        if old.ca.key != key {
            let replaced = self.staging.added().into_iter().chain([old.ca.key.clone()]);
            replaced.filter(|it| it != key).try_for_each(|it| self.remember(&it, Some(key)))?;
        }
        for leaf in self.due(&trust).filter(|it| issuer_of(&it.certificate, &self.main).as_deref() != Some(key)) {
            let pair = key_like(&parse(&read(&leaf.certificate)?[0])?)?;
            let mut chain = Self::successor(leaf, &new, &pair, until)?;
            if self.server.as_ref() == Some(&leaf.certificate) && old.ca.key != key {
                chain += &Self::bridge(&new, &old)?;
                // After a rotation that stopped half way, clients may know only the CA before the old one.
                if trust.replaced().next().is_some() {
                    chain += &ca_file::join(&ca_file::load(&leaf.certificate)?[1..]);
                }
            }
            pair::write_ahead((&leaf.certificate, &leaf.key), (&chain, &pair.serialize_pem()))?;
            pair::finish(&leaf.certificate, &leaf.key)?;
        }
        // kubeadm takes the first CA in the file for that of the key.
        let mut all = ca_file::load(&self.main)?;
        all.sort_by_key(|ca| ca.key != key);
        pair::write_ahead((&self.main, &old.key_file), (&ca_file::join(&all), &new.key.serialize_pem()))?;
        pair::finish(&self.main, &old.key_file)?;
        self.staging.clear()
    }
}
