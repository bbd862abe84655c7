# shellcheck shell=bash
# A node's cgroups nest under those of whoever ran `up`, so that the caller's limits still bind it.

# On v2 a cgroup that passes controllers down may hold no process, so the caller's processes wait in this child.
CALLER_LEAF=warden-caller

cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# The directory of this process's cgroup in each hierarchy that nodes use.
own_cgroups() {
  local controllers path target root filter
  if cgroup_v2; then
    path=$(sed -n 's/^0:://p' /proc/self/cgroup)
    echo "/sys/fs/cgroup${path%"/$CALLER_LEAF"}"
    return
  fi
  while IFS=: read -r _ controllers path; do
    filter=(-t cgroup -O "$controllers")
    # systemd follows its units in the unified hierarchy, even when that has no controllers.
    [[ -n $controllers ]] || filter=(-t cgroup2)
    read -r target root < <(findmnt -rn "${filter[@]}" -o TARGET,FSROOT) || continue
    echo "$target${path#"${root%/}"}"
  done </proc/self/cgroup
}

check_cgroups() {
  local group controller
  for group in $(own_cgroups); do [[ -w $group ]] || die "cannot create cgroups in $group"; done
  findmnt -t cgroup2 >/dev/null || die "the unified cgroup hierarchy is not mounted"
  for controller in cpu memory pids; do
    if cgroup_v2; then
      grep -qw "$controller" "$(own_cgroups)/cgroup.controllers" ||
        die "the $controller controller is not delegated: run under 'systemd-run --scope -p Delegate=yes'"
    else
      findmnt -t cgroup -O "$controller" >/dev/null || die "the $controller cgroup controller is not mounted"
    fi
  done
}

# move_processes FROM TO. Some may exit meanwhile.
move_processes() {
  local pid
  for pid in $(<"$1/cgroup.procs"); do echo "$pid" 2>/dev/null >"$2/cgroup.procs" || true; done
}

# delegate GROUP CHANGE. The root cgroup takes the change as it is; any other must first be emptied.
delegate() {
  echo "$2" 2>/dev/null >"$1/cgroup.subtree_control" && return
  mkdir -p "$1/$CALLER_LEAF"
  move_processes "$1" "$1/$CALLER_LEAF"
  echo "$2" >"$1/cgroup.subtree_control"
}

prepare_cgroups() {
  local group controller change=
  own_cgroups >"$LAB_DIR/cgroups"
  cgroup_v2 || return 0
  group=$(<"$LAB_DIR/cgroups")
  for controller in $(<"$group/cgroup.controllers"); do
    grep -qw "$controller" "$group/cgroup.subtree_control" || change+=" +$controller"
  done
  [[ -n $change ]] || return 0
  echo "${change//+/-}" >"$LAB_DIR/cgroups.undo"
  await 10 "controllers in $group" delegate "$group" "$change"
}

undelegate() {
  cat "$LAB_DIR/cgroups.undo" >"$1/cgroup.subtree_control" || return
  [[ -d $1/$CALLER_LEAF ]] || return 0
  move_processes "$1/$CALLER_LEAF" "$1"
  rmdir "$1/$CALLER_LEAF"
}

restore_cgroups() {
  [[ -e $LAB_DIR/cgroups.undo && -d $(<"$LAB_DIR/cgroups") ]] || return 0
  await 10 "the caller's cgroup to be restored" undelegate "$(<"$LAB_DIR/cgroups")"
}

node_cgroups() { [[ ! -e $LAB_DIR/cgroups ]] || sed "s|\$|/warden-$1|" "$LAB_DIR/cgroups"; }

create_cgroups() {
  local group
  for group in $(node_cgroups "$1"); do
    mkdir -p "$group"
    if ! cgroup_v2 && [[ -e $group/cpuset.cpus ]]; then cp "$group"/../cpuset.{cpus,mems} "$group"; fi
  done
}

# Fails until the last killed process has left. On v1 a frozen process does not die, so this thaws them.
try_remove_cgroups() {
  local group status=0
  for group in $(node_cgroups "$1"); do
    [[ -d $group ]] || continue
    if [[ -e $group/freezer.state ]]; then find "$group" -name freezer.state -exec tee {} + <<<THAWED >/dev/null; fi
    find "$group" -depth -type d -delete || status=1
  done
  return "$status"
}
