//! A node's share of a procedure, on a real node.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::{address, authority};
use crate::api::procedure::DutyWork;
use crate::api::seconds;
use crate::etcd::own_client;
use crate::etcd::questions::knock_at;
use crate::ids::NodeName;
use crate::keeper::host::Knock;
use crate::pki::authority::NodePki;
use crate::settings::relocation::Relocation;
use crate::settings::urls::Endpoint;
use crate::step::relocate;
use crate::wire::journal::Member;

/// Returns the message of the outcome.
pub async fn carry_out(work: &DutyWork, node: &NodeName, member: &Member) -> Result<String> {
    let etcd = || own_client(&member.good.config).context("the member has no client URL");
    match work {
        DutyWork::BeginDowngrade { minor } => etcd()?.begin_downgrade(*minor).await?,
        DutyWork::EndDowngrade {} => etcd()?.end_downgrade().await?,
        DutyWork::CheckAddress { member: moving, from, to, .. } if moving == node => {
            let relocation = Relocation { from: *from, to: *to, keeps_old: true };
            let fault = relocate::conflict(member, relocation, &Default::default()).or(address::place(
                &member.good.config,
                relocation,
            )
            .fault);
            return Ok(fault.unwrap_or_default());
        }
        DutyWork::CheckAddress { from, to, port, .. } => return check_from_afar(*from, *to, *port).await,
        DutyWork::FindAddress { address } => return Ok(address::leftovers(*address)),
        // Making an RSA key takes longer than the kubelet's probes may wait.
        _ => {
            let (work, pki) = (work.clone(), authority::pki_of(&member.good.config)?);
            return tokio::task::spawn_blocking(move || on_the_ca(&work, &pki)).await?;
        }
    }
    Ok(String::new())
}

/// Nothing listens there yet, so a refusal is as good as an answer. Silence counts only from a machine that is up.
async fn check_from_afar(from: IpAddr, to: IpAddr, port: u16) -> Result<String> {
    let [old, new] = [from, to].map(|address| Endpoint::new(true, &address.to_string(), port));
    let answers = async |url| knock_at(url).await != Knock::Unanswered;
    if answers(&new).await {
        return Ok(address::check_api_server(from, to).err().unwrap_or_default());
    }
    ensure!(answers(&old).await && !answers(&new).await && answers(&old).await, "the node to be moved does not answer");
    Ok(format!("this node cannot reach {new}; check the routes and firewalls"))
}

fn on_the_ca(work: &DutyWork, pki: &NodePki) -> Result<String> {
    let (now, time) = (Timestamp::now().as_second(), |text: &str| seconds(text).context("the order names no time"));
    match work {
        DutyWork::RenewCa { until } => pki.renew(time(until)?)?,
        DutyWork::MakeRecipient {} => pki.staging.make_recipient()?,
        DutyWork::GenerateCa { until } => return pki.generate(now, time(until)?),
        DutyWork::SealCa { key, recipients } => return pki.seal(key, recipients),
        DutyWork::ReceiveCa { sealed } => pki.receive(sealed)?,
        DutyWork::TrustCas { keys } => pki.add_cas(keys)?,
        DutyWork::ForgetNewCa { key } => pki.forget_new(key)?,
        DutyWork::Reissue { key, days } => pki.reissue(key, now + i64::from(*days) * 86_400)?,
        DutyWork::DropCas { keys } => pki.drop_cas(keys)?,
        DutyWork::BeginDowngrade { .. }
        | DutyWork::EndDowngrade {}
        | DutyWork::CheckAddress { .. }
        | DutyWork::FindAddress { .. } => {}
    }
    Ok(String::new())
}
