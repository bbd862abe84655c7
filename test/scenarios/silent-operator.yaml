# A member dies with no operator to say so. What was last written is not shown as the present.
faults:
- {do: crashOperator, for: 400}
- {at: 10, node: cp3, do: reboot, for: 200}
expect: {reason: Complete, healthy: 3}
