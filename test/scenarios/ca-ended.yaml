# The CA ends while the power is off. Each node mends that alone.
faults:
- {do: powerCut, for: 60}
- {at: 1, do: {caEndsIn: 10}}
expect: {reason: Complete, cas: 1, healthy: 3}
