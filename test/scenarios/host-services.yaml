# systemd runs the members, and their owner disables each when the status says that it may go.
cluster: {layouts: [service], adopted: false, spec: {handoff: {mode: WaitForLegacy}}}
changes:
- do: removeLegacy
expect: {reason: Complete, healthy: 3, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
