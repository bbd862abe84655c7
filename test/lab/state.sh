# shellcheck shell=bash disable=SC2034 # the other files use these variables
# Where the lab keeps its state, and the helpers that every part uses.

LAB_DIR=${LAB_DIR:-${TMPDIR:-/var/tmp}/etcd-warden-lab}
[[ $LAB_DIR == /* ]] || LAB_DIR=$PWD/$LAB_DIR
NODES=$LAB_DIR/nodes PKI=$LAB_DIR/pki SETTINGS=$LAB_DIR/settings LAB_NETNS=warden-lab

# `up` saves its options in $SETTINGS, which exists for as long as there is something to tear down.
KUBE='' ETCD=stock RUNTIME=1 IPV6=false BARE=false
load_settings() { if [[ -O $LAB_DIR && -s $SETTINGS ]]; then read -r KUBE ETCD RUNTIME IPV6 BARE <"$SETTINGS"; fi; }
save_settings() { echo "$KUBE $ETCD $RUNTIME $IPV6 $BARE" >"$SETTINGS"; }
load_settings

say() { echo "lab: $*" >&2; }
die() {
  say "$@"
  exit 1
}

nodes() {
  local dir
  for dir in "$NODES"/cp?; do [[ ! -d $dir ]] || echo "${dir##*/}"; done
}

joined_nodes() {
  local dir
  for dir in "$NODES"/cp?; do [[ ! -e $dir/joined ]] || echo "${dir##*/}"; done
}

need_lab() { [[ -O $LAB_DIR && -e $SETTINGS ]] || die "no lab of this user is up in $LAB_DIR"; }
need_node() {
  need_lab
  [[ $1 == cp[1-9] && -d $NODES/$1 ]] || die "no node '$1'; there are: $(nodes | xargs)"
}

# await SECONDS WHAT CMD...: polls until CMD succeeds.
await() {
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:3}" 2>&1); do
    if ((SECONDS > deadline)); then
      say "waited $1 s for $2${output:+: $output}"
      return 1
    fi
    sleep "${POLL:-.05}"
  done
}

# for_each FUNCTION ITEM...: all at once; fails if any call does.
for_each() {
  local item pid pids=() status=0
  for item in "${@:2}"; do
    "$1" "$item" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return "$status"
}

# A process is recorded with its start time, so that a reused id is never taken for it.

# process_start PID: sets REPLY; fails if the process is gone or a zombie.
process_start() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  REPLY=${fields[19]}
  [[ ${fields[0]} != Z ]]
}

record_process() { process_start "$2" && echo "$2 $REPLY" >"$1"; }

# alive FILE: whether the recorded process runs; sets PID.
alive() {
  local start
  [[ -s $1 ]] && read -r PID start <"$1" && process_start "$PID" && [[ $REPLY == "$start" ]]
}

gone() { ! alive "$1"; }
kill_recorded() { if alive "$1"; then kill -KILL "$PID" 2>/dev/null || true; fi; }
