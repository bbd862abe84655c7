# Adoption has its window. A later revision waits for the next.
cluster: {spec: {window: {schedule: "0 0 * * *", duration: 5m}}}
changes: [{do: {apply: {args: {snapshot-count: 5000}, window: {schedule: "0 0 * * *", duration: 5m}}}}]
expect: {reason: OutsideWindow, message: "opens at 1970-01-02T00:00:00Z", installs: {cp1: 0, cp2: 0, cp3: 0}}
