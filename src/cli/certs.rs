//! `certs`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::cluster::{self, Access};
use super::evidence::Evidence;
use super::on_node::{self, Consent};
use super::output::{Output, or_dash, table};
use super::procedure::{self, Options};
use super::render::read_input;
use crate::api::report::Certificate;
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::api::trust::{Authority, Trust, awaits_drop};
use crate::ids::{NodeName, is_default};
use crate::kube_api::Connection;
use crate::linux::kubelet_config::KubeletConfig;
use crate::linux::{authority, trust};
use crate::pki::{self, new_ca::NewCa};
use crate::plan::View;
use crate::settings::upkeep::Certificates;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const REPORTED_WITHIN: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List etcd's CAs and certificates on every node
    #[command(after_help = "Example:\n  etcd-warden certs list -o json")]
    List {
        /// On a node, with no API: only that node's
        #[arg(long)]
        local: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Give the CA a later end with the same key, and restart etcd and the API servers, one node at a time
    #[command(after_help = "Examples:\n  etcd-warden certs renew-ca --dry-run\n  etcd-warden certs renew-ca --local")]
    RenewCa {
        /// On a node, with no API: only that node's
        #[arg(long, conflicts_with_all = ["dry_run", "cancel"])]
        local: bool,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        consent: Consent,
    },
    /// Replace the CA and every certificate with new ones, with new keys
    #[command(after_help = "Examples:
  etcd-warden certs rotate-ca
  etcd-warden certs rotate-ca --cert ca.crt --key ca.key    as root on a control-plane node
  etcd-warden certs rotate-ca --drop-old")]
    RotateCa(Rotation),
}

#[derive(clap::Args)]
pub struct Rotation {
    /// Your own CA, in place of a generated one
    #[arg(long, value_name = "FILE", requires = "key", conflicts_with_all = ["drop_old", "cancel"])]
    cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Only stop trusting the CA that an earlier rotation has replaced
    #[arg(long)]
    drop_old: bool,
    /// Do not ask before the old CA is dropped
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    node: NodeName,
    /// Why this may be out of date.
    #[serde(skip_serializing_if = "is_default")]
    silent: Option<String>,
    authorities: Vec<Authority>,
    /// The CA whose key is on the node.
    signer: Option<String>,
    certificates: Vec<Certificate>,
}

impl Listed {
    fn new(node: NodeName, trust: Option<Trust>, certificates: Vec<Certificate>, silent: Option<String>) -> Self {
        let Trust { authorities, signer, .. } = trust.unwrap_or_default();
        Self { node, silent, authorities, signer, certificates }
    }
}

pub async fn run(verb: Verb, access: &Access) -> Result<()> {
    match verb {
        Verb::List { local: true, output } => output.print(&vec![list_here()?], |all| describe(all)),
        Verb::List { output, .. } => output.print(&list(&access.connect().await?).await?, |all| describe(all)),
        Verb::RenewCa { local: true, consent, .. } => renew_here(&consent).await,
        Verb::RenewCa { options, consent, .. } => {
            consent.check_unused()?;
            let connection = &access.connect().await?;
            if options.cancel {
                return procedure::cancel(connection, &[Job::RenewCa]).await;
            }
            procedure::run(connection, &options.view(connection).await?, asked(Job::RenewCa, None), &options).await
        }
        Verb::RotateCa(rotation) => rotate(rotation, access).await,
    }
}

fn asked(job: Job, key: Option<String>) -> EtcdTaskSpec {
    EtcdTaskSpec::new(job, key, Origin::User)
}

async fn list(connection: &Connection) -> Result<Vec<Listed>> {
    let evidence = Evidence::gather(connection).await?;
    let status = evidence.status_of(&cluster::get(connection).await?)?;
    let listed = cluster::reports(connection).await?.into_iter().map(|(node, report)| {
        let silence = status.members.iter().find(|it| it.node == node).and_then(|it| it.silent.as_ref());
        Listed::new(node, report.trust, report.certificates, silence.map(|silence| evidence.describe(silence)))
    });
    Ok(listed.collect())
}

fn list_here() -> Result<Listed> {
    let (journal, member) = on_node::adopted()?;
    let (config, now) = (&member.good.config, Timestamp::now().as_second());
    let mut all =
        pki::sweep(config, None, Certificates { renew: false, ..journal.certificates.unwrap_or_default() }, now);
    trust::correct(&mut all, &trust::old_cas(config, false), now);
    Ok(Listed::new(KubeletConfig::read().node(), authority::pki_of(config)?.describe(), all, None))
}

fn describe(all: &[Listed]) -> String {
    let authorities = all.iter().flat_map(|it| {
        it.authorities.iter().map(|ca| {
            let has_key = if it.signer.as_ref() == Some(&ca.key) { "yes" } else { "no" };
            [it.node.0.clone(), ca.key.clone(), ca.not_after.clone(), has_key.into()]
        })
    });
    let leaves = all.iter().flat_map(|it| {
        let issued = it.certificates.iter().filter(|leaf| leaf.issuer.is_some() || leaf.warning.is_some());
        issued.map(|leaf| [it.node.0.clone(), leaf.file.clone(), or_dash(leaf.issuer.as_ref()), leaf.not_after.clone()])
    });
    let mut text = table(["NODE", "CA", "ENDS", "KEY ON NODE"], authorities) + "\n";
    text += &table(["NODE", "CERTIFICATE", "CA", "ENDS"], leaves);
    for it in all {
        let stale = it.silent.as_ref().map(|silence| format!("this may be out of date ({silence})"));
        let warnings = stale.into_iter().chain(it.certificates.iter().filter_map(|leaf| leaf.warning.clone()));
        text.extend(warnings.map(|warning| format!("Warning on {}: {warning}\n", it.node)));
    }
    text
}

