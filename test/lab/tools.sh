# shellcheck shell=bash disable=SC2034 # the other files use these variables
# The lab's programs. Each is run to confirm its version, wherever it came from.

# The first is the default.
KUBE_VERSIONS=(1.34.3 1.33.4 1.30.3)
ETCD_VERSIONS=(3.4.23 3.5.12 3.5.16 3.5.21 3.5.30 3.5.37 3.6.5 3.6.18 3.7.5)
# On every node from the start: what kubeadm installs, and a patch to upgrade to. The others are fetched when asked for.
STOCK_ETCD=3.6.5 NEXT_ETCD=3.6.18
PAUSE=3.10.1
# For the makers' downloads; PATH and Debian may give other versions of these.
CONTAINERD=([1]=1.7.24 [2]=2.1.4) RUNC=1.2.6 CNI=1.6.2
KUBE_PROGRAMS=(kubeadm kubectl kubelet kube-apiserver kube-controller-manager kube-scheduler kube-proxy)
TOOLS=$CACHE/lab
BIN=$TOOLS/bin

# one_of WHAT VALUE CHOICE...
one_of() { [[ $2 != *' '* && " ${*:3} " == *" $2 "* ]] || die "$1 takes one of: ${*:3}"; }

# The sources of Kubernetes, etcd and containerd read $version.
kube_from_path() { from_path "$1" "${KUBE_PROGRAMS[@]}"; }
kube_from_conda() { from_conda "$1" kubernetes-{server,node,client}="$version"; }
kube_from_makers() {
  local program url
  for program in "${KUBE_PROGRAMS[@]}"; do
    url=https://dl.k8s.io/release/v$version/bin/linux/$(by_arch amd64 arm64)/$program
    download "$1/bin/$program" "$url" "$url.sha256" && chmod +x "$1/bin/$program" || return
  done
}
kube_fits() {
  local program
  [[ $("$1/kubeadm" version -o short) == "v$version"* && $("$1/kubectl" version --client) == *"v$version"* ]] || return
  for program in "${KUBE_PROGRAMS[@]:2}"; do [[ $("$1/$program" --version) == *"v$version"* ]] || return; done
}
fetch_kubernetes() {
  local version=$1
  provide "kubernetes-$version" kube_fits kube_from_{path,conda,makers}
}

etcd_from_path() { from_path "$1" etcd etcdctl && { [[ $version == 3.4.* ]] || from_path "$1" etcdutl; }; }
etcd_from_debian() {
  # Where each version was last seen. If the suite has moved on, etcd_fits turns its package down.
  local -A suites=([3.4.23]=bookworm [3.5.16]=trixie [3.5.30]=sid)
  [[ -v suites[$version] ]] && from_debian "$1" "${suites[$version]}" etcd-server etcd-client
}
# In a copy, where Go fills in the other modules at the versions that etcd names, and checks their sums.
etcd_from_go() {
  have go && install -D -m 644 "$HERE/etcd/$version/go.mod" "$1/go.mod" &&
    CGO_ENABLED=0 go build -C "$1" -mod=mod -trimpath -ldflags '-s -w' -o bin/ go.etcd.io/etcd/{server,etcdctl,etcdutl}/v3 &&
    mv "$1/bin/server" "$1/bin/etcd"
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
fetch_etcd() {
  local version=$1
  provide "etcd-$version" etcd_fits etcd_from_{path,debian,go,makers}
}

containerd_from_path() { from_path "$1" containerd containerd-shim-runc-v2 ctr; }
containerd_from_debian() {
  local suites=([1]=trixie [2]=sid)
  from_debian "$1" "${suites[version]}" containerd
}
containerd_from_makers() {
  local url=https://github.com/containerd/containerd/releases/download/v${CONTAINERD[version]}
  url+=/containerd-static-${CONTAINERD[version]}-linux-$(by_arch amd64 arm64).tar.gz
  download_tar "$1" "$url" "$url.sha256sum"
}
containerd_fits() {
  local patterns=([1]=' v?1\.7\.' [2]=' v?2\.')
  [[ $("$1/containerd" --version) =~ ${patterns[version]} ]]
}
fetch_containerd() {
  local version=$1
  provide "containerd-$version" containerd_fits containerd_from_{path,debian,makers}
}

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
  local program package version_flag spec
  fetch_kubernetes "${KUBE_VERSIONS[0]}"
  fetch_etcd "$STOCK_ETCD"
  fetch_containerd 1
  provide runc runc_fits runc_from_{path,apt,makers}
  provide cni cni_fits cni_from_{path,debian,makers}
  for spec in ip:iproute2:-V nft:nftables:-v haproxy:haproxy:-v; do
    IFS=: read -r program package version_flag <<<"$spec"
    provide "$program" system_fits system_from_{path,apt}
    ln -s "$CACHE/$program/bin/$program" "$BIN"
  done
  ln -s "$CACHE/kubernetes-${KUBE_VERSIONS[0]}/bin/kubectl" "$CACHE/etcd-$STOCK_ETCD"/bin/etcd{ctl,utl} \
    "$CACHE/runc/bin/runc" "$BIN"
}

tools() {
  local recipe
  recipe=$(cat "$HERE"/{tools.sh,images.sh,pause.c,seed-store} "$MKIMAGE" | sha256sum)
  mkdir -p "$CACHE"
  (
    flock 9
    if [[ -e $TOOLS/recipe && $(<"$TOOLS/recipe") == "$recipe" && -z $(find "$BIN" -xtype l) ]]; then exit 0; fi
    say "preparing programs and images in $CACHE"
    rm -rf "$TOOLS"
    mkdir -p "$BIN" "$IMAGES"
    fetch_programs
    build_pause_image
    build_etcd_image "$STOCK_ETCD"
    build_etcd_image "$NEXT_ETCD"
    build_kubernetes_images "${KUBE_VERSIONS[0]}"
    echo "$recipe" >"$TOOLS/recipe"
  ) 9>"$TOOLS.lock"
}
