# A healthy leader is replaced through the API: under the budget, behind a detour, and with the quorum kept.
changes:
- {node: cp1, do: memberReplace}
expect: {reason: Complete, healthy: 3, minUp: 2, setAside: {cp1: 1, cp2: 0, cp3: 0}, maxApiStallSeconds: 0}
