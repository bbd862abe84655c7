cluster: {version: 3.7.1}
changes: [{do: {downgrade: 3.5.32}}]
expect: {reason: VersionRefused, procedure: one minor at a time, version: 3.7.1}
