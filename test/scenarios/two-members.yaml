# With two members any restart costs the quorum, so nothing happens.
cluster: {members: 2, adopted: false}
expect: {reason: DowntimeNotAllowed, installs: {cp1: 0, cp2: 0}}
