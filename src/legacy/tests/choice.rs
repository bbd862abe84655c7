use super::*;
use crate::legacy::choice::{Candidate, Storage, choose};

const KUBESPRAY: &str = "--etcd-servers=https://10.0.0.1:2379,https://10.0.0.2:2379 \
                         --etcd-servers-overrides=/events#https://10.0.0.1:2383;https://10.0.0.2:2383";

fn storage(flags: &str) -> Option<Storage> {
    Storage::of(&flags.split(' ').map(str::to_owned).collect::<Vec<_>>())
}

fn process(command: &[&str], env: &[(&str, &str)]) -> Candidate {
    let files = Disk(&[("/etc/etcd.yaml", "listen-client-urls: https://10.0.0.1:2379\n")]);
    Candidate::of_process("an etcd".into(), running(command, env).running.unwrap(), &files)
}

fn at(address: &str) -> Candidate {
    process(&["etcd"], &[("ETCD_LISTEN_CLIENT_URLS", &format!("https://{address}"))])
}

fn chosen(addresses: &[&str], flags: &str) -> Result<usize, String> {
    choose(&addresses.iter().map(|address| at(address)).collect::<Vec<_>>(), storage(flags).as_ref())
}

#[test]
fn the_main_storage_is_chosen_whichever_started_first() {
    for (main, other, flags) in [
        ("10.0.0.1:2379", "10.0.0.1:2383", KUBESPRAY),
        ("0.0.0.0:2379", "0.0.0.0:2383", KUBESPRAY),
        ("10.0.0.1:2379", "10.0.1.1:2379", KUBESPRAY),
        ("10.0.0.1:2383", "10.0.0.1:2379", "--etcd-servers https://cp1.example.com:2383"),
        ("127.0.0.1:2379", "10.0.0.1:2379", "--etcd-servers=https://localhost:2379"),
        ("10.0.0.1:2379", "10.0.0.1:6666", "--etcd-servers=https://10.0.0.1:2379 --etcd-servers=https://10.0.0.2:2379"),
    ] {
        assert_eq!([chosen(&[main, other], flags), chosen(&[other, main], flags)], [Ok(0), Ok(1)], "{main} {flags}");
    }
}

#[test]
fn an_etcds_urls_are_read_from_its_flags_or_its_configuration_file() {
    for flag in ["-listen-client-urls=https://10.0.0.1:2379", "--config-file=/etc/etcd.yaml"] {
        assert_eq!(choose(&[at("10.0.0.1:2383"), process(&["etcd", flag], &[])], storage(KUBESPRAY).as_ref()), Ok(1));
    }
}

#[test]
fn the_only_etcd_is_taken_behind_a_load_balancer_or_with_no_api_server() {
    assert_eq!(chosen(&["10.0.0.1:2379"], "--etcd-servers=https://10.0.0.100:2379"), Ok(0));
    assert_eq!(chosen(&["10.0.0.1:2379"], ""), Ok(0));
}

#[test]
fn what_cannot_be_told_is_refused() {
    let events_elsewhere =
        "--etcd-servers=https://10.0.0.1:2379 --etcd-servers-overrides=/events#https://10.0.1.1:2379";
    for (addresses, flags, part) in [
        (&["10.0.0.1:2383"][..], KUBESPRAY, "which has an etcd at https://10.0.0.1:2383; start"),
        (&["10.0.1.1:2379"], events_elsewhere, "only in the API server's --etcd-servers-overrides"),
        (&["127.0.0.1:2379"], KUBESPRAY, "does not single out"),
        (&["10.0.0.1:2379", "10.0.1.1:2379"], "--etcd-servers=https://etcd.example.com:2379", "does not single out"),
        (&["10.0.0.1:2379", "10.0.0.1:2383"], "", "no API server"),
    ] {
        let refusal = chosen(addresses, flags).unwrap_err();
        assert!(refusal.contains(part), "{refusal}");
    }
}

#[test]
fn a_manifest_is_refused_only_if_it_is_dialled_for_overrides_alone() {
    let verdict = |address| storage(KUBESPRAY).unwrap().check(&at(address)).is_ok();
    assert_eq!(["10.0.0.1:2379", "10.0.0.1:4001", "10.0.0.1:2383"].map(verdict), [true, true, false]);
}
