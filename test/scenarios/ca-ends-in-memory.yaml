# The CA ends before any restart, so no order can arrive. Each node ends the processes that have it.
faults: [{do: {caEndsIn: 2}}]
expect: {reason: Complete, cas: 1, healthy: 3}
