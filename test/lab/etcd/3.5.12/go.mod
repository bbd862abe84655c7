module lab/etcd

go 1.24

require (
	go.etcd.io/etcd/etcdctl/v3 v3.5.12
	go.etcd.io/etcd/etcdutl/v3 v3.5.12
	go.etcd.io/etcd/server/v3 v3.5.12
)
