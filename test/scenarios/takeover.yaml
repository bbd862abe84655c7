# An OpenShift-shaped cluster on 3.4: each legacy manifest is retired, and ours starts on the same data.
cluster: {version: 3.4.23, layouts: [openshift], adopted: false}
expect: {reason: Complete, version: 3.4.23, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
