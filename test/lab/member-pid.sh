# shellcheck shell=sh
# Prints the process id of the node's etcd. The name alone would also find preflight's `etcd --version`.
ps -eo pid=,ppid=,comm= | awk '
  { parent[$1] = $2; name[$1] = $3 }
  END { for (pid in name) if (name[pid] == "etcd" && name[parent[pid]] != "etcd-warden") print pid }'
