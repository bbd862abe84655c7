# A node that kubeadm joins is left alone until it votes, and is then adopted.
changes:
- do: kubeadmJoin
expect: {reason: Complete, healthy: 4, minUp: 3, installs: {cp1: 0, cp2: 0, cp3: 0}}
