# shellcheck shell=bash
# The lab's programs and images. Each program is run to confirm its version, wherever it came from.

KUBE=1.34.3 PAUSE=3.10.1
ETCD_VERSIONS=(3.4.23 3.5.16 3.5.30)
# For the makers' downloads; PATH and Debian may give other versions of these three.
CONTAINERD=1.7.24 RUNC=1.2.6 CNI=1.6.2
KUBE_PROGRAMS=(kubeadm kubectl kubelet kube-apiserver kube-controller-manager kube-scheduler)
TOOLS=$CACHE/lab
BIN=$TOOLS/bin

kube_from_path() { from_path "$1" "${KUBE_PROGRAMS[@]}"; }
kube_from_conda() { from_conda "$1" kubernetes-{server,node,client}="$KUBE"; }
kube_from_makers() {
  local program url
  for program in "${KUBE_PROGRAMS[@]}"; do
    url=https://dl.k8s.io/release/v$KUBE/bin/linux/$(by_arch amd64 arm64)/$program
    download "$1/bin/$program" "$url" "$url.sha256" && chmod +x "$1/bin/$program" || return
  done
}
kube_fits() {
  local program
  [[ $("$1/kubeadm" version -o short) == "v$KUBE"* && $("$1/kubectl" version --client) == *"v$KUBE"* ]] || return
  for program in "${KUBE_PROGRAMS[@]:2}"; do [[ $("$1/$program" --version) == *"v$KUBE"* ]] || return; done
}

# These read $version.
etcd_from_path() { from_path "$1" etcd etcdctl && { [[ $version == 3.4.* ]] || from_path "$1" etcdutl; }; }
etcd_from_debian() {
  # Where each version was last seen. If the suite has moved on, etcd_fits turns its package down.
  local -A suites=([3.4.23]=bookworm [3.5.16]=trixie [3.5.30]=sid)
  from_debian "$1" "${suites[$version]}" etcd-server etcd-client
}
etcd_from_makers() {
  local release=https://github.com/etcd-io/etcd/releases/download/v$version
  download_tar "$1/bin" "$release/etcd-v$version-linux-$(by_arch amd64 arm64).tar.gz" "$release/SHA256SUMS" \
    --strip-components 1
}
etcd_fits() {
  [[ $("$1/etcd" --version) == "etcd Version: $version"$'\n'* &&
    $("$1/etcdctl" version) == "etcdctl version: $version"$'\n'* ]]
}

containerd_from_path() { from_path "$1" containerd containerd-shim-runc-v2 ctr; }
containerd_from_debian() { from_debian "$1" trixie containerd; }
containerd_from_makers() {
  local url=https://github.com/containerd/containerd/releases/download/v$CONTAINERD
  url+=/containerd-static-$CONTAINERD-linux-$(by_arch amd64 arm64).tar.gz
  download_tar "$1" "$url" "$url.sha256sum"
}
containerd_fits() { [[ $("$1/containerd" --version) =~ \ v?1\.7\. ]]; }

runc_from_path() { from_path "$1" runc; }
runc_from_apt() { from_apt "$1" runc runc; }
runc_from_makers() {
  local release=https://github.com/opencontainers/runc/releases/download/v$RUNC
  download "$1/bin/runc" "$release/runc.$(by_arch amd64 arm64)" "$release/runc.sha256sum" && chmod +x "$1/bin/runc"
}
runc_fits() { [[ $("$1/runc" --version) =~ version\ 1\.[1-9] ]]; }

cni_from_path() { PATH=$PATH:/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni from_path "$1" ptp host-local loopback; }
cni_from_debian() { from_debian "$1" trixie containernetworking-plugins && ln -sfn root/usr/lib/cni "$1/bin"; }
cni_from_makers() {
  local url=https://github.com/containernetworking/plugins/releases/download/v$CNI
  url+=/cni-plugins-linux-$(by_arch amd64 arm64)-v$CNI.tgz
  download_tar "$1/bin" "$url" "$url.sha256"
}
cni_fits() { [[ $(CNI_COMMAND=VERSION "$1/ptp" </dev/null) == *'"0.4.0"'* ]]; }

# The makers of these publish only source code. They read $program, $package and $version_flag.
system_from_path() { from_path "$1" "$program"; }
system_from_apt() { from_apt "$1" "$program" "$package"; }
system_fits() { "$1/$program" "$version_flag"; }

fetch_programs() {
  local version program package version_flag spec
  provide "kubernetes-$KUBE" kube_fits kube_from_{path,conda,makers}
  for version in "${ETCD_VERSIONS[@]}"; do provide "etcd-$version" etcd_fits etcd_from_{path,debian,makers}; done
  provide containerd containerd_fits containerd_from_{path,debian,makers}
  provide runc runc_fits runc_from_{path,apt,makers}
  provide cni cni_fits cni_from_{path,debian,makers}
  for spec in ip:iproute2:-V nft:nftables:-v haproxy:haproxy:-v; do
    IFS=: read -r program package version_flag <<<"$spec"
    provide "$program" system_fits system_from_{path,apt}
    ln -s "$CACHE/$program/bin/$program" "$BIN"
  done
  ln -s "$CACHE/kubernetes-$KUBE"/bin/{kubeadm,kubectl,kubelet} "$CACHE/etcd-${ETCD_VERSIONS[-1]}"/bin/etcd{ctl,utl} \
    "$CACHE"/containerd/bin/{containerd,containerd-shim-runc-v2,ctr} "$CACHE/runc/bin/runc" "$BIN"
}

build_images() {
  local mkimage=$HERE/../../scripts/mkimage images=$TOOLS/images version program path pairs
  for version in "${ETCD_VERSIONS[@]}"; do
    pairs=()
    for path in "$CACHE/etcd-$version"/bin/etcd{,ctl,utl}; do
      [[ ! -e $path ]] || pairs+=("$path:/usr/local/bin/${path##*/}")
    done
    "$mkimage" "$images/etcd-$version.tar" "registry.k8s.io/etcd:$version-0" - "${pairs[@]}"
  done
  for program in "${KUBE_PROGRAMS[@]:3}"; do
    "$mkimage" "$images/$program.tar" "registry.k8s.io/$program:v$KUBE" - \
      "$CACHE/kubernetes-$KUBE/bin/$program:/usr/local/bin/$program"
  done
  cc -Os -o "$TOOLS/pause" "$HERE/pause.c"
  "$mkimage" "$images/pause.tar" "registry.k8s.io/pause:$PAUSE" /pause "$TOOLS/pause:/pause"
}

tools() {
  local recipe
  recipe=$(cat "$HERE"/{tools.sh,pause.c,seed-store} "$HERE/../../scripts/mkimage" | sha256sum)
  mkdir -p "$CACHE"
  (
    flock 9
    if [[ -e $TOOLS/recipe && $(<"$TOOLS/recipe") == "$recipe" && -z $(find "$BIN" -xtype l) ]]; then exit 0; fi
    say "preparing programs and images in $CACHE"
    rm -rf "$TOOLS"
    mkdir -p "$BIN" "$TOOLS/images"
    fetch_programs
    build_images
    echo "$recipe" >"$TOOLS/recipe"
  ) 9>"$TOOLS.lock"
}

# A containerd store with the images unpacked, made once, which spares each node the import.
seed_store() {
  (
    flock 9
    [[ ! -e $TOOLS/store ]] || exit 0
    rm -rf "$TOOLS/store.new"
    unshare --mount --net --pid --fork --kill-child --mount-proc "$HERE/seed-store" "$TOOLS/store.new" \
      "$TOOLS"/images/*.tar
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
