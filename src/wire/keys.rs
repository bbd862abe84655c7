//! The keys to a bucket, on their way from a Secret or the environment to the process that uses them.

use std::{env, fmt};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

/// `id` and `secret` are empty with an instance role.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session: Option<String>,
    pub ca: Option<String>,
    /// The user and password for the proxy.
    pub proxy_login: Option<(String, String)>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    /// The error is the name that is missing.
    pub fn read(lookup: impl Fn(&str) -> Option<String>, has_role: bool) -> Result<Self, &'static str> {
        // A Secret made from a file has that file's newline.
        let value = |name| lookup(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let need =
            |name: &'static str| value(name).filter(|text| text.chars().all(|c| c.is_ascii_graphic())).ok_or(name);
        let proxy_login = match (value("S3_PROXY_USERNAME"), value("S3_PROXY_PASSWORD")) {
            (None, Some(_)) => return Err("S3_PROXY_USERNAME"),
            (user, password) => user.map(|user| (user, password.unwrap_or_default())),
        };
        let rest = Self { ca: value("ca.crt"), proxy_login, ..Self::default() };
        if has_role {
            return Ok(rest);
        }
        let (id, secret) = (need("AWS_ACCESS_KEY_ID")?, need("AWS_SECRET_ACCESS_KEY")?);
        let session = value("AWS_SESSION_TOKEN").map(|_| need("AWS_SESSION_TOKEN")).transpose()?;
        Ok(Self { id, secret, session, ..rest })
    }

    pub fn from_env(has_role: bool) -> Result<Self> {
        Self::read(|name| env::var(name).ok(), has_role)
            .map_err(|name| anyhow!("{name} is not set to a key; export it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_never_guessed_or_shown() {
        assert_eq!(
            Keys::read(|name| (name == "AWS_ACCESS_KEY_ID").then(|| "id".into()), false),
            Err("AWS_SECRET_ACCESS_KEY")
        );
        assert!(!format!("{:?}", Keys::read(|_| Some("hush\n".into()), false).unwrap()).contains("hush"));
    }

    #[test]
    fn a_role_needs_no_keys_and_a_password_needs_its_user() {
        assert_eq!(Keys::read(|_| None, true), Ok(Keys::default()));
        assert_eq!(
            Keys::read(|name| (name == "S3_PROXY_PASSWORD").then(|| "p".into()), true),
            Err("S3_PROXY_USERNAME")
        );
    }

    #[test]
    fn keys_from_an_agent_that_knows_no_proxy_are_read() {
        let keys: Keys = serde_json::from_str(r#"{"id": "a", "secret": "b", "session": null, "ca": null}"#).unwrap();
        assert_eq!(keys, Keys { id: "a".into(), secret: "b".into(), ..Keys::default() });
    }
}
