//! SeaweedFS as an S3 server on the lab's own network, with HTTPS from a private CA.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::lab::{self, Lab};
use super::{Server, until};

const BRIDGE: &str = "10.77.0.1";
pub const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID=labkey", "AWS_SECRET_ACCESS_KEY=labsecret"];

pub struct S3<'a> {
    lab: &'a Lab,
    server: Server,
    pub ca_file: String,
}

impl<'a> S3<'a> {
    /// Starts with the empty bucket `backups`, and its keys in the Secret `s3`.
    pub fn start(lab: &'a Lab) -> Self {
        let dir = lab::scratch("s3");
        // Tests that share a lab each begin with an empty one.
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir(&dir).unwrap();
        let mut params = CertificateParams::new([]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "storage");
        let (ca, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let cert = CertificateParams::new([BRIDGE.into()]).unwrap().signed_by(&key, &ca).unwrap();
        let identity = json!({"name": "lab", "credentials": [{"accessKey": "labkey", "secretKey": "labsecret"}], "actions": ["Admin"]});
        let config = json!({"identities": [identity]}).to_string();
        for (name, text) in
            [("ca.crt", ca.pem()), ("s3.crt", cert.pem()), ("s3.key", key.serialize_pem()), ("s3.json", config)]
        {
            fs::write(dir.join(name), text).unwrap();
        }
        let dir = dir.display();
        let args = format!(
            "server -dir={dir} -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=256 -volume.max=32 -volume.port=9340 -filer.localSocket={dir}/filer.sock \
             -s3 -s3.ip.bind={BRIDGE} -s3.port.iceberg=0 -s3.iam=false -s3.localSocket={dir}/s3.sock -s3.config={dir}/s3.json \
             -s3.port.https=8334 -s3.cert.file={dir}/s3.crt -s3.key.file={dir}/s3.key"
        );
        let server = lab.serve("weed", &args.split(' ').map(str::to_owned).collect::<Vec<_>>());
        let s3 = Self { lab, server, ca_file: format!("{dir}/ca.crt") };
        until("the bucket is made", || s3.request("", &["-X", "PUT"]).is_some());
        s3.set_secret(KEYS[1]);
        s3
    }

    pub fn set_secret(&self, secret: &str) {
        let (id, secret, ca) = (
            format!("--from-literal={}", KEYS[0]),
            format!("--from-literal={secret}"),
            format!("--from-file={}", self.ca_file),
        );
        self.lab.kubectl(&["-n", "etcd-warden", "delete", "secret", "s3", "--ignore-not-found"]);
        self.lab.kubectl(&["-n", "etcd-warden", "create", "secret", "generic", "s3", &id, &secret, &ca]);
    }

    pub fn endpoint(&self) -> String {
        format!("https://{BRIDGE}:8334")
    }

    /// For a command that has no API to ask.
    pub fn environment(&self) -> Vec<String> {
        let server = [format!("AWS_ENDPOINT_URL={}", self.endpoint()), format!("AWS_CA_BUNDLE={}", self.ca_file)];
        KEYS.map(String::from).into_iter().chain(server).collect()
    }

    pub fn spec(&self) -> Value {
        json!({"bucket": "backups", "prefix": "prod", "endpoint": self.endpoint(), "secretName": "s3"})
    }

    pub fn request(&self, path: &str, options: &[&str]) -> Option<String> {
        let url = format!("http://{BRIDGE}:8333/backups{path}");
        let signed = [
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-u",
            "labkey:labsecret",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &url,
        ];
        self.lab.curl(&[&signed, options].concat())
    }

    pub fn put(&self, key: &str, text: &str) {
        until("the object is stored", || {
            self.request(&format!("/{key}"), &["-X", "PUT", "-H", "content-type: text/plain", "--data-binary", text])
                .is_some()
        });
    }

    pub fn keys(&self) -> Vec<String> {
        let listing = self.request("", &[]).unwrap();
        listing.split("<Key>").skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.server.0), signal).unwrap();
    }
}

impl Drop for S3<'_> {
    /// The server puts these outside its folder.
    fn drop(&mut self) {
        for (part, port) in [("master", 9333), ("volume", 9340), ("filer", 8888), ("s3", 8333)] {
            for port in [port, port + 10_000] {
                let _ = fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{port}.sock"));
            }
        }
    }
}
