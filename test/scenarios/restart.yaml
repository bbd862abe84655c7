# `rollout restart` rolls the same settings once more.
changes:
- do: restart
expect: {reason: Complete, installs: {cp1: 1, cp2: 1, cp3: 1}}
