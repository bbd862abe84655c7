//! A Prometheus that scrapes the lab, with our alert rules.

use std::fs;

use serde_json::{Value, json};

use super::lab::{self, Lab};
use super::{ROOT, Server};

pub struct Prometheus<'a> {
    lab: &'a Lab,
    _server: Server,
}

impl<'a> Prometheus<'a> {
    pub fn start(lab: &'a Lab, folder: &str) -> Self {
        let dir = lab::scratch(folder);
        fs::create_dir(&dir).unwrap();
        let discovery = json!({"role": "endpointslice", "kubeconfig_file": lab::dir().join("admin.conf"), "namespaces": {"names": ["etcd-warden"]}});
        let relabel = json!([
            {"source_labels": ["__meta_kubernetes_endpointslice_port_name"], "regex": "metrics", "action": "keep"},
            {"source_labels": ["__meta_kubernetes_service_name"], "target_label": "service"},
        ]);
        let job = json!({"job_name": "all", "scrape_interval": "2s", "kubernetes_sd_configs": [discovery], "relabel_configs": relabel});
        let rules = fs::read_to_string(format!("{ROOT}/deploy/monitoring/rules.yaml")).unwrap();
        fs::write(dir.join("rules.json"), serde_saphyr::from_str::<Value>(&rules).unwrap()["spec"].to_string())
            .unwrap();
        let config =
            json!({"global": {"evaluation_interval": "5s"}, "rule_files": ["rules.json"], "scrape_configs": [job]});
        fs::write(dir.join("prometheus.yaml"), config.to_string()).unwrap();
        let args = format!(
            "--config.file={0}/prometheus.yaml --storage.tsdb.path={0}/tsdb --web.listen-address=127.0.0.1:9090",
            dir.display()
        );
        Self { lab, _server: lab.serve("prometheus", &args.split(' ').map(str::to_owned).collect::<Vec<_>>()) }
    }

    pub fn value(&self, query: &str) -> Option<f64> {
        let answer =
            self.lab.curl(&["--data-urlencode", &format!("query={query}"), "http://127.0.0.1:9090/api/v1/query"])?;
        serde_json::from_str::<Value>(&answer).ok()?["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}
