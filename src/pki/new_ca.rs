//! A CA with its key, on its way to every node. It leaves a node only sealed to keys that other members' nodes made.

use std::fs;
use std::path::{Path, PathBuf};

use age::secrecy::ExposeSecret;
use anyhow::{Context, Result, anyhow, bail, ensure};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_RSA_SHA256, RsaKeySize};
use x509_parser::prelude::X509Certificate;
use x509_parser::public_key::PublicKey;

use super::ca_file::{Ca, cas_in};
use super::{DAY, bootstrap, pair, parse};
use crate::api::time_of;
use crate::node::disk;

const IDENTITY: &str = "recipient.key";

pub struct NewCa {
    pub(super) ca: Ca,
    pub(super) key: KeyPair,
}

/// Of the same kind and size, since cipher suites and policies name the kind.
pub(super) fn key_like(old: &X509Certificate<'_>) -> Result<KeyPair> {
    Ok(match old.public_key().parsed()? {
        PublicKey::RSA(key) => {
            let larger = if key.key_size() <= 3072 { RsaKeySize::_3072 } else { RsaKeySize::_4096 };
            KeyPair::generate_rsa_for(
                &PKCS_RSA_SHA256,
                if key.key_size() <= 2048 { RsaKeySize::_2048 } else { larger },
            )?
        }
        PublicKey::EC(key) if key.key_size() > 256 => KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384)?,
        _ => KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?,
    })
}

impl NewCa {
    pub(super) fn generate(like: &Ca, now: i64, until: i64) -> Result<Self> {
        let key = key_like(&parse(&like.der)?)?;
        let text = bootstrap::ca_params(now, until)?.self_signed(&key)?.pem();
        Ok(Self { ca: cas_in(&text).pop().context("the new CA cannot be read")?, key })
    }

    /// A user's own. Each text comes with the name of its file.
    pub fn of((text, file): (&str, &str), (key, key_file): (&str, &str), now: i64) -> Result<Self> {
        // Indentation and stray spaces come with text that was pasted.
        let [text, key] =
            [text, key].map(|text| text.lines().map(|line| format!("{}\n", line.trim())).collect::<String>());
        let all = cas_in(&text);
        ensure!(!all.is_empty(), "{file} holds no certificate in PEM; name the CA's certificate");
        ensure!(!key.contains("ENCRYPTED"), "{key_file} is encrypted; decrypt it with `openssl pkey`");
        let key = pair::key_in(&key)
            .with_context(|| format!("{key_file} holds no RSA or ECDSA key in PEM; name the CA's key"))?;
        ensure!(
            key.algorithm() != &rcgen::PKCS_ED25519,
            "kubeadm cannot use the Ed25519 key in {key_file}; use RSA or ECDSA"
        );
        let Some(mut ca) = all.into_iter().find(|ca| pair::belongs(&key, &ca.der)) else {
            bail!("{key_file} is not the key of {file}; name a pair that belongs together");
        };
        // Whatever stood before it, such as the key, must not get into the CA file.
        ca.text.drain(..ca.text.rfind("-----BEGIN CERTIFICATE-----").unwrap_or(0));
        let parsed = parse(&ca.der)?;
        let signs = parsed.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
        ensure!(
            parsed.is_ca() && signs,
            "{file} is no CA, as it lacks CA:TRUE or keyCertSign; name one that may sign certificates"
        );
        let serves_both =
            parsed.extended_key_usage()?.is_none_or(|it| it.value.any || it.value.server_auth && it.value.client_auth);
        ensure!(serves_both, "{file} is not for both servers and clients; name a CA with no limit on its uses");
        ensure!(
            parsed.name_constraints()?.is_none(),
            "{file} limits the names that it may sign; name a CA without name constraints"
        );
        let (start, end) = (parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp());
        ensure!(
            start <= now && now + DAY < end,
            "{file} is good from {} to {}; name a CA that is good now, and for more than a day",
            time_of(start),
            time_of(end)
        );
        Ok(Self { ca, key })
    }

