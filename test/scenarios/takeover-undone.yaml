# Our manifest does not start, so the legacy one comes back under its own name.
cluster: {version: 3.4.23, layouts: [openshift], adopted: false, spec: {args: {auth-token: CRASHES}}}
expect: {reason: RevisionFailed, healthy: 3, minUp: 2, installs: {cp1: 0, cp2: 2, cp3: 0}}
