# A second rotation would cut off the clients that know only the first CA.
changes: [{do: rotateCa}, {at: 200, do: rotateCa}]
expect: {reason: Complete, procedure: "first run `etcd-warden certs rotate-ca --drop-old`", cas: 2, rotated: true}
