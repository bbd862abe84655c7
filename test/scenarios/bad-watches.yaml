# Events come late, twice or never, writes time out yet happen, and two operators run.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {for: 120, do: staleEvents}
- {for: 120, do: repeatedEvents}
- {for: 120, do: droppedEvents}
- {for: 120, do: timedOutWrites}
- {for: 120, do: twoOperators}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
