# shellcheck shell=bash
# A node's disk, power and kubelet, from the outside. node-init is the inside.

NODE_PATH=$HERE/shim:$BIN:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

create_node() {
  local node=$1 dir=$NODES/$1 other
  mkdir -p "$dir"/{etc/kubernetes/manifests,var/lib/{kubelet,etcd,etcd-warden},var/log,root} \
    "$dir"/overlay/{work,etc/{kubernetes,lab-cni}}
  chmod 700 "$dir/var/lib/etcd"
  copy_store "$dir/var/lib/containerd"

  # What differs from the host's /etc.
  local etc=$dir/overlay/etc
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
  cat >"$etc/lab-containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:$PAUSE"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni.bin_dir = "$CACHE/cni/bin"
  cni.conf_dir = "/etc/lab-cni"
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
  setsid env -i PATH="$NODE_PATH" NODE="$node" NODE_DIR="$dir" NODE_IP="$(address "$node")" BARE="$BARE" \
    CGROUPS="$(node_cgroups "$node")" nsenter --net="/run/netns/warden-$node" \
    unshare --mount --pid --uts --ipc --fork --kill-child --mount-proc "$HERE/node-init" \
    &>>"$dir/var/log/init.log" </dev/null &
  keeper=$!
  record_process "$dir/unshare.pid" "$keeper"
  disown "$keeper"
  # Until the shell has expanded the command above, it has other children.
  await 30 "$node to start" pgrep -x -P "$keeper" node-init
  init=$(pgrep -x -P "$keeper" node-init)
  record_process "$dir/init.pid" "$init"
  await 60 "$node to boot (see $dir/var/log/init.log)" test -e "/proc/$init/root/run/lab/$node-ready"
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

# These two talk to node-init's loop through files in the node's /run/lab.
# shellcheck disable=SC2016 # expanded on the node
stop_kubelet() {
  on "$1" touch /run/lab/kubelet.stop
  await 60 "$1's kubelet to stop" on "$1" sh -c \
    'test -e /run/lab/kubelet.stopped || { kill "$(cat /run/lab/kubelet.pid)"; false; }'
}

start_kubelet() {
  on "$1" rm -f /run/lab/kubelet.stop /run/lab/kubelet.stopped
  [[ -e $NODES/$1/var/lib/kubelet/config.yaml ]] || return 0
  await 60 "$1's kubelet to start" on "$1" bash -c ': </dev/tcp/127.0.0.1/10248'
}

load() {
  local image=$1 node targets=()
  [[ -f $image ]] || die "no file $image"
  for node in $(nodes); do
    if running "$node"; then targets+=("$node"); else say "$node is halted and does not get the image"; fi
  done
  for_each import_image "${targets[@]}"
}

import_image() { on "$1" ctr -n k8s.io images import - <"$image" >/dev/null; }
