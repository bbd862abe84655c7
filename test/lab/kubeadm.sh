# shellcheck shell=bash
# Makes booted nodes into a cluster, or for --bare gives them only certificates and a standalone kubelet.

# Good only inside the lab's namespaces.
TOKEN=abcdef.0123456789abcdef

# Beside kubeadm's defaults, only what a machine that is shared and has no DNS needs.
kubelet_config() {
  cat <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
oomScoreAdj: 0
resolvConf: ''
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
YAML
}

# The size of the table of connections is a setting of the whole kernel.
proxy_config() {
  cat <<YAML
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
conntrack: {maxPerCore: 0}
oomScoreAdj: 0
YAML
  if [[ $KUBE == 1.30.* ]]; then echo 'featureGates: {NFTablesProxyMode: true}'; fi
}

kubeadm_api() { if [[ $KUBE == 1.30.* ]]; then echo kubeadm.k8s.io/v1beta3; else echo kubeadm.k8s.io/v1beta4; fi; }

node_config() {
  cat <<YAML
apiVersion: $(kubeadm_api)
nodeRegistration: {criSocket: 'unix:///run/containerd/containerd.sock', imagePullPolicy: Never, taints: []}
YAML
  # This etcd lacks the /livez and /readyz that kubeadm's probes ask for.
  if [[ $ETCD == 3.4.23 ]]; then echo "patches: {directory: '$HERE/old-etcd-patches'}"; fi
}

init_config() {
  cat <<YAML
$(node_config)
kind: InitConfiguration
bootstrapTokens: [{token: $TOKEN, ttl: 0s}]
localAPIEndpoint: {advertiseAddress: '$(address "$1")'}
skipPhases: [preflight, addon/coredns, show-join-command]
---
apiVersion: $(kubeadm_api)
kind: ClusterConfiguration
kubernetesVersion: v$KUBE
controlPlaneEndpoint: '$(load_balancer)'
networking: {serviceSubnet: '$(service_subnet)'}
$([[ $ETCD == stock ]] || echo "etcd: {local: {imageTag: $ETCD-0}}")
---
$(kubelet_config)
---
$(proxy_config)
YAML
}

join_config() {
  cat <<YAML
$(node_config)
kind: JoinConfiguration
discovery: {bootstrapToken: {token: $TOKEN, apiServerEndpoint: '$(load_balancer)', unsafeSkipCAVerification: true}}
controlPlane: {localAPIEndpoint: {advertiseAddress: '$(address "$1")'}}
skipPhases: [preflight, wait-control-plane]
YAML
}

# run_kubeadm NODE ARGS... It runs in the background, so that a signal's trap need not wait for it.
run_kubeadm() {
  local dir=$NODES/$1
  on "$1" timeout 300 kubeadm "${@:2}" --config "$dir/kubeadm.yaml" &>>"$dir/var/log/kubeadm.log" </dev/null &
  wait $! && return
  tail -n 5 "$dir/var/log/kubeadm.log" >&2
  die "kubeadm $2 failed on $1"
}

# Gives a node the keys that all share. $PKI is the lab's own copy, which outlives whatever a test does to cp1.
share_keys() {
  local pki=$NODES/$1/etc/kubernetes/pki
  mkdir -p "$pki/etcd"
  cp -p "$PKI"/etcd/ca.{crt,key} "$pki/etcd"
  $BARE || cp -p "$PKI"/{ca.{crt,key},front-proxy-ca.{crt,key},sa.{key,pub}} "$pki"
}

run_join() {
  share_keys "$1"
  join_config "$1" >"$NODES/$1/kubeadm.yaml"
  run_kubeadm "$1" join
  touch "$NODES/$1/joined"
}

# voter_or_ended NODE PID
voter_or_ended() {
  ! process_start "$2" || etcdctl --endpoints "https://$(endpoint "$(address cp1)" 2379)" member list |
    grep ", started, $1, .*, false$"
}

node_ready() {
  local status
  kubectl --request-timeout 5s --server "https://$(endpoint "$(address "$1")" 6443)" get --raw /readyz &&
    status=$(kubectl --request-timeout 5s get node "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') &&
    [[ $status == True ]] && on "$1" nft list ruleset | grep -q 'service-.*default/kubernetes'
}

await_ready() { POLL=.5 await 180 "$1, its API server and its kube-proxy to be ready" node_ready "$1"; }

# form_cluster cp1 NODE...
form_cluster() {
  local node pid joins=()
  init_config cp1 >"$NODES/cp1/kubeadm.yaml"
  run_kubeadm cp1 init
  cp -a "$NODES/cp1/etc/kubernetes/"{pki,admin.conf} "$LAB_DIR"
  touch "$NODES/cp1/joined"
  say "cp1 is up after $SECONDS s"
  # etcd takes one learner at a time, but the rest of a join can overlap with the next.
  for node in "${@:2}"; do
    run_join "$node" &
    joins+=($!)
    POLL=.5 await 300 "$node to become a voter" voter_or_ended "$node" $!
    process_start $! || [[ -e $NODES/$node/joined ]] || die "$node did not join"
    say "$node is a member after $SECONDS s"
  done
  for pid in "${joins[@]}"; do wait "$pid"; done
  for_each await_ready "$@"
  # Pods are refused until the controller manager has made this.
  POLL=.5 await 120 "the default service account" kubectl --request-timeout 5s get serviceaccount default
}

need_spare() {
  ! $BARE || die "a bare lab has no cluster to join"
  [[ ! -e $NODES/$1/etc/kubernetes/kubelet.conf ]] || die "$1 has already joined"
  running "$1" || die "$1 is not running"
}

join() {
  need_spare "$1"
  run_join "$1"
  await_ready "$1"
}

# It gets no key and no etcd, so it does not count as joined.
join_worker() {
  need_spare "$1"
  join_config "$1" | grep -v '^controlPlane:' >"$NODES/$1/kubeadm.yaml"
  run_kubeadm "$1" join
  POLL=.5 await 180 "$1 to be ready" kubectl wait --for=condition=Ready --timeout=5s "node/$1"
}

prepare_bare_node() {
  local dir=$NODES/$1 certificate
  cat >"$dir/kubelet.yaml" <<YAML
$(kubelet_config)
cgroupDriver: systemd
staticPodPath: /etc/kubernetes/manifests
enableServer: false
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
YAML
  mv "$dir/kubelet.yaml" "$dir/var/lib/kubelet/config.yaml"
  share_keys "$1"
  init_config "$1" >"$dir/kubeadm.yaml"
  for certificate in etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client; do
    run_kubeadm "$1" init phase certs "$certificate"
  done
  on "$1" systemctl restart kubelet
  await 60 "$1's kubelet to sync pods" grep -q "Starting kubelet main sync loop" "$dir/var/log/kubelet.log"
}

# form_bare MEMBER...: spare nodes are prepared too, but `lab etcdctl` leaves them out.
form_bare() {
  local node all
  init_config cp1 >"$NODES/cp1/kubeadm.yaml"
  run_kubeadm cp1 init phase certs etcd-ca
  cp -a "$NODES/cp1/etc/kubernetes/pki" "$LAB_DIR"
  mapfile -t all < <(nodes)
  for_each prepare_bare_node "${all[@]}"
  cp -a "$NODES/cp1/etc/kubernetes/pki" "$LAB_DIR"
  for node in "$@"; do touch "$NODES/$node/joined"; done
}
