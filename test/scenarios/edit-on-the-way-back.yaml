# Someone edits the manifest while the member goes back. It must not return to the revision that has failed.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
faults:
- do: {badRevision: failsLateOnOne}
- {at: 100, when: gating, do: editManifest}
expect: {reason: RevisionFailed, healthy: 3}
