# shellcheck shell=bash
# Images of the lab's programs, under the names that kubeadm asks for, and the ways onto a node.

MKIMAGE=$HERE/../../scripts/mkimage IMAGES=$TOOLS/images

build_pause_image() {
  cc -Os -o "$TOOLS/pause" "$HERE/pause.c"
  "$MKIMAGE" "$IMAGES/pause.tar" "registry.k8s.io/pause:$PAUSE" /pause "$TOOLS/pause:/pause"
}

build_etcd_image() {
  local path pairs=()
  fetch_etcd "$1"
  [[ ! -e $IMAGES/etcd-$1.tar ]] || return 0
  for path in "$CACHE/etcd-$1"/bin/etcd{,ctl,utl}; do
    [[ ! -e $path ]] || pairs+=("$path:/usr/local/bin/${path##*/}")
  done
  "$MKIMAGE" "$IMAGES/etcd-$1.tar" "registry.k8s.io/etcd:$1-0" - "${pairs[@]}"
}

build_kubernetes_images() {
  local program
  fetch_kubernetes "$1"
  [[ ! -e $IMAGES/kube-proxy-$1.tar ]] || return 0
  for program in "${KUBE_PROGRAMS[@]:3:3}"; do
    "$MKIMAGE" "$IMAGES/$program-$1.tar" "registry.k8s.io/$program:v$1" - \
      "$CACHE/kubernetes-$1/bin/$program:/usr/local/bin/$program"
  done
  build_proxy_image "$1"
}

# An nft that was unpacked from a package is a script around the real one, whose libraries go to their usual place.
build_proxy_image() (
  nft=$CACHE/nft/bin/nft root=$CACHE/nft/root
  [[ ! -d $root ]] || nft=$(find "$root" -type f -path '*bin/nft')
  export LD_LIBRARY_PATH=$root/usr/lib/$HOSTTYPE-linux-gnu:$root/lib/$HOSTTYPE-linux-gnu
  mapfile -t libraries < <(ldd "$nft" | sed -n "s|.* => \($root\([^ ]*\)\).*|\1:\2|p")
  "$MKIMAGE" "$IMAGES/kube-proxy-$1.tar" "registry.k8s.io/kube-proxy:v$1" - \
    "$CACHE/kubernetes-$1/bin/kube-proxy:/usr/local/bin/kube-proxy" "$nft:/usr/bin/nft" "${libraries[@]}"
)

# The etcd that a version of kubeadm installs when no tag is set.
stock_etcd() {
  "$CACHE/kubernetes-$1/bin/kubeadm" config images list --kubernetes-version "v$1" | sed -n 's/.*\/etcd:\(.*\)-0$/\1/p'
}

# A containerd store with the default images unpacked, made once, which spares each node the import.
seed_store() {
  (
    flock 9
    [[ ! -e $TOOLS/store ]] || exit 0
    rm -rf "$TOOLS/store.new"
    PATH=$CACHE/containerd-1/bin:$PATH unshare --mount --net --pid --fork --kill-child --mount-proc "$HERE/seed-store" \
      "$TOOLS/store.new" "$IMAGES"/{pause,etcd-{"$STOCK_ETCD","$NEXT_ETCD"},kube-*-"${KUBE_VERSIONS[0]}"}.tar
    mv "$TOOLS/store.new" "$TOOLS/store"
  ) 9>"$TOOLS.lock"
}

# copy_store DIR: blobs and layers never change, so nodes share them as hard links. The databases do change.
copy_store() {
  local database
  if ! cp -al "$TOOLS/store" "$1" 2>/dev/null; then
    rm -rf "$1"
    cp -a "$TOOLS/store" "$1"
  fi
  for database in "$TOOLS"/store/*/*.db; do cp --remove-destination "$database" "$1/${database#"$TOOLS"/store/}"; done
}

load() {
  local image node targets=()
  for node in $(nodes); do
    if running "$node"; then targets+=("$node"); else say "$node is halted and does not get the image"; fi
  done
  for image in "$@"; do
    [[ -f $image ]] || die "no file $image"
    for_each import_image "${targets[@]}"
  done
}

import_image() { on "$1" ctr -n k8s.io images import - <"$image" >/dev/null; }

load_etcd() {
  one_of load-etcd "$1" "${ETCD_VERSIONS[@]}"
  build_etcd_image "$1"
  load "$IMAGES/etcd-$1.tar"
}

load_kubernetes() {
  one_of load-kubernetes "$1" "${KUBE_VERSIONS[@]}"
  build_kubernetes_images "$1"
  load "$IMAGES"/kube-*-"$1".tar
}