    pub fn fingerprint(&self) -> &str {
        &self.ca.key
    }

    fn to_text(&self) -> String {
        format!("{}{}", self.ca.text, self.key.serialize_pem())
    }

    fn from_text(text: &str) -> Option<Self> {
        let (ca, key) = (cas_in(text).pop()?, pair::key_in(text)?);
        pair::belongs(&key, &ca.der).then_some(Self { ca, key })
    }

    pub(super) fn seal(&self, recipients: &[String]) -> Result<String> {
        use age::armor::{ArmoredWriter, Format};
        let recipients =
            recipients.iter().map(|text| text.parse::<age::pq::Recipient>().map_err(|why| anyhow!("{why}")));
        let recipients = recipients.collect::<Result<Vec<_>>>()?;
        let encryptor = age::Encryptor::with_recipients(recipients.iter().map(|it| it as &dyn age::Recipient))?;
        let mut writer = encryptor.wrap_output(ArmoredWriter::wrap_output(Vec::new(), Format::AsciiArmor)?)?;
        std::io::Write::write_all(&mut writer, self.to_text().as_bytes())?;
        Ok(String::from_utf8(writer.finish()?.finish()?)?)
    }
}

/// The folder in which a node keeps all this until it signs with the new CA.
pub struct Staging(pub PathBuf);

impl Staging {
    pub fn of(state_dir: &Path) -> Self {
        Self(state_dir.join("new-ca"))
    }

    fn names(&self, ending: &str) -> Vec<String> {
        let all = disk::names_in(&self.0).unwrap_or_default();
        all.iter().filter_map(|name| name.strip_suffix(ending)).map(str::to_owned).collect()
    }

    fn put(&self, name: &str, text: &str) -> Result<()> {
        disk::make_private_dir(&self.0)?;
        disk::write_private(&self.0.join(name), text)
    }

    pub fn keys(&self) -> Vec<String> {
        self.names(".pem")
    }

    pub fn store(&self, new: &NewCa) -> Result<()> {
        self.put(&format!("{}.pem", new.ca.key), &new.to_text())
    }

    pub fn discard(&self, new: &NewCa) -> Result<()> {
        disk::remove(&self.0.join(format!("{}.pem", new.ca.key)))
    }

    pub(super) fn load(&self, key: &str) -> Option<NewCa> {
        self.keys().iter().find(|staged| *staged == key)?;
        NewCa::from_text(&fs::read_to_string(self.0.join(format!("{key}.pem"))).ok()?)
    }

    /// Tells a CA that we have added to the CA file from one that the user had there.
    pub(super) fn note_added(&self, ca: &Ca) -> Result<()> {
        self.put(&format!("{}.added", ca.key), "")
    }

    pub(super) fn added(&self) -> Vec<String> {
        self.names(".added")
    }

    fn identity(&self) -> Option<age::pq::Identity> {
        fs::read_to_string(self.0.join(IDENTITY)).ok()?.parse().ok()
    }

    pub(super) fn recipient(&self) -> Option<String> {
        Some(self.identity()?.to_public().to_string())
    }

    pub fn make_recipient(&self) -> Result<()> {
        match self.identity() {
            Some(_) => Ok(()),
            None => self.put(IDENTITY, age::pq::Identity::generate().to_string().expose_secret()),
        }
    }

    pub(super) fn unseal(&self, sealed: &str) -> Result<NewCa> {
        let identity = self.identity().context("the key to receive the new CA with is gone")?;
        let text = age::decrypt(&identity, sealed.as_bytes()).context("the new CA is not sealed for this node")?;
        NewCa::from_text(&String::from_utf8(text)?).context("what was sealed is no CA with its key")
    }

    /// The CAs go last, since a node that has none counts as done.
    pub(super) fn clear(&self) -> Result<()> {
        let mut names = disk::names_in(&self.0).unwrap_or_default();
        names.sort_by_key(|name| name.ends_with(".pem"));
        names.iter().try_for_each(|name| disk::remove(&self.0.join(name)))
    }
}
