# etcd exits, the member goes back, and `rollout undo` then restarts nothing.
changes:
- {at: 60, do: undo}
faults:
- do: {badRevision: crashes}
expect: {reason: Complete, installs: {cp1: 0, cp2: 2, cp3: 0}, maxApiStallSeconds: 0}
