# The window closes after the first restart of an automatic renewal. A defragmentation that the user asks for goes ahead.
changes:
- {when: gating, do: {apply: {window: {schedule: "0 12 * * *", duration: 1h}}}}
- {at: 100, do: defragAll}
faults: [{do: {caEndsIn: 2592000}}]
expect: {reason: OutsideWindow, message: "the renewal of the CA, phase 2 of 2", minUp: 2}
