# The kubelet never starts the pod.
faults:
- do: {badRevision: neverStarts}
expect: {reason: RevisionFailed, message: "restart the kubelet", healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 0}}
