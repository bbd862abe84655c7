# The seed picks the cluster, the changes and the faults.
random: true
