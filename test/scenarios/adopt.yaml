# An empty spec adopts the cluster with one restart a member.
cluster: {adopted: false}
expect: {reason: Complete, version: 3.5.16, installs: {cp1: 1, cp2: 1, cp3: 1}}
