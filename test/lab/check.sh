# shellcheck shell=bash
# Whether this machine can run the lab. Leaves nothing behind.

check() {
  local program dir
  [[ $OSTYPE == linux* ]] || die "needs Linux"
  [[ $HOSTTYPE == x86_64 || $HOSTTYPE == aarch64 ]] || die "needs x86_64 or aarch64"
  ((EUID == 0)) || die "needs root"
  for program in unshare nsenter setsid flock findmnt pgrep python3 cc curl; do
    have "$program" || die "needs $program on PATH"
  done
  [[ -x /usr/lib/systemd/systemd ]] || die "needs systemd installed; it need not be running"
  for program in ip nft haproxy; do
    have "$program" || have apt-get || die "needs $program on PATH"
  done
  for dir in "$LAB_DIR" "$CACHE" "$HERE"; do
    case $(realpath -m "$dir")/ in
    /dev/* | /run/* | /etc/* | /usr/* | /var/lib/* | /var/log/*) die "cannot use $dir: nodes have their own copy of that folder" ;;
    *[[:space:],:]*) die "cannot use $dir: it has a space, comma or colon" ;;
    esac
  done
  [[ ! -e $LAB_DIR || -O $LAB_DIR ]] || die "$LAB_DIR belongs to another user"
  unshare --mount --net --pid --uts --ipc --cgroup --fork --mount-proc true || die "cannot create namespaces"
  check_overlay || die "cannot mount an overlay in $LAB_DIR: set LAB_DIR to a place on ext4, XFS or tmpfs"
  check_cgroups
}

check_overlay() {
  local parent=$LAB_DIR dir status=0
  until [[ -d $parent ]]; do parent=$(dirname "$parent"); done
  dir=$(mktemp -d -p "$parent") || return
  mkdir "$dir"/{upper,work}
  unshare --mount mount -t overlay -o "lowerdir=/etc,upperdir=$dir/upper,workdir=$dir/work" overlay /etc || status=1
  rm -rf "$dir"
  return "$status"
}
