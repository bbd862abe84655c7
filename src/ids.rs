//! Identifiers that must not be mixed up.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }
    };
}

text_id! {
    /// The name of a Kubernetes Node.
    NodeName
}
text_id! {
    /// An etcd member id, in hexadecimal as etcdctl prints it.
    MemberId
}
text_id! {
    /// An etcd cluster id, in hexadecimal.
    ClusterId
}
text_id! {
    /// A digest of one member's settings. The manifest hands it to the etcd process, where it can be read back.
    Stamp
}

/// A short digest of a value's content. Maps are sorted, so key order does not count.
pub fn digest<T: Serialize + ?Sized>(value: &T) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    Sha256::digest(json)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For `skip_serializing_if`: a field at its default is left out, so that adding one changes no digest.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Milliseconds on a clock that only runs forward.
pub type Millis = u64;
