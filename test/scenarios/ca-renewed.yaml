# A CA that ends in five minutes is renewed by itself, though the window is closed.
cluster: {adopted: true, spec: {window: {schedule: "0 0 * * *", duration: 5m}}}
faults: [{do: {caEndsIn: 300}}]
expect: {reason: Complete, cas: 1, rotated: false, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
