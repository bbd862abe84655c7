# The image refuses the flags, and no member is touched.
faults:
- do: {badRevision: failsPreflight}
expect: {reason: PreflightFailed, installs: {cp1: 0, cp2: 0, cp3: 0}}
