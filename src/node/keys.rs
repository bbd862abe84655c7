//! The keys to a bucket, on their way from a Secret or the environment to the process that uses them.

use std::{env, fmt};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

/// They are always given: without them the client would ask the cloud's metadata address.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session: Option<String>,
    pub ca: Option<String>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    /// The error is the name that is missing.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, &'static str> {
        // A Secret made from a file has that file's newline.
        let value = |name| lookup(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let need =
            |name: &'static str| value(name).filter(|text| text.chars().all(|c| c.is_ascii_graphic())).ok_or(name);
        let (id, secret) = (need("AWS_ACCESS_KEY_ID")?, need("AWS_SECRET_ACCESS_KEY")?);
        let session = value("AWS_SESSION_TOKEN").map(|_| need("AWS_SESSION_TOKEN")).transpose()?;
        Ok(Self { id, secret, session, ca: value("ca.crt") })
    }

    pub fn from_env() -> Result<Self> {
        Self::read(|name| env::var(name).ok()).map_err(|name| anyhow!("{name} is not set to a key; export it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_never_guessed_or_shown() {
        assert_eq!(Keys::read(|name| (name == "AWS_ACCESS_KEY_ID").then(|| "id".into())), Err("AWS_SECRET_ACCESS_KEY"));
        assert!(!format!("{:?}", Keys::read(|_| Some("hush\n".into())).unwrap()).contains("hush"));
    }
}
