# shellcheck shell=bash
# A bridge and a load balancer in one namespace, and a namespace for each node. None has a link to the host.

# by_family IPV4 IPV6
by_family() { if $IPV6; then echo "$2"; else echo "$1"; fi; }

gateway() { by_family 10.77.0.1 fd77::1; }
first_address() { by_family "10.77.0.1${1#cp}" "fd77::1${1#cp}"; }
second_address() { by_family "10.77.0.2${1#cp}" "fd77::2${1#cp}"; }
# Which of its two addresses a node has: first, both or second.
held() { if [[ -e $NODES/$1/addresses ]]; then cat "$NODES/$1/addresses"; else echo first; fi; }
address() { if [[ $(held "$1") == second ]]; then second_address "$1"; else first_address "$1"; fi; }
endpoint() { by_family "$1:$2" "[$1]:$2"; }
pod_subnet() { by_family "10.244.${1#cp}.0/24" "fd77:244:${1#cp}::/64"; }
service_subnet() { by_family 10.96.0.0/12 fd77:96::/112; }
load_balancer() { endpoint "$(gateway)" 6443; }

netns_exists() { [[ -e /run/netns/$1 ]]; }

# The $LAB_DIR of the lab that is up, if any: namespace names are machine-wide.
network_owner() { ip -n "$LAB_NETNS" link show br0 2>/dev/null | sed -n 's/^ *alias //p' || true; }

add_netns() {
  ip netns add "$1"
  ip -n "$1" link set lo up
  # Without duplicate address detection, addresses work at once.
  if $IPV6; then set_in_netns "$1" ipv6/conf/default/accept_dad 0; fi
}

set_in_netns() { nsenter --net="/run/netns/$1" tee "/proc/sys/net/$2" <<<"$3" >/dev/null; }

create_network() {
  local node
  add_netns "$LAB_NETNS"
  ip -n "$LAB_NETNS" -batch - <<IP
link add br0 address 02:77:00:00:00:01 type bridge mcast_snooping 0
link set br0 alias $LAB_DIR up
addr add $(gateway)/$(by_family 24 64) dev br0
IP
  for node in $(nodes); do
    ip -n "$LAB_NETNS" route add "$(pod_subnet "$node")" via "$(address "$node")"
  done
  $BARE || start_load_balancer
}

start_load_balancer() {
  local node
  {
    cat <<CONFIG
global
  maxconn 2000
defaults
  mode tcp
  timeout connect 2s
  timeout client 1h
  timeout server 1h
listen api
  bind $(load_balancer)
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 1s downinter 500ms fall 2 rise 1
  timeout check 2s
CONFIG
    for node in $(nodes); do echo "  server $node $(endpoint "$(address "$node")" 6443)"; done
  } >"$LAB_DIR/haproxy.cfg"
  setsid nsenter --net="/run/netns/$LAB_NETNS" haproxy -db -f "$LAB_DIR/haproxy.cfg" \
    &>"$LAB_DIR/haproxy.log" </dev/null &
  record_process "$LAB_DIR/haproxy.pid" $!
  disown $!
}

remove_network() {
  kill_recorded "$LAB_DIR/haproxy.pid"
  if netns_exists "$LAB_NETNS"; then ip netns del "$LAB_NETNS"; fi
}

# Each boot gets a new namespace, so no rule, route or tracked connection outlives a power cut.
connect_node() {
  local node=$1 netns=warden-$1 other family
  add_netns "$netns"
  ip -n "$LAB_NETNS" link add "$node" type veth peer name eth0 address "02:77:00:00:00:1${node#cp}" netns "$netns"
  ip -n "$LAB_NETNS" link set "$node" master br0 up
  {
    echo "addr add $(address "$node")/$(by_family 24 64) dev eth0"
    [[ $(held "$node") != both ]] || echo "addr add $(second_address "$node")/$(by_family 24 64) dev eth0"
    echo "link set eth0 up"
    echo "route add default via $(gateway)"
    for other in $(nodes); do
      [[ $other == "$node" ]] || echo "route add $(pod_subnet "$other") via $(address "$other")"
    done
  } | ip -n "$netns" -batch -
  set_in_netns "$netns" "$(by_family ipv4/ip_forward ipv6/conf/all/forwarding)" 1

  family=$(by_family ip ip6)
  nsenter --net="/run/netns/$netns" nft -f - <<NFT
table $family lab {
  chain egress { type nat hook postrouting priority 100; $family saddr $(pod_subnet "$node") oifname eth0 masquerade; }
}
NFT
}

# addresses NODE first|both|second. The load balancer follows, and drops its connections if it has to.
addresses() {
  local node=$1 before which
  before=$(address "$node")
  echo "$2" >"$NODES/$node/addresses"
  if netns_exists "warden-$node"; then
    set_in_netns "warden-$node" ipv4/conf/eth0/promote_secondaries 1
    for which in first second; do
      ip -n "warden-$node" addr replace "$("${which}_address" "$node")/$(by_family 24 64)" dev eth0
    done
    for which in first second; do
      [[ $2 == both || $2 == "$which" ]] ||
        ip -n "warden-$node" addr del "$("${which}_address" "$node")/$(by_family 24 64)" dev eth0
    done
  fi
  $BARE || [[ $(address "$node") == "$before" ]] || {
    kill_recorded "$LAB_DIR/haproxy.pid"
    await 10 "the load balancer to end" gone "$LAB_DIR/haproxy.pid"
    start_load_balancer
  }
}

disconnect_node() {
  ip -n "$LAB_NETNS" link del "$1" 2>/dev/null || true
  if netns_exists "warden-$1"; then ip netns del "warden-$1"; fi
}

# Address resolution still passes: otherwise senders would get "no route to host" instead of silence.
partition() {
  local rules="ether type arp accept; icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
  in_lab nft -f - <<NFT
table bridge partition-$1
delete table bridge partition-$1
table bridge partition-$1 {
  chain sent { type filter hook prerouting priority 0; $rules; iifname $1 drop; }
  chain received { type filter hook postrouting priority 0; $rules; oifname $1 drop; }
}
NFT
}

heal() { in_lab nft "table bridge partition-$1; delete table bridge partition-$1"; }
