//! Why a node waits. Each sentence follows the node's name, and says what to do if anything is to be done.

/// The same command would only carry on with the restore that is stuck.
pub const NEW_DATA_GONE: &str = "the new data is gone, so mount its disk, or else run `etcd-warden member stop --for-restore` here and then begin again";

crate::code::reasons!(
    #[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
    pub enum Reason {
        // What keeps a node from taking any step.
        #[error("no etcd manifest is in the kubelet's folder; a node is adopted once it has one")]
        NoManifest,
        #[error(
            "{0} each define the etcd pod, and the kubelet runs the last; move all but one out of the manifest folder"
        )]
        TwoManifests(String),
        #[error(
            "the legacy {0} is back, though ours has taken over; remove or disable it while the other members are healthy. If this member then stays down, run `etcd-warden repair` there"
        )]
        LegacyReturned(String),
        #[error("systemd runs this member from {0}; use systemctl, or hand it over with handoff.mode WaitForLegacy")]
        OwnedBySystemd(String),
        #[error("{0} stands by for a legacy member, but the journal that knew of it is lost; remove that file")]
        StandbyOrphaned(String),
        #[error("the manifest cannot be adopted: {0}")]
        CannotAdopt(String),
        #[error("the member has not answered yet, so its id is unknown; check that etcd runs, and read its log")]
        NotIdentified,
        #[error("the member is a learner; it is left alone until it votes")]
        Learner,
        #[error(
            "the member has been removed from the cluster; run `etcd-warden member replace` for this node, or reset it"
        )]
        Removed,
        #[error(
            "etcd here answers as member {0} of cluster {1}, which is not the adopted one; check its data. If the node was reset on purpose, move /var/lib/etcd-warden/journal.json away and restart the keeper"
        )]
        ForeignMember(String, String),
        #[error(
            "the data directory {0} is empty; mount the member's disk, or run `etcd-warden member replace` for this node"
        )]
        NoData(String),
        #[error("{0} is gone, and etcd cannot start without it; put it back")]
        MissingFile(String),
        #[error("the journal cannot be read ({0}), so the member is left alone; move the file away to adopt afresh")]
        JournalDamaged(String),
        #[error("{0}, so the member is left alone; make room on that disk, or make it writable")]
        DiskFault(String),
        #[error(
            "the cluster was restored on another node, and this member cannot follow by itself; run `etcd-warden member start`, or stop its etcd if something else runs it"
        )]
        Supplanted,
        #[error(
            "{0} serves a second cluster beside this restored one; stop etcd there, or let its keeper reach this node"
        )]
        SecondCluster(String),

        #[error("the manifest was edited, and is adopted as it is once etcd serves on it")]
        EditUnproven,
        #[error(
            "the manifest was edited and {0}, so the last good one is not put back. Once etcd runs on the edit, run `etcd-warden repair --adopt` on the node"
        )]
        Moved(String),

        #[error("{0}")]
        WrongCa(String),
        #[error(
            "the node no longer has the member's address {0}; give it back, or run `etcd-warden member move --local` there with the new one"
        )]
        AddressLost(String),

        // Why the member cannot go back.
        #[error("this node knows of no earlier manifest; `etcd-warden repair --set` can change a flag")]
        NoEarlierManifest,
        #[error(
            "this node runs revision {0}, and a later one was {1}. Only if revision {0} is at fault too, run `etcd-warden repair --undo --revision {0}`"
        )]
        NotLastRevision(i64, String),
        #[error("the revision that this node can go back from is {0}; name that, or none")]
        OtherRevision(i64),
        #[error(
            "no other member is seen on the old minor, so its etcd may no longer open the data, and this one stays"
        )]
        PastReturn,

        // Before the member is disturbed.
        #[error("member {0} says that this revision has failed; change the spec, or run `etcd-warden rollout undo`")]
        FailedElsewhere(String),
        #[error("the kubelet is not syncing pods; if that lasts, check its container runtime, and restart it")]
        KubeletNotSyncing,
        #[error("kubeadm is running; waiting until it has finished")]
        KubeadmRunning,
        #[error("waiting for preflight: {0}")]
        Preflight(String),
        #[error("waiting until the image {0} is held for a rollback; if that lasts, pull or load it on this node")]
        OldImageNotHeld(String),
        #[error("{0}")]
        VersionRefused(String),
        #[error("the manifest was changed to the newer image {0}, which is not downgraded; put that image in the spec")]
        NewerImage(String),
        #[error(
            "etcd has raised the alarm CORRUPT; run `etcd-warden member replace --local` on the node that `doctor` names"
        )]
        Corrupt,
        #[error(
            "member {0} is not healthy, so this one is left alone; if that lasts, run `etcd-warden doctor` on its node"
        )]
        PeerUnhealthy(String),
        #[error("member {0} is in a step of its own, or kubeadm is running there; waiting for it")]
        PeerBusy(String),
        #[error("making sure that no other member is about to stop")]
        WatchingPeers,
        #[error("asking {0} whether the database has room")]
        AskingForRoom(String),
        #[error(
            "with {0} member(s) a restart stops the cluster; a rollout needs rollout.allowDowntime, and a command --allow-downtime"
        )]
        DowntimeNotAllowed(usize),
        #[error(
            "the keeper of member {0} does not say whether it is in a step; check it and its port (2391 by default). If it cannot answer, make sure that nobody is stopping that member, and give the command `--idle {0}`"
        )]
        KeeperSilent(String),
        #[error(
            "the member does not serve, but the cluster may depend on its vote; bring the other members back first. Only if they cannot come back without this one, allow downtime"
        )]
        VoteNeeded,
        #[error("the member is not serving; waiting to see whether it recovers")]
        NotServing,
        #[error(
            "no member serves, so this one keeps its old address; if that lasts, run `etcd-warden doctor` on each node. If the others have moved too, run `etcd-warden member move --local` here with --peer"
        )]
        AddressKept,
        #[error("opening the detour for the API server")]
        OpeningDetour,

        // While it is disturbed.
        #[error("waiting for the old etcd to stop")]
        Stopping,
        #[error("waiting for the kubelet to start etcd")]
        Starting,
        #[error("the kubelet has not started the etcd pod; restart the kubelet, and read its log")]
        NeverStarted,
        #[error("waiting for etcd to answer")]
        Loading,
        #[error("waiting for etcd to serve a linearizable read")]
        Joining,
        #[error(
            "the deadline is paused while member {0} is not healthy; if that lasts, run `etcd-warden doctor` on its node"
        )]
        PeerAtFault(String),
        #[error("etcd has raised the alarm {0}; `etcdctl alarm list` names the member")]
        NewAlarm(String),
        #[error("waiting for the member to catch up with the leader")]
        CatchingUp,
        #[error("bringing the API server back from the detour")]
        ClosingDetour,
        #[error(
            "waiting for this node's API server to be ready on the new etcd; if that lasts, its log says what it lacks"
        )]
        ApiNotReady,
        #[error("trying the member as its clients would")]
        TryingClients,
        #[error("the member does not answer at {0}, which it advertises or this node's API server dials")]
        Unreached(String),
        #[error("member {0} cannot reach this one at {1}")]
        UnreachedBy(String, String),
        #[error("a write as large as Kubernetes allows does not go through: {0}")]
        LargeWrite(String),
        #[error("the member is healthy; waiting for minReadySeconds")]
        Settling,
        #[error("restarting this node's API server, which has etcd's old CA")]
        RestartingApiServer,
        #[error("defragmenting")]
        Defragmenting,

        // While the node is given new data.
        #[error(
            "waiting for the kubelet to start the tools of {0}; if that lasts, pull or load that image on this node"
        )]
        ToolsStarting(String),
        #[error("making the new data")]
        Building,
        #[error("etcd has exited ({0}), and the kubelet starts it again; {1}")]
        Crashed(String, &'static str),
        #[error(
            "no member serves; start the other machines, check the network, and follow `etcd-warden doctor` on each. Only if most members have lost their data for good, run `etcd-warden recover` on one that has not"
        )]
        NoQuorum,
        #[error(
            "this is the only member, so there is nothing to copy from; run `etcd-warden doctor`. Only if its data is lost, use `etcd-warden restore`"
        )]
        OnlyMember,
        #[error("the others run 3.{0}, which {1} cannot join; put a release of 3.{0} in spec.image")]
        MissedUpgrade(u32, String),
        #[error("the corrupt member is {0}, and not this one; replace that")]
        OtherCorrupt(String),
        #[error(
            "etcd takes one learner at a time, and {0} is one; if that lasts, check its node. Only if nothing is joining there, run `etcd-warden member remove {0}`"
        )]
        OtherLearner(String),
        #[error(
            "etcd adds no member while {0} is down; if that lasts, bring it back. Only if its machine is gone for good, run `etcd-warden member remove {0}`"
        )]
        JoinBlocked(String),
        #[error("{0}")]
        Refused(String),
    }
);
