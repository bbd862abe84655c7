# shellcheck shell=bash
# A node's disk, power and kubelet, from the outside. node-init is the inside.

NODE_PATH=/usr/bin:$BIN:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/bin

# link_programs DIR: as the packages of the lab's Kubernetes and containerd would install them.
link_programs() {
  ln -sf "$CACHE/kubernetes-$KUBE"/bin/kube{adm,ctl,let} "$BIN/runc" \
    "$CACHE/containerd-$RUNTIME"/bin/{containerd,containerd-shim-runc-v2,ctr} "$1"
}

create_units() {
  local units=$1/usr/lib/systemd/system wants=$1/etc/systemd/system/multi-user.target.wants target
  mkdir -p "$units" "$wants"
  cp -r "$HERE"/units/* "$units"
  for target in sysinit basic multi-user shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >"$units/$target.target"; done
  ln -s /usr/lib/systemd/system/{containerd,kubelet}.service "$wants"
  printf '[Manager]\nDefaultStandardOutput=null\nDefaultTasksMax=infinity\n' >"$1/etc/systemd/system.conf"
}

create_node() {
  local node=$1 dir=$NODES/$1 other
  mkdir -p "$dir"/{etc/kubernetes/manifests,var/lib/{kubelet,etcd,etcd-warden},var/log,root} \
    "$dir"/overlay/{work/{etc,usr},etc/{kubernetes,lab-cni,containerd,default},usr/bin}
  chmod 700 "$dir/var/lib/etcd"
  copy_store "$dir/var/lib/containerd"
  link_programs "$dir/overlay/usr/bin"
  create_units "$dir"

  # What differs from the host's /etc.
  local etc=$dir/overlay/etc
  {
    echo "KUBELET_EXTRA_ARGS=--node-ip=$(address "$node")"
    ! $BARE || echo KUBELET_KUBECONFIG_ARGS=
  } >"$etc/default/kubelet"
  echo "$node" >"$etc/hostname"
  printf '%032d\n' "${node#cp}" >"$etc/machine-id"
  : >"$etc/resolv.conf"
  {
    printf '127.0.0.1 localhost\n::1 localhost\n'
    for other in $(nodes); do echo "$(address "$other") $other"; done
  } >"$etc/hosts"
  cat >"$etc/lab-cni/10-lab.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/cni",
 "subnet": "$(pod_subnet "$node")", "routes": [{"dst": "$(by_family 0.0.0.0/0 ::/0)"}]}}]}
JSON
  # Without CAP_SYS_RESOURCE a negative OOM score cannot be set. The opt plugin would write to the host's /opt.
  cat >"$etc/containerd/config.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:$PAUSE"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni.bin_dir = "$CACHE/cni/bin"
  cni.conf_dir = "/etc/lab-cni"
  containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
TOML
}

running() { alive "$NODES/$1/init.pid"; }

# become_on NODE CMD...: replaces this shell.
become_on() {
  running "$1" || die "$1 is not running"
  exec nsenter -t "$PID" -m -p -u -i -n -C env -i HOME="$NODES/$1/root" PATH="$NODE_PATH" "${@:2}"
}

on() { (become_on "$@"); }

boot() {
  local node=$1 dir=$NODES/$1 keeper init
  if running "$node"; then return; fi
  halt "$node"
  connect_node "$node"
  create_cgroups "$node"
  setsid env -i PATH="$NODE_PATH" NODE="$node" NODE_DIR="$dir" CGROUPS="$(node_cgroups "$node")" \
    nsenter --net="/run/netns/warden-$node" \
    unshare --mount --pid --uts --ipc --fork --kill-child --mount-proc "$HERE/node-init" \
    &>>"$dir/var/log/init.log" </dev/null &
  keeper=$!
  record_process "$dir/unshare.pid" "$keeper"
  disown "$keeper"
  # Process 1 changes its name with each exec, and keeps only the last. By then its mounts are made.
  await 60 "$node to boot (see $dir/var/log/init.log)" pgrep -x -P "$keeper" systemd
  init=$(pgrep -x -P "$keeper" systemd)
  record_process "$dir/init.pid" "$init"
  await 60 "$node's containerd (see $dir/var/log)" on "$node" systemctl is-active containerd
}

# The link goes first, so that peers hear no goodbye. The kernel kills the rest of a PID namespace with its process 1.
halt() {
  local dir=$NODES/$1
  disconnect_node "$1"
  if running "$1"; then kill_recorded "$dir/init.pid"; else kill_recorded "$dir/unshare.pid"; fi
  await 60 "$1's cgroups to empty" try_remove_cgroups "$1" && await 60 "$1 to halt" gone "$dir/unshare.pid"
}

reboot() {
  halt "$1"
  boot "$1"
}

stop_kubelet() { on "$1" systemctl stop kubelet; }

start_kubelet() {
  on "$1" systemctl start kubelet
  [[ -e $NODES/$1/var/lib/kubelet/config.yaml ]] || return 0
  await 60 "$1's kubelet to start" on "$1" bash -c ': </dev/tcp/127.0.0.1/10248'
}

# What a package upgrade does: the programs are replaced, and nothing is restarted.
install_kubernetes() {
  local node
  load_kubernetes "$1"
  load_etcd "$(stock_etcd "$1")"
  KUBE=$1
  save_settings
  for node in $(nodes); do on "$node" ln -sf "$CACHE/kubernetes-$KUBE"/bin/kube{adm,ctl,let} /usr/bin; done
}
