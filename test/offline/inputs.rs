//! Files as kubectl prints them, as they lie in a copy of a node, and as they come through a pipe.

use std::fs;
use std::os::unix::fs::symlink;

use super::{cluster, read, warden, works};

#[test]
fn render_takes_a_list_and_utf_16() {
    let plain = works(&["render", "-f", "-"], &cluster(2));
    let list = format!("apiVersion: v1\nkind: List\nitems:\n- {}", cluster(2).replace('\n', "\n  "));
    assert_eq!(works(&["render", "-f", "-"], &list), plain);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(works(&["render", "-f", file.path().to_str().unwrap()], ""), plain);
}

#[test]
fn render_applies_the_version_rules_and_keeps_addresses_apart() {
    let third = |entry: &str| cluster(2) + &format!("  - {{name: cp3, address: 10.0.0.3, {entry}}}\n");
    for (input, message) in [
        (third("base: {image: 'etcd:3.6.6'}"), "the cluster has moved to etcd 3.6"),
        (third("base: {image: 'etcd:3.5.10'}").replace("3.5.30", "3.7.1"), "3.5.32"),
        (cluster(1).replace("3.5.30", "3.5.3"), "can corrupt data"),
        (third("args: {advertise-client-urls: 'https://10.0.0.1:2379'}"), "10.0.0.1 is the address of cp1"),
        (cluster(2) + "  args: {advertise-client-urls: 'https://10.0.0.1:2379'}\n", "on cp2, 10.0.0.1 is not"),
    ] {
        let run = warden(&["render", "-f", "-", "--node", "cp1"], &input);
        assert!(run.code == 1 && run.err.contains(message), "{message}: {}", run.err);
    }
}

#[test]
fn import_reads_standard_input_as_it_reads_a_file() {
    for file in ["kubeadm.yaml", "config.yaml", "service/etcd.env"].map(|name| format!("test/fixtures/legacy/{name}")) {
        assert_eq!(works(&["import", "-"], &read(&file)), works(&["import", &file], ""));
    }
    let unit = "[Service]\nExecStart=/nowhere/etcd\n[Service]\nEnvironment=ETCD_DATA_DIR=/srv/%p";
    assert!(works(&["import", "-"], unit).contains("dataDir: /srv/etcd\n"));
}

#[test]
fn links_and_dots_lead_where_they_would_on_the_node() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    fs::create_dir_all(at("copy/srv/conf/etcd.service.d")).unwrap();
    let unit = "[Service]\nExecStart=/nowhere/etcd --data-dir=/d\nEnvironmentFile=/etc/*.env\nEnvironmentFile=/../vars";
    fs::write(at("copy/srv/conf/etcd.service"), unit).unwrap();
    fs::write(at("copy/srv/conf/a.env"), "ETCD_NAME=linked").unwrap();
    fs::write(at("copy/vars"), "ETCD_CORS=inside").unwrap();
    fs::write(at("vars"), "ETCD_CORS=outside").unwrap();
    symlink("/srv/conf", at("copy/etc")).unwrap();
    symlink("/dev/null", at("copy/srv/conf/etcd.service.d/masked.conf")).unwrap();
    symlink("copy", at("alias")).unwrap();
    for (path, root) in [("/etc/etcd.service".into(), at("copy")), (at("copy/etc/etcd.service"), at("alias"))] {
        let imported = works(&["import", path.to_str().unwrap(), "--root", root.to_str().unwrap()], "");
        assert!(imported.contains("name: linked") && imported.contains("cors: inside"), "{imported}");
    }
    assert!(warden(&["import", "/vars", "--root", at("none").to_str().unwrap()], "").err.contains("no such folder"));
}
