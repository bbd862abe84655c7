//! etcd versions, and the image references that name them.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

/// The minors of etcd 3 that the flag tables cover.
pub const MINORS: std::ops::RangeInclusive<u32> = 4..=7;

const EXAMPLE: &str = "registry.k8s.io/etcd:3.6.5-0";

/// Checks the form of an image reference. oci-spec refuses a registry at an IPv6 address.
pub fn check_reference(image: &str) -> Result<(), String> {
    static REFERENCE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let registry = r"([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]+)?";
        let part = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
        let (tag, digest) = ("[a-zA-Z0-9_][a-zA-Z0-9_.-]*", "sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}");
        Regex::new(&format!("^({registry}/)?{part}(/{part})*(:{tag})?(@({digest}))?$"))
    });
    if !REFERENCE.as_ref().is_ok_and(|reference| reference.is_match(image)) {
        return Err(format!("{image:?} is not an image reference; write one like {EXAMPLE}"));
    }
    Ok(())
}

/// For an image that cannot be had. Kubernetes publishes only the releases that it has chosen, and etcd every one.
pub fn remedy_for_pull(image: &str) -> String {
    let chosen = Version::in_tag(image).filter(|_| image.starts_with("registry.k8s.io/etcd:"));
    let other = chosen.map(|it| {
        format!(". Not every release has such a tag; etcd's own image is gcr.io/etcd-development/etcd:v{it}")
    });
    format!("correct spec.image, or load it on the node{}", other.unwrap_or_default())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn v3(minor: u32, patch: u32) -> Self {
        Self { major: 3, minor, patch }
    }

    pub fn is_supported(self) -> bool {
        self.major == 3 && MINORS.contains(&self.minor)
    }

    /// The version in an image's tag, without judging the rest of the reference.
    pub fn in_tag(image: &str) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        name.split_once(':')?.1.parse().ok()
    }

    /// Checks an image reference, and returns the version in its tag.
    pub fn of_image(image: &str) -> Result<Self, String> {
        check_reference(image)?;
        let version = Self::in_tag(image).ok_or_else(|| {
            format!("{image} has no etcd version in its tag; write one like {EXAMPLE}, which a digest may follow")
        })?;
        if !version.is_supported() {
            let (first, last) = (MINORS.start(), MINORS.end());
            return Err(format!("etcd {version} cannot be managed; use a release from 3.{first} to 3.{last}"));
        }
        Ok(version)
    }
}

impl FromStr for Version {
    type Err = String;

    /// Takes `3.5.30`, `v3.5.30` and `3.5.30-0`. semver refuses tags like `3.5.30_1` and `3.5.30-01`.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split(['-', '_', '+']).next().unwrap_or_default();
        let mut parts = numbers.split('.').map(str::parse);
        match [(); 4].map(|()| parts.next()) {
            [Some(Ok(major)), Some(Ok(minor)), Some(Ok(patch)), None] => Ok(Self { major, minor, patch }),
            _ => Err(format!("{text:?} is not a version like 3.5.30")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