async fn renew_here(consent: &Consent) -> Result<()> {
    let (journal, member) = on_node::adopted()?;
    let (config, policy, now) =
        (&member.good.config, journal.certificates.unwrap_or_default(), Timestamp::now().as_second());
    let pki = authority::pki_of(config)?;
    let trust = pki.describe().context("the CA file cannot be read; run `etcd-warden doctor`")?;
    trust.cannot_renew.as_ref().map_or(Ok(()), |why| Err(anyhow!("{why}. Nothing was changed")))?;
    // By the day, so that running this again only does what is left.
    pki.renew(now / 86_400 * 86_400 + policy.ca_life())?;
    pki::sweep(config, None, Certificates { renew: true, ..policy }, now);
    eprintln!(
        "the CA file is renewed. If the old CA has ended, go on to the next node now: this waits until most have restarted"
    );
    on_node::restart_for_ca(consent).await
}

async fn rotate(Rotation { cert, key, drop_old, yes, options }: Rotation, access: &Access) -> Result<()> {
    let own = cert.zip(key).map(|(cert, key)| {
        let ((cert, cert_name), (key, key_name)) = (read_input(&cert)?, read_input(&key)?);
        NewCa::of((&cert, &cert_name), (&key, &key_name), Timestamp::now().as_second())
    });
    let (own, connection) = (own.transpose()?, &access.connect().await?);
    if options.cancel {
        return procedure::cancel(connection, &[Job::RotateCa, Job::DropOldCa]).await;
    }
    let (mut view, dropping) = (options.view(connection).await?, asked(Job::DropOldCa, None));
    if procedure::under_way(&view, &dropping).is_some() {
        return procedure::run(connection, &view, dropping, &options).await;
    }
    let trusts: Vec<_> = view.members.values().filter_map(|member| member.report.as_ref()?.trust.as_ref()).collect();
    let is_same_ca = own.as_ref().is_none_or(|own| trusts.iter().all(|trust| trust.signs_with(own.fingerprint())));
    if !drop_old && is_same_ca && view.status.ledger.procedure.is_none() && awaits_drop(&trusts) {
        eprintln!("the last rotation has issued every certificate, and has yet to drop the old CA");
    } else if !drop_old {
        let task = asked(Job::RotateCa, own.as_ref().map(|own| own.fingerprint().into()));
        match own.filter(|_| procedure::under_way(&view, &task).is_none()) {
            Some(own) => rotate_to(&own, connection, view, task, &options).await?,
            None => procedure::run(connection, &view, task, &options).await?,
        }
        if options.dry_run {
            return super::print("Then it says what may still use the old CA, and asks before it drops that.\n");
        }
        eprintln!(
            "if nodes join with --certificate-key, run `kubeadm init phase upload-certs --upload-certs` again first"
        );
        view = options.view(connection).await?;
    }
    procedure::preview(&view, &dropping, &options)?;
    super::print(&clients(&view))?;
    if options.dry_run {
        return Ok(());
    }
    if !yes && !super::confirm()? {
        ensure!(!drop_old, "nothing was changed; answer yes, or pass --yes");
        return super::print("the old CA stays trusted until you run `etcd-warden certs rotate-ca --drop-old`\n");
    }
    procedure::begin(connection, dropping).await
}

/// The key is left on this node, and so never passes through this command's connection.
async fn rotate_to(
    own: &NewCa,
    connection: &Connection,
    mut view: View,
    task: EtcdTaskSpec,
    options: &Options,
) -> Result<()> {
    let pki =
        authority::pki_of(&on_node::adopted().context("--cert hands the CA to this node's keeper")?.1.good.config)?;
    pki.rehearse(own)?;
    let trusts = view.members.values_mut().filter_map(|member| member.report.as_mut()?.trust.as_mut());
    trusts.take(1).for_each(|trust| trust.staged.push(own.fingerprint().into()));
    procedure::preview(&view, &task, options)?;
    if options.dry_run {
        return Ok(());
    }
    ensure!(view.status.ledger.procedure.is_none(), "wait for that to end, and run this again");
    pki.staging.store(own)?;
    let reported = async {
        let has_it = |trust: &Trust| trust.holds(own.fingerprint());
        while !cluster::reports(connection).await?.iter().any(|(_, report)| report.trust.as_ref().is_some_and(has_it)) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        anyhow::Ok(())
    };
    let late = "this node's keeper has not reported the CA; run `etcd-warden doctor`, and check that the kubeconfig is this cluster's";
    if let Err(error) = tokio::time::timeout(REPORTED_WITHIN, reported).await.ok().context(late).flatten() {
        return pki.staging.discard(own).and(Err(error));
    }
    let result = procedure::begin(connection, task.clone()).await;
    // A task that never began has left the key here.
    let is_trusted = pki.describe().is_none_or(|trust| trust.trusts(own.fingerprint()));
    if result.is_err() && !is_trusted && procedure::under_way(&options.view(connection).await?, &task).is_none() {
        pki.staging.discard(own)?;
    }
    result
}

fn clients(view: &View) -> String {
    let trusts = view.members.iter().filter_map(|(node, member)| Some((node, member.report.as_ref()?.trust.as_ref()?)));
    let found: String =
        trusts.flat_map(|(node, it)| it.clients.iter().map(move |who| format!("  {node}: {who}\n"))).collect();
    let known = if found.is_empty() {
        "Nothing is seen to use the old CA.\n".into()
    } else {
        format!("These may still use the old CA:\n{found}")
    };
    known + "A client that is not connected now cannot be seen. Each needs the new CA file and a new certificate.\n"
}
