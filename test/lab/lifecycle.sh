# shellcheck shell=bash
# up, down and logs.

up() {
  local count=3 spare=0 kube=${KUBE_VERSIONS[0]} etcd=stock runtime=1 ipv6=false bare=false i all=()
  while (($#)); do
    case $1 in
    --nodes | --spare | --kubernetes | --etcd | --containerd)
      (($# > 1)) || die "$1 needs a value"
      case $1 in
      --nodes) count=$2 ;;
      --spare) spare=$2 ;;
      --kubernetes) one_of "$1" "$2" "${KUBE_VERSIONS[@]}" && kube=$2 ;;
      --etcd) one_of "$1" "$2" "${ETCD_VERSIONS[@]}" && etcd=$2 ;;
      --containerd) one_of "$1" "$2" "${!CONTAINERD[@]}" && runtime=$2 ;;
      esac
      shift
      ;;
    --ipv6) ipv6=true ;;
    --bare) bare=true ;;
    *) die "up has no option '$1'" ;;
    esac
    shift
  done
  if [[ $count != [1-9] || $spare != [0-8] ]] || ((count + spare > 9)); then
    die "a lab has 1 to 9 nodes, spare ones included"
  fi

  check
  tools
  fetch_kubernetes "$kube"
  fetch_containerd "$runtime"
  seed_store
  down
  if netns_exists "$LAB_NETNS"; then die "another lab is up: run 'LAB_DIR=$(network_owner) $0 down'"; fi
  for i in "${STATE[@]}"; do [[ ! -e $LAB_DIR/$i ]] || die "$LAB_DIR/$i is in the way, and is not a lab's"; done

  # shellcheck disable=SC2034 # the other files use these
  SECONDS=0 KUBE=$kube ETCD=$etcd RUNTIME=$runtime IPV6=$ipv6 BARE=$bare
  trap abandon EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
  mkdir -p "$LAB_DIR"
  save_settings
  mkdir "$LAB_DIR/scratch"
  for ((i = 1; i <= count + spare; i++)); do
    all+=("cp$i")
    mkdir -p "$NODES/cp$i"
  done
  prepare_cgroups
  create_network
  # Booting is quick, and one at a time no node is half made in the background when a signal comes.
  for i in "${all[@]}"; do
    create_node "$i"
    boot "$i"
  done
  [[ $etcd != stock ]] || etcd=$(stock_etcd "$KUBE")
  [[ $etcd == "$STOCK_ETCD" ]] || load_etcd "$etcd"
  [[ $KUBE == "${KUBE_VERSIONS[0]}" ]] || load_kubernetes "$KUBE"
  if $BARE; then form_bare "${all[@]:0:count}"; else form_cluster "${all[@]:0:count}"; fi
  trap - EXIT HUP INT TERM
  say "up after $SECONDS s"
}

# Ends an `up` that failed or was interrupted.
abandon() {
  local status=$? kept=$LAB_DIR/failed-up job
  trap '' HUP INT TERM PIPE
  set +e
  for job in $(jobs -pr); do kill "$job" 2>/dev/null; done
  rm -rf "$kept"
  logs "$kept"
  down
  say "up did not finish; its logs are in $kept"
  exit $((status ? status : 1))
}

# All that `down` removes from $LAB_DIR.
STATE=(nodes scratch pki admin.conf kubectl-cache cgroups cgroups.undo haproxy.cfg haproxy.log haproxy.pid settings)

down() {
  local node owner entry status=0
  [[ -e $SETTINGS ]] || return 0
  need_lab
  owner=$(network_owner)
  # If another lab holds the namespaces' names, these files are left from before the machine restarted.
  if [[ -z $owner || $owner -ef $LAB_DIR ]]; then
    for node in $(nodes); do halt "$node" || status=1; done
    remove_network || status=1
    restore_cgroups || status=1
    ((status == 0)) || die "could not tear everything down; the state stays in $LAB_DIR for another try"
  fi
  for entry in "${STATE[@]}"; do rm -rf --one-file-system "${LAB_DIR:?}/$entry"; done
  rmdir --ignore-fail-on-non-empty "$LAB_DIR"
}

# Copies by name, so that no key or kubeconfig comes along. Files may vanish meanwhile on a running node.
logs() {
  local node path
  mkdir -p "$1"
  [[ ! -e $LAB_DIR/haproxy.log ]] || cp "$LAB_DIR/haproxy.log" "$1"
  for node in $(nodes); do
    mkdir -p "$1/$node/etcd-warden"
    for path in "$NODES/$node"/{var/log/{*.log,pods},etc/kubernetes/manifests}; do
      [[ ! -e $path ]] || cp -r "$path" "$1/$node" || true
    done
    for path in "$NODES/$node"/var/lib/etcd-warden/*.json; do
      [[ ! -e $path ]] || cp "$path" "$1/$node/etcd-warden" || true
    done
    rm -f "$1/$node"/manifests/.etcd-warden-keeper-*
    chmod -R a+rX "$1/$node"
  done
}
