# Generated from src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdclusters.etcd-warden.io
spec:
  group: etcd-warden.io
  names:
    kind: EtcdCluster
    plural: etcdclusters
    singular: etcdcluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.healthy"
      name: Healthy
      priority: 0
      type: string
    - jsonPath: ".status.updated"
      name: Updated
      priority: 0
      type: string
    - jsonPath: ".status.currentRevision"
      name: Current
      priority: 0
      type: integer
    - jsonPath: ".status.targetRevision"
      name: Target
      priority: 0
      type: integer
    - jsonPath: ".status.conditions[?(@.type==\"Progressing\")].reason"
      name: State
      priority: 0
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Progressing\")].message"
      name: Message
      priority: 1
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "The etcd of this Kubernetes cluster. Whoever can edit it is root on the control plane."
        properties:
          spec:
            default: {}
            description: "The etcd cluster as it should be. Every field is optional: an empty spec adopts the cluster as it is."
            properties:
              args:
                description: "etcd flags by their own names, each a string, number or boolean."
                properties:
                  auth-token-ttl:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  auto-tls:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  backend-batch-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  backend-batch-limit:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  bcrypt-cost:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  bootstrap-defrag-threshold-megabytes:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  client-cert-auth:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  compact-hash-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  compaction-batch-limit:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  compaction-sleep-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  config-file:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as etcd would then ignore every other flag"
                      rule: "false"
                  corrupt-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  data-dir:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would part the member from its data"
                      rule: "false"
                  debug:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  discovery:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-cacert:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-cert:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-dial-timeout:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-endpoints:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-fallback:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-insecure-skip-tls-verify:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-insecure-transport:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-keepalive-time:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-keepalive-timeout:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-key:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-password:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-proxy:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-request-timeout:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-srv:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-srv-name:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-token:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  discovery-user:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  distributed-tracing-sampling-rate:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  downgrade-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  election-timeout:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  enable-distributed-tracing:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  enable-grpc-gateway:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  enable-log-rotation:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  enable-pprof:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  enable-v2:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-bootstrap-defrag-threshold-megabytes:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-compact-hash-check-enabled:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-compact-hash-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-compaction-batch-limit:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-compaction-sleep-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-corrupt-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-distributed-tracing-sampling-rate:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-downgrade-check-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-enable-distributed-tracing:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-enable-lease-checkpoint:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-enable-lease-checkpoint-persist:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-initial-corrupt-check:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-memory-mlock:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-peer-skip-client-san-verification:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-snapshot-catchup-entries:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-stop-grpc-service-on-defrag:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-txn-mode-write-with-shared-buffer:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-warning-apply-duration:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-warning-unary-request-duration:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  experimental-watch-progress-notify-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  force-new-cluster:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  grpc-keepalive-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  grpc-keepalive-min-time:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  grpc-keepalive-timeout:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  heartbeat-interval:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  initial-advertise-peer-urls:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would change the member's identity"
                      rule: "false"
                  initial-cluster:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  initial-cluster-state:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  initial-cluster-token:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could create a second cluster"
                      rule: "false"
                  initial-election-tick-advance:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-concurrent-streams:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-learners:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-request-bytes:
                    pattern: "^([-+0-9._][-+0-9a-fA-FoOxX._]*|[-+0-9.eE]+([kMGT]|[KMGT]iB?))$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-snapshots:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-txn-ops:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  max-wals:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  memory-mlock:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  name:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would change the member's identity"
                      rule: "false"
                  next-cluster-version-compatible:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  peer-auto-tls:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  peer-client-cert-auth:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  peer-skip-client-san-verification:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  pre-vote:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  proxy:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as etcd would not run as a member"
                      rule: "false"
                  proxy-dial-timeout:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  proxy-failure-wait:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  proxy-read-timeout:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  proxy-refresh-interval:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  proxy-write-timeout:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  quota-backend-bytes:
                    pattern: "^([-+0-9._][-+0-9a-fA-FoOxX._]*|[-+0-9.eE]+([kMGT]|[KMGT]iB?))$"
                    x-kubernetes-preserve-unknown-fields: true
                  raft-read-timeout:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  raft-write-timeout:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  self-signed-cert-validity:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  snapshot-catchup-entries:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  snapshot-count:
                    pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                    x-kubernetes-preserve-unknown-fields: true
                  socket-reuse-address:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  socket-reuse-port:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  strict-reconfig-check:
                    pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                    x-kubernetes-preserve-unknown-fields: true
                  unsafe-no-fsync:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as acknowledged writes could be lost"
                      rule: "false"
                  version:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as etcd would not run as a member"
                      rule: "false"
                  wal-dir:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would part the member from its data"
                      rule: "false"
                  warning-apply-duration:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  warning-unary-request-duration:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                  watch-progress-notify-interval:
                    pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              backup:
                description: "Snapshots: when, where to, and how many are kept."
                properties:
                  ageRecipients:
                    description: "Encrypt to these age public keys. Any one of their secret keys opens a backup."
                    items:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: "write a public key that starts with age1"
                        rule: "self.matches(r'^(?i)age1')"
                    maxItems: 256
                    type: array
                  beforeUpgrade:
                    default: Node
                    description: "Where the snapshot before adoption or a version change goes: to the folder, to `s3`, or nowhere."
                    enum:
                    - Node
                    - S3
                    - Skip
                    type: string
                  changeLog:
                    description: "Keep every change beside the backups, so that any second can be restored."
                    properties:
                      enabled:
                        default: false
                        description: "Write the log. Without a schedule, backups are then taken daily."
                        type: boolean
                    type: object
                  directory:
                    default: /var/lib/etcd-warden/backups
                    description: "The folder for backups that stay on a node."
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: "write an absolute path without `..`"
                      rule: "self.startsWith('/') && !self.matches('/[.][.](/|$)')"
                  drill:
                    description: "With a schedule, restore a backup into a scratch copy once a day, and read it there. The default is true."
                    nullable: true
                    type: boolean
                  keep:
                    default: 7
                    description: "How many scheduled backups to keep, counted across all nodes."
                    format: uint32
                    maximum: 300.0
                    minimum: 1.0
                    type: integer
                  kit:
                    description: "Seal with each backup the CAs, keys and settings that `revive` needs on a bare machine. It needs ageRecipients."
                    type: boolean
                  s3:
                    description: "Send backups to S3-compatible storage instead of the folder."
                    nullable: true
                    properties:
                      bucket:
                        description: "The name of a bucket that exists."
                        maxLength: 255
                        type: string
                        x-kubernetes-validations:
                        - message: "write the bucket's name alone, without s3:// or a folder"
                          rule: "self.matches(r'^[-._a-zA-Z0-9]+$')"
                      checksum:
                        description: "Send a SHA-256 checksum with each upload, as a bucket with Object Lock demands. Some servers refuse it, so the\ndefault is true only on AWS."
                        nullable: true
                        type: boolean
                      endpoint:
                        description: "The server's URL, unless it is AWS."
                        maxLength: 2048
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "write a URL like https://s3.example.com:9000"
                          rule: "self.matches(r'^(?i)\\s*https?:')"
                      instanceRole:
                        description: "Get the keys of the node's own role from EC2's metadata service. Nothing asks that service otherwise."
                        type: boolean
                      metadataEndpoint:
                        description: "Where instanceRole asks. The default is http://169.254.169.254."
                        maxLength: 2048
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "write a URL like http://[fd00:ec2::254]"
                          rule: "self.matches(r'^(?i)\\s*https?:')"
                      pathStyle:
                        description: "Put the bucket in the URL's path, not its host name. The default is true with an endpoint."
                        nullable: true
                        type: boolean
                      prefix:
                        description: "The folder in the bucket."
                        type: string
                      proxy:
                        description: "The URL of an HTTP proxy. Its login goes in the Secret, as S3_PROXY_USERNAME and S3_PROXY_PASSWORD."
                        maxLength: 2048
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "write a URL like http://proxy.example.com:3128; a login goes in the Secret"
                          rule: "self.matches(r'^(?i)\\s*https?:[^@]*$')"
                      region:
                        description: "The default is us-east-1."
                        maxLength: 255
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "write a region like eu-west-1"
                          rule: "self.matches(r'^[-._a-zA-Z0-9]+$')"
                      secretName:
                        description: "A Secret in the namespace etcd-warden with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for a private CA\nalso ca.crt. With instanceRole it needs no keys, and may be left out."
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "name a Secret in the namespace etcd-warden"
                          rule: "self.matches(r'^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')"
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: "set secretName, or instanceRole"
                      rule: "has(self.secretName) && self.secretName != '' || has(self.instanceRole) && self.instanceRole"
                  schedule:
                    description: "When to take a snapshot: cron's five fields in UTC, or `@hourly` or `@daily`."
                    maxLength: 512
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "write one like \"0 */6 * * *\" or \"@daily\""
                      rule: "self.matches(r'^\\s*(@[a-zA-Z]+|\\S+(\\s+\\S+){4,6})\\s*$')"
                type: object
                x-kubernetes-validations:
                - message: "beforeUpgrade: S3 needs s3"
                  rule: "self.beforeUpgrade != 'S3' || has(self.s3)"
                - message: "a kit holds the cluster's keys, and needs ageRecipients"
                  rule: "!has(self.kit) || !self.kit || has(self.ageRecipients) && size(self.ageRecipients) > 0"
              certificates:
                description: "The renewal of etcd's certificates."
                properties:
                  renew:
                    default: true
                    description: "Renew certificates and their CA where the CA's key is on the node. Otherwise the status only warns."
                    type: boolean
                  renewBeforeDays:
                    default: 60
                    description: "How many days before its end a certificate is renewed, or warned of."
                    format: uint32
                    maximum: 3650.0
                    minimum: 1.0
                    type: integer
                  validityDays:
                    default: 365
                    description: "For how many days a renewed certificate is good."
                    format: uint32
                    maximum: 36500.0
                    minimum: 2.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: "validityDays must be greater than renewBeforeDays"
                  rule: "self.validityDays > self.renewBeforeDays"
              defrag:
                description: "When a member's database is defragmented without being asked."
                properties:
                  enabled:
                    default: true
                    description: "Defragment a member that is past both thresholds. Never with fewer than three members."
                    type: boolean
                  minFreeMiB:
                    default: 256
                    description: "How many MiB of it must be unused."
                    format: uint32
                    minimum: 1.0
                    type: integer
                  minFreePercent:
                    default: 50
                    description: "The share of the database's file that must be unused."
                    format: uint32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                type: object
              driftPolicy:
                description: "What to do about a manifest that is missing or was edited by hand."
                enum:
                - Revert
                - Report
                type: string
              env:
                description: "Environment variables. Settings of etcd belong in `args`."
                properties:
                  ETCD_ADVERTISE_CLIENT_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `advertise-client-urls` in args instead"
                      rule: "false"
                  ETCD_AUTH_TOKEN:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `auth-token` in args instead"
                      rule: "false"
                  ETCD_AUTH_TOKEN_TTL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `auth-token-ttl` in args instead"
                      rule: "false"
                  ETCD_AUTO_COMPACTION_MODE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `auto-compaction-mode` in args instead"
                      rule: "false"
                  ETCD_AUTO_COMPACTION_RETENTION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `auto-compaction-retention` in args instead"
                      rule: "false"
                  ETCD_AUTO_TLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `auto-tls` in args instead"
                      rule: "false"
                  ETCD_BACKEND_BATCH_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `backend-batch-interval` in args instead"
                      rule: "false"
                  ETCD_BACKEND_BATCH_LIMIT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `backend-batch-limit` in args instead"
                      rule: "false"
                  ETCD_BACKEND_BBOLT_FREELIST_TYPE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `backend-bbolt-freelist-type` in args instead"
                      rule: "false"
                  ETCD_BCRYPT_COST:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `bcrypt-cost` in args instead"
                      rule: "false"
                  ETCD_BOOTSTRAP_DEFRAG_THRESHOLD_MEGABYTES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `bootstrap-defrag-threshold-megabytes` in args instead"
                      rule: "false"
                  ETCD_CERT_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `cert-file` in args instead"
                      rule: "false"
                  ETCD_CIPHER_SUITES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `cipher-suites` in args instead"
                      rule: "false"
                  ETCD_CLIENT_CERT_ALLOWED_HOSTNAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `client-cert-allowed-hostname` in args instead"
                      rule: "false"
                  ETCD_CLIENT_CERT_AUTH:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `client-cert-auth` in args instead"
                      rule: "false"
                  ETCD_CLIENT_CERT_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `client-cert-file` in args instead"
                      rule: "false"
                  ETCD_CLIENT_CRL_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `client-crl-file` in args instead"
                      rule: "false"
                  ETCD_CLIENT_KEY_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `client-key-file` in args instead"
                      rule: "false"
                  ETCD_COMPACTION_BATCH_LIMIT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `compaction-batch-limit` in args instead"
                      rule: "false"
                  ETCD_COMPACTION_SLEEP_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `compaction-sleep-interval` in args instead"
                      rule: "false"
                  ETCD_COMPACT_HASH_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `compact-hash-check-time` in args instead"
                      rule: "false"
                  ETCD_CONFIG_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `config-file` in args instead"
                      rule: "false"
                  ETCD_CORRUPT_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `corrupt-check-time` in args instead"
                      rule: "false"
                  ETCD_CORS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `cors` in args instead"
                      rule: "false"
                  ETCD_DATA_DIR:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `data-dir` in args instead"
                      rule: "false"
                  ETCD_DEBUG:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `debug` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_CACERT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-cacert` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_CERT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-cert` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_DIAL_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-dial-timeout` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_ENDPOINTS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-endpoints` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_FALLBACK:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-fallback` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_INSECURE_SKIP_TLS_VERIFY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-insecure-skip-tls-verify` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_INSECURE_TRANSPORT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-insecure-transport` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_KEEPALIVE_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-keepalive-time` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_KEEPALIVE_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-keepalive-timeout` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_KEY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-key` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_PASSWORD:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-password` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_PROXY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-proxy` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_REQUEST_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-request-timeout` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_SRV:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-srv` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_SRV_NAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-srv-name` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_TOKEN:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-token` in args instead"
                      rule: "false"
                  ETCD_DISCOVERY_USER:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `discovery-user` in args instead"
                      rule: "false"
                  ETCD_DISTRIBUTED_TRACING_ADDRESS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `distributed-tracing-address` in args instead"
                      rule: "false"
                  ETCD_DISTRIBUTED_TRACING_INSTANCE_ID:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `distributed-tracing-instance-id` in args instead"
                      rule: "false"
                  ETCD_DISTRIBUTED_TRACING_SAMPLING_RATE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `distributed-tracing-sampling-rate` in args instead"
                      rule: "false"
                  ETCD_DISTRIBUTED_TRACING_SERVICE_NAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `distributed-tracing-service-name` in args instead"
                      rule: "false"
                  ETCD_DOWNGRADE_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `downgrade-check-time` in args instead"
                      rule: "false"
                  ETCD_ELECTION_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `election-timeout` in args instead"
                      rule: "false"
                  ETCD_ENABLE_DISTRIBUTED_TRACING:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `enable-distributed-tracing` in args instead"
                      rule: "false"
                  ETCD_ENABLE_GRPC_GATEWAY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `enable-grpc-gateway` in args instead"
                      rule: "false"
                  ETCD_ENABLE_LOG_ROTATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `enable-log-rotation` in args instead"
                      rule: "false"
                  ETCD_ENABLE_PPROF:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `enable-pprof` in args instead"
                      rule: "false"
                  ETCD_ENABLE_V2:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `enable-v2` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_BACKEND_BBOLT_FREELIST_TYPE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-backend-bbolt-freelist-type` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_BOOTSTRAP_DEFRAG_THRESHOLD_MEGABYTES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-bootstrap-defrag-threshold-megabytes` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_COMPACTION_BATCH_LIMIT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-compaction-batch-limit` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_COMPACTION_SLEEP_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-compaction-sleep-interval` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_COMPACT_HASH_CHECK_ENABLED:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-compact-hash-check-enabled` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_COMPACT_HASH_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-compact-hash-check-time` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-corrupt-check-time` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_DISTRIBUTED_TRACING_ADDRESS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-distributed-tracing-address` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_DISTRIBUTED_TRACING_INSTANCE_ID:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-distributed-tracing-instance-id` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_DISTRIBUTED_TRACING_SAMPLING_RATE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-distributed-tracing-sampling-rate` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_DISTRIBUTED_TRACING_SERVICE_NAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-distributed-tracing-service-name` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_DOWNGRADE_CHECK_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-downgrade-check-time` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_ENABLE_DISTRIBUTED_TRACING:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-enable-distributed-tracing` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_ENABLE_LEASE_CHECKPOINT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-enable-lease-checkpoint` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_ENABLE_LEASE_CHECKPOINT_PERSIST:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-enable-lease-checkpoint-persist` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_ENABLE_V2V3:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-enable-v2v3` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-initial-corrupt-check` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_MEMORY_MLOCK:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-memory-mlock` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-peer-skip-client-san-verification` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_SNAPSHOT_CATCHUP_ENTRIES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-snapshot-catchup-entries` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_STOP_GRPC_SERVICE_ON_DEFRAG:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-stop-grpc-service-on-defrag` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_TXN_MODE_WRITE_WITH_SHARED_BUFFER:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-txn-mode-write-with-shared-buffer` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_WARNING_APPLY_DURATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-warning-apply-duration` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_WARNING_UNARY_REQUEST_DURATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-warning-unary-request-duration` in args instead"
                      rule: "false"
                  ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `experimental-watch-progress-notify-interval` in args instead"
                      rule: "false"
                  ETCD_FEATURE_GATES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `feature-gates` in args instead"
                      rule: "false"
                  ETCD_FORCE_NEW_CLUSTER:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `force-new-cluster` in args instead"
                      rule: "false"
                  ETCD_GRPC_KEEPALIVE_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `grpc-keepalive-interval` in args instead"
                      rule: "false"
                  ETCD_GRPC_KEEPALIVE_MIN_TIME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `grpc-keepalive-min-time` in args instead"
                      rule: "false"
                  ETCD_GRPC_KEEPALIVE_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `grpc-keepalive-timeout` in args instead"
                      rule: "false"
                  ETCD_HEARTBEAT_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `heartbeat-interval` in args instead"
                      rule: "false"
                  ETCD_HOST_WHITELIST:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `host-whitelist` in args instead"
                      rule: "false"
                  ETCD_INITIAL_ADVERTISE_PEER_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `initial-advertise-peer-urls` in args instead"
                      rule: "false"
                  ETCD_INITIAL_CLUSTER:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `initial-cluster` in args instead"
                      rule: "false"
                  ETCD_INITIAL_CLUSTER_STATE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `initial-cluster-state` in args instead"
                      rule: "false"
                  ETCD_INITIAL_CLUSTER_TOKEN:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `initial-cluster-token` in args instead"
                      rule: "false"
                  ETCD_INITIAL_ELECTION_TICK_ADVANCE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `initial-election-tick-advance` in args instead"
                      rule: "false"
                  ETCD_KEY_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `key-file` in args instead"
                      rule: "false"
                  ETCD_LISTEN_CLIENT_HTTP_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `listen-client-http-urls` in args instead"
                      rule: "false"
                  ETCD_LISTEN_CLIENT_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `listen-client-urls` in args instead"
                      rule: "false"
                  ETCD_LISTEN_METRICS_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `listen-metrics-urls` in args instead"
                      rule: "false"
                  ETCD_LISTEN_PEER_URLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `listen-peer-urls` in args instead"
                      rule: "false"
                  ETCD_LOGGER:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `logger` in args instead"
                      rule: "false"
                  ETCD_LOG_FORMAT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-format` in args instead"
                      rule: "false"
                  ETCD_LOG_LEVEL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-level` in args instead"
                      rule: "false"
                  ETCD_LOG_OUTPUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-output` in args instead"
                      rule: "false"
                  ETCD_LOG_OUTPUTS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-outputs` in args instead"
                      rule: "false"
                  ETCD_LOG_PACKAGE_LEVELS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-package-levels` in args instead"
                      rule: "false"
                  ETCD_LOG_ROTATION_CONFIG_JSON:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `log-rotation-config-json` in args instead"
                      rule: "false"
                  ETCD_MAX_CONCURRENT_STREAMS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-concurrent-streams` in args instead"
                      rule: "false"
                  ETCD_MAX_LEARNERS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-learners` in args instead"
                      rule: "false"
                  ETCD_MAX_REQUEST_BYTES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-request-bytes` in args instead"
                      rule: "false"
                  ETCD_MAX_SNAPSHOTS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-snapshots` in args instead"
                      rule: "false"
                  ETCD_MAX_TXN_OPS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-txn-ops` in args instead"
                      rule: "false"
                  ETCD_MAX_WALS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `max-wals` in args instead"
                      rule: "false"
                  ETCD_MEMORY_MLOCK:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `memory-mlock` in args instead"
                      rule: "false"
                  ETCD_METRICS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `metrics` in args instead"
                      rule: "false"
                  ETCD_NAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `name` in args instead"
                      rule: "false"
                  ETCD_NEXT_CLUSTER_VERSION_COMPATIBLE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `next-cluster-version-compatible` in args instead"
                      rule: "false"
                  ETCD_PEER_AUTO_TLS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-auto-tls` in args instead"
                      rule: "false"
                  ETCD_PEER_CERT_ALLOWED_CN:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-cert-allowed-cn` in args instead"
                      rule: "false"
                  ETCD_PEER_CERT_ALLOWED_HOSTNAME:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-cert-allowed-hostname` in args instead"
                      rule: "false"
                  ETCD_PEER_CERT_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-cert-file` in args instead"
                      rule: "false"
                  ETCD_PEER_CLIENT_CERT_AUTH:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-client-cert-auth` in args instead"
                      rule: "false"
                  ETCD_PEER_CLIENT_CERT_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-client-cert-file` in args instead"
                      rule: "false"
                  ETCD_PEER_CLIENT_KEY_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-client-key-file` in args instead"
                      rule: "false"
                  ETCD_PEER_CRL_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-crl-file` in args instead"
                      rule: "false"
                  ETCD_PEER_KEY_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-key-file` in args instead"
                      rule: "false"
                  ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-skip-client-san-verification` in args instead"
                      rule: "false"
                  ETCD_PEER_TRUSTED_CA_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `peer-trusted-ca-file` in args instead"
                      rule: "false"
                  ETCD_PRE_VOTE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `pre-vote` in args instead"
                      rule: "false"
                  ETCD_PROXY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy` in args instead"
                      rule: "false"
                  ETCD_PROXY_DIAL_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy-dial-timeout` in args instead"
                      rule: "false"
                  ETCD_PROXY_FAILURE_WAIT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy-failure-wait` in args instead"
                      rule: "false"
                  ETCD_PROXY_READ_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy-read-timeout` in args instead"
                      rule: "false"
                  ETCD_PROXY_REFRESH_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy-refresh-interval` in args instead"
                      rule: "false"
                  ETCD_PROXY_WRITE_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `proxy-write-timeout` in args instead"
                      rule: "false"
                  ETCD_QUOTA_BACKEND_BYTES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `quota-backend-bytes` in args instead"
                      rule: "false"
                  ETCD_RAFT_READ_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `raft-read-timeout` in args instead"
                      rule: "false"
                  ETCD_RAFT_WRITE_TIMEOUT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `raft-write-timeout` in args instead"
                      rule: "false"
                  ETCD_SELF_SIGNED_CERT_VALIDITY:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `self-signed-cert-validity` in args instead"
                      rule: "false"
                  ETCD_SNAPSHOT_CATCHUP_ENTRIES:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `snapshot-catchup-entries` in args instead"
                      rule: "false"
                  ETCD_SNAPSHOT_COUNT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `snapshot-count` in args instead"
                      rule: "false"
                  ETCD_SOCKET_REUSE_ADDRESS:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `socket-reuse-address` in args instead"
                      rule: "false"
                  ETCD_SOCKET_REUSE_PORT:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `socket-reuse-port` in args instead"
                      rule: "false"
                  ETCD_STRICT_RECONFIG_CHECK:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `strict-reconfig-check` in args instead"
                      rule: "false"
                  ETCD_TLS_MAX_VERSION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `tls-max-version` in args instead"
                      rule: "false"
                  ETCD_TLS_MIN_VERSION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `tls-min-version` in args instead"
                      rule: "false"
                  ETCD_TRUSTED_CA_FILE:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `trusted-ca-file` in args instead"
                      rule: "false"
                  ETCD_UNSAFE_NO_FSYNC:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `unsafe-no-fsync` in args instead"
                      rule: "false"
                  ETCD_V2_DEPRECATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `v2-deprecation` in args instead"
                      rule: "false"
                  ETCD_WAL_DIR:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `wal-dir` in args instead"
                      rule: "false"
                  ETCD_WARNING_APPLY_DURATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `warning-apply-duration` in args instead"
                      rule: "false"
                  ETCD_WARNING_UNARY_REQUEST_DURATION:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `warning-unary-request-duration` in args instead"
                      rule: "false"
                  ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL:
                    type: string
                    x-kubernetes-validations:
                    - message: "set `watch-progress-notify-interval` in args instead"
                      rule: "false"
                  WARDEN_STAMP:
                    type: string
                    x-kubernetes-validations:
                    - message: "etcd-warden sets this variable"
                      rule: "false"
                type: object
                x-kubernetes-preserve-unknown-fields: true
              extraVolumes:
                description: "More of the node's files or folders to mount."
                items:
                  description: "A file or folder of the node, mounted into etcd's container."
                  properties:
                    hostPath:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: "write an absolute path without `..`"
                        rule: "self.startsWith('/') && !self.matches('/[.][.](/|$)')"
                    mountPath:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: "write an absolute path without `..`"
                        rule: "self.startsWith('/') && !self.matches('/[.][.](/|$)')"
                    name:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: "use lower-case letters, digits and `-`, and not `warden-` first"
                        rule: "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$') && !self.startsWith('warden-')"
                    pathType:
                      description: "What the kubelet checks or creates, as in a pod's `hostPath`."
                      enum:
                      - DirectoryOrCreate
                      - Directory
                      - FileOrCreate
                      - File
                      - Socket
                      - CharDevice
                      - BlockDevice
                      - null
                      nullable: true
                      type: string
                    readOnly:
                      type: boolean
                  required:
                  - hostPath
                  - mountPath
                  - name
                  type: object
                maxItems: 256
                type: array
              guard:
                description: "The pods through which drains and rollouts share one disruption budget."
                properties:
                  enabled:
                    default: true
                    description: "There are never guards with fewer than three members."
                    type: boolean
                type: object
              handoff:
                description: "How members leave the layout that they were found with."
                properties:
                  mode:
                    default: Takeover
                    description: "`Takeover` replaces the legacy manifest. `WaitForLegacy` stands by until its owner removes it."
                    enum:
                    - Takeover
                    - WaitForLegacy
                    type: string
                type: object
              image:
                description: "The etcd image. Its tag must hold the version, and a digest may follow."
                maxLength: 512
                nullable: true
                pattern: "^[^\\s@]+:v?[0-9]+\\.[0-9]+\\.[0-9]+[^\\s@/]*(@sha(256|512):[0-9a-f]+)?$"
                type: string
                x-kubernetes-validations:
                - message: "use a release from 3.4 to 3.7"
                  rule: "self.matches(r':v?3\\.[4-7]\\.[0-9]')"
              imagePullPolicy:
                enum:
                - IfNotPresent
                - Always
                - Never
                - null
                nullable: true
                type: string
              kubeadm:
                description: "Life beside kubeadm."
                properties:
                  syncConfig:
                    default: true
                    description: "At the end of a rollout, write the image and flags to the ConfigMap `kubeadm-config`, for nodes that join later."
                    type: boolean
                type: object
              managed:
                description: "False releases the cluster: etcd runs on untouched, and the keepers leave. The default is true."
                nullable: true
                type: boolean
              membership:
                description: "Whether lost members are replaced without being asked."
                properties:
                  autoRepair:
                    default: false
                    description: "Replace a member that has lost its data, and remove one whose Node is deleted. Never under Cluster API."
                    type: boolean
                  graceSeconds:
                    default: 600
                    description: "For how long a majority must have seen the member down first."
                    format: uint32
                    maximum: 604800.0
                    minimum: 1.0
                    type: integer
                type: object
              metrics:
                description: "Where etcd serves metrics and health over plain HTTP. The probes follow it."
                nullable: true
                properties:
                  listen:
                    default: Loopback
                    enum:
                    - Loopback
                    - Node
                    type: string
                  port:
                    default: 2381
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
              nodes:
                description: "Settings for single nodes. Offline, this is also the list of members."
                items:
                  properties:
                    address:
                      description: "An IP address or DNS name, for the URLs that `base` leaves out. In a cluster it must be the member's own."
                      maxLength: 255
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: "write an IP address or DNS name, without scheme or port"
                        rule: "self.matches(r'^([-.a-zA-Z0-9]+|[\\[\\]0-9a-fA-F.]*:[\\[\\]0-9a-fA-F.]*:[\\[\\]0-9a-fA-F.:]*)$')"
                    args:
                      properties:
                        auth-token-ttl:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        auto-tls:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        backend-batch-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        backend-batch-limit:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        bcrypt-cost:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        bootstrap-defrag-threshold-megabytes:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        client-cert-auth:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        compact-hash-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        compaction-batch-limit:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        compaction-sleep-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        config-file:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as etcd would then ignore every other flag"
                            rule: "false"
                        corrupt-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        data-dir:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would part the member from its data"
                            rule: "false"
                        debug:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        discovery:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-cacert:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-cert:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-dial-timeout:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-endpoints:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-fallback:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-insecure-skip-tls-verify:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-insecure-transport:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-keepalive-time:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-keepalive-timeout:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-key:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-password:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-proxy:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-request-timeout:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-srv:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-srv-name:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-token:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        discovery-user:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        distributed-tracing-sampling-rate:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        downgrade-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        election-timeout:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        enable-distributed-tracing:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        enable-grpc-gateway:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        enable-log-rotation:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        enable-pprof:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        enable-v2:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-bootstrap-defrag-threshold-megabytes:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-compact-hash-check-enabled:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-compact-hash-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-compaction-batch-limit:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-compaction-sleep-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-corrupt-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-distributed-tracing-sampling-rate:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-downgrade-check-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-enable-distributed-tracing:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-enable-lease-checkpoint:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-enable-lease-checkpoint-persist:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-initial-corrupt-check:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-memory-mlock:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-peer-skip-client-san-verification:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-snapshot-catchup-entries:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-stop-grpc-service-on-defrag:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-txn-mode-write-with-shared-buffer:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-warning-apply-duration:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-warning-unary-request-duration:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        experimental-watch-progress-notify-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        force-new-cluster:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        grpc-keepalive-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        grpc-keepalive-min-time:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        grpc-keepalive-timeout:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        heartbeat-interval:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        initial-advertise-peer-urls:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would change the member's identity"
                            rule: "false"
                        initial-cluster:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        initial-cluster-state:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        initial-cluster-token:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could create a second cluster"
                            rule: "false"
                        initial-election-tick-advance:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-concurrent-streams:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-learners:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-request-bytes:
                          pattern: "^([-+0-9._][-+0-9a-fA-FoOxX._]*|[-+0-9.eE]+([kMGT]|[KMGT]iB?))$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-snapshots:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-txn-ops:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        max-wals:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        memory-mlock:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would change the member's identity"
                            rule: "false"
                        next-cluster-version-compatible:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        peer-auto-tls:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        peer-client-cert-auth:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        peer-skip-client-san-verification:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        pre-vote:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        proxy:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as etcd would not run as a member"
                            rule: "false"
                        proxy-dial-timeout:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        proxy-failure-wait:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        proxy-read-timeout:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        proxy-refresh-interval:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        proxy-write-timeout:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        quota-backend-bytes:
                          pattern: "^([-+0-9._][-+0-9a-fA-FoOxX._]*|[-+0-9.eE]+([kMGT]|[KMGT]iB?))$"
                          x-kubernetes-preserve-unknown-fields: true
                        raft-read-timeout:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        raft-write-timeout:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        self-signed-cert-validity:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        snapshot-catchup-entries:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        snapshot-count:
                          pattern: "^[-+0-9._][-+0-9a-fA-FoOxX._]*$"
                          x-kubernetes-preserve-unknown-fields: true
                        socket-reuse-address:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        socket-reuse-port:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        strict-reconfig-check:
                          pattern: "^(?i)(true|t|1|y|yes|on|false|f|0|n|no|off)$"
                          x-kubernetes-preserve-unknown-fields: true
                        unsafe-no-fsync:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as acknowledged writes could be lost"
                            rule: "false"
                        version:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as etcd would not run as a member"
                            rule: "false"
                        wal-dir:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would part the member from its data"
                            rule: "false"
                        warning-apply-duration:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        warning-unary-request-duration:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                        watch-progress-notify-interval:
                          pattern: "^[-+]?(0|([0-9.]+(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$"
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    base:
                      description: "Stands in for the recorded base. In a cluster it must keep the member's name, peer URLs and data."
                      properties:
                        args:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: "Every other flag."
                          type: object
                        clientUrls:
                          description: "The URLs at which clients reach this member."
                          items:
                            type: string
                          type: array
                        dataDir:
                          nullable: true
                          type: string
                        env:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        image:
                          nullable: true
                          type: string
                        imagePullPolicy:
                          enum:
                          - IfNotPresent
                          - Always
                          - Never
                          - null
                          nullable: true
                          type: string
                        listenClientUrls:
                          items:
                            type: string
                          type: array
                        listenPeerUrls:
                          items:
                            type: string
                          type: array
                        name:
                          description: "The member's name in etcd."
                          nullable: true
                          type: string
                        peerTls:
                          description: "The certificate used between members."
                          nullable: true
                          properties:
                            ca:
                              nullable: true
                              type: string
                            cert:
                              type: string
                            key:
                              type: string
                          required:
                          - cert
                          - key
                          type: object
                        peerUrls:
                          description: "The URLs at which other members reach this one."
                          items:
                            type: string
                          type: array
                        podAnnotations:
                          additionalProperties:
                            type: string
                          type: object
                        podLabels:
                          additionalProperties:
                            type: string
                          type: object
                        ports:
                          additionalProperties:
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          description: "The pod's named TCP ports. From template 2 on, those on which etcd listens are declared."
                          type: object
                        resources:
                          properties:
                            limits:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        templateVersion:
                          description: "The version of the pod template, unless the spec has one. Left out it is 1."
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        tls:
                          description: "The certificate served to clients."
                          nullable: true
                          properties:
                            ca:
                              nullable: true
                              type: string
                            cert:
                              type: string
                            key:
                              type: string
                          required:
                          - cert
                          - key
                          type: object
                        user:
                          description: "Whom etcd runs as. Left out, the image decides."
                          properties:
                            allowPrivilegeEscalation:
                              description: "As in a container's `securityContext`. From template 2 on."
                              nullable: true
                              type: boolean
                            capabilities:
                              description: "As in a container's `securityContext`. From template 2 on."
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            gid:
                              format: uint32
                              minimum: 0.0
                              nullable: true
                              type: integer
                            privileged:
                              type: boolean
                            seLinuxType:
                              description: "The SELinux type of the pod."
                              nullable: true
                              type: string
                            uid:
                              format: uint32
                              minimum: 0.0
                              nullable: true
                              type: integer
                          type: object
                        volumes:
                          items:
                            description: "A file or folder of the node, mounted into etcd's container."
                            properties:
                              hostPath:
                                type: string
                              mountPath:
                                type: string
                              name:
                                type: string
                              pathType:
                                description: "What the kubelet checks or creates, as in a pod's `hostPath`."
                                enum:
                                - DirectoryOrCreate
                                - Directory
                                - FileOrCreate
                                - File
                                - Socket
                                - CharDevice
                                - BlockDevice
                                - null
                                nullable: true
                                type: string
                              readOnly:
                                type: boolean
                            required:
                            - hostPath
                            - mountPath
                            - name
                            type: object
                          type: array
                        walDir:
                          nullable: true
                          type: string
                      type: object
                    env:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      type: object
                    name:
                      description: "The name of the Node."
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: "write the Node's name"
                        rule: "self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')"
                    removeArgs:
                      items:
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: "this flag cannot be removed"
                          rule: "!(self in [\"config-file\", \"data-dir\", \"discovery\", \"discovery-cacert\", \"discovery-cert\", \"discovery-dial-timeout\", \"discovery-endpoints\", \"discovery-fallback\", \"discovery-insecure-skip-tls-verify\", \"discovery-insecure-transport\", \"discovery-keepalive-time\", \"discovery-keepalive-timeout\", \"discovery-key\", \"discovery-password\", \"discovery-proxy\", \"discovery-request-timeout\", \"discovery-srv\", \"discovery-srv-name\", \"discovery-token\", \"discovery-user\", \"force-new-cluster\", \"initial-advertise-peer-urls\", \"initial-cluster\", \"initial-cluster-state\", \"initial-cluster-token\", \"name\", \"proxy\", \"unsafe-no-fsync\", \"version\", \"wal-dir\"])"
                      maxItems: 512
                      type: array
                    removeEnv:
                      items:
                        type: string
                      type: array
                    resources:
                      properties:
                        limits:
                          additionalProperties:
                            pattern: "^\\+?[0-9.]+([eE][-+]?[0-9]+)?([KMGT]i|[mkMGTu])?$"
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        requests:
                          additionalProperties:
                            pattern: "^\\+?[0-9.]+([eE][-+]?[0-9]+)?([KMGT]i|[mkMGTu])?$"
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 7
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: "give each node its own address"
                  rule: "self.all(a, !has(a.address) || self.exists_one(b, has(b.address) && b.address == a.address))"
              podAnnotations:
                additionalProperties:
                  type: string
                type: object
              podLabels:
                additionalProperties:
                  maxLength: 63
                  pattern: "^([a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?)?$"
                  type: string
                type: object
                x-kubernetes-validations:
                - message: "kubeadm relies on the labels component and tier"
                  rule: "!('component' in self) && !('tier' in self)"
              probe:
                description: "The readiness probe."
                properties:
                  type:
                    default: Etcdctl
                    enum:
                    - Etcdctl
                    - Http
                    type: string
                type: object
              removeArgs:
                description: "Adopted flags to drop."
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: "this flag cannot be removed"
                    rule: "!(self in [\"config-file\", \"data-dir\", \"discovery\", \"discovery-cacert\", \"discovery-cert\", \"discovery-dial-timeout\", \"discovery-endpoints\", \"discovery-fallback\", \"discovery-insecure-skip-tls-verify\", \"discovery-insecure-transport\", \"discovery-keepalive-time\", \"discovery-keepalive-timeout\", \"discovery-key\", \"discovery-password\", \"discovery-proxy\", \"discovery-request-timeout\", \"discovery-srv\", \"discovery-srv-name\", \"discovery-token\", \"discovery-user\", \"force-new-cluster\", \"initial-advertise-peer-urls\", \"initial-cluster\", \"initial-cluster-state\", \"initial-cluster-token\", \"name\", \"proxy\", \"unsafe-no-fsync\", \"version\", \"wal-dir\"])"
                maxItems: 512
                type: array
              removeEnv:
                description: "Adopted variables to drop."
                items:
                  type: string
                type: array
              resources:
                description: "Requests and limits, merged over the adopted ones by name."
                properties:
                  limits:
                    additionalProperties:
                      pattern: "^\\+?[0-9.]+([eE][-+]?[0-9]+)?([KMGT]i|[mkMGTu])?$"
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                  requests:
                    additionalProperties:
                      pattern: "^\\+?[0-9.]+([eE][-+]?[0-9]+)?([KMGT]i|[mkMGTu])?$"
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              revisionHistoryLimit:
                description: "How many revisions to keep, besides any more that are in use. The default is 10."
                format: uint32
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: integer
              rollout:
                description: "How revisions roll."
                properties:
                  allowDowntime:
                    default: false
                    description: "Allow restarts that cost quorum, as any does with one or two members."
                    type: boolean
                  bakeSeconds:
                    default: 60
                    description: "How long the first member of a revision that has never run here serves before the next is touched."
                    format: uint32
                    maximum: 604800.0
                    minimum: 0.0
                    type: integer
                  canary:
                    description: "Pause once this many members run the target revision."
                    format: uint32
                    maximum: 7.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  deadlineSeconds:
                    default: 300
                    description: "How long a member has to pass the gate before it is rolled back."
                    format: uint32
                    maximum: 604800.0
                    minimum: 1.0
                    type: integer
                  drain:
                    default: false
                    description: "Cordon and drain a node before its member restarts."
                    type: boolean
                  drainTimeoutSeconds:
                    default: 600
                    description: "How long a drain may take before the rollout stops."
                    format: uint32
                    maximum: 604800.0
                    minimum: 1.0
                    type: integer
                  hitless:
                    default: true
                    description: "While a member restarts, send its node's API server to a healthy peer, or with none make its requests wait. Hold writes while the leadership moves."
                    type: boolean
                  minReadySeconds:
                    default: 2
                    description: "How long a member must pass the gate, in one process."
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  paused:
                    default: false
                    description: "Start no new step. A step under way is finished or undone."
                    type: boolean
                  probationSeconds:
                    default: 1800
                    description: "For how long after its gate a member that fails by itself goes back. 0 turns that off."
                    format: uint32
                    maximum: 604800.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: "deadlineSeconds must be greater than minReadySeconds"
                  rule: "self.deadlineSeconds > self.minReadySeconds"
              templateVersion:
                description: "The version of the pod template. Left out, each member keeps the one that it was adopted with."
                format: uint32
                maximum: 2.0
                minimum: 1.0
                nullable: true
                type: integer
              window:
                description: "Outside it, no healthy member is disturbed for a revision, for drift or for upkeep."
                nullable: true
                properties:
                  duration:
                    description: "How long it stays open, as in `4h` or `1h30m`."
                    type: string
                  schedule:
                    description: "When it opens, in cron's five fields."
                    type: string
                  timeZone:
                    description: "The schedule's time zone, as in `Europe/Berlin`. The default is UTC."
                    nullable: true
                    type: string
                required:
                - duration
                - schedule
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              backup:
                description: "How backups stand."
                properties:
                  changeLog:
                    description: "Set while `backup.changeLog` is on."
                    nullable: true
                    properties:
                      restorable:
                        default: false
                        description: "Whether it also goes on from a backup, so that the present can be restored."
                        type: boolean
                      writers:
                        description: "The nodes whose log reaches the present."
                        items:
                          type: string
                        type: array
                    type: object
                  drill:
                    description: "What drills have shown."
                    properties:
                      dueSince:
                        description: "Since when the daily drill has been owed."
                        nullable: true
                        type: string
                      last:
                        description: "The last drill that came to a verdict."
                        nullable: true
                        properties:
                          backup:
                            default: ""
                            description: "The backup's name."
                            type: string
                          record:
                            default:
                              apiServerImage: ""
                              at: ""
                              etcdImage: ""
                              formatVersion: 0
                              kinds: 0
                              node: ""
                              objects: 0
                              seconds: 0
                              secretRead: false
                              source: Stored
                              verdict: Failed
                            description: "What the drill found."
                            properties:
                              apiServerImage:
                                default: ""
                                description: "The image of the copy's API server."
                                type: string
                              at:
                                default: ""
                                description: "When it ended."
                                type: string
                              counts:
                                additionalProperties:
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                                type: object
                              etcdImage:
                                default: ""
                                description: "The image of the copy's etcd."
                                type: string
                              formatVersion:
                                default: 0
                                description: "The version of this record."
                                format: uint32
                                minimum: 0.0
                                type: integer
                              kinds:
                                default: 0
                                description: "How many kinds were listed."
                                format: uint64
                                minimum: 0.0
                                type: integer
                              kitFits:
                                description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                                type: boolean
                              message:
                                description: "Why it failed."
                                type: string
                              node:
                                default: ""
                                description: "Where it ran."
                                type: string
                              objects:
                                default: 0
                                description: "How many objects were listed."
                                format: uint64
                                minimum: 0.0
                                type: integer
                              seconds:
                                default: 0
                                description: "How long it took, from the first byte to the verdict."
                                format: uint64
                                minimum: 0.0
                                type: integer
                              secretRead:
                                default: false
                                description: "Whether a Secret was read in full. False if there is none."
                                type: boolean
                              skipped:
                                description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                                items:
                                  type: string
                                type: array
                              source:
                                default: Stored
                                description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                                enum:
                                - Stored
                                - BeforeSealing
                                - Identity
                                type: string
                              verdict:
                                default: Failed
                                description: "Whether the backup was restored and read in full."
                                enum:
                                - Passed
                                - Failed
                                type: string
                            type: object
                        type: object
                      lastPassed:
                        description: "When a drill last passed."
                        nullable: true
                        type: string
                      obstacle:
                        description: "Why it could not run."
                        nullable: true
                        type: string
                    type: object
                  dueSince:
                    description: "Since when the schedule has been owed a backup."
                    nullable: true
                    type: string
                  failure:
                    description: "Why the latest backup failed, if it did."
                    nullable: true
                    type: string
                  gaps:
                    description: "Why the backups could not bring back a control plane whose machines are all lost."
                    items:
                      description: "A typed reason as it is shown: a word for programs, and a sentence that names the node, the cause and the remedy."
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  inBucket:
                    description: "What a task last saw in the bucket."
                    nullable: true
                    properties:
                      kit:
                        description: "That backup's kit."
                        nullable: true
                        properties:
                          lacks:
                            description: "What the node did not have, and a bare machine would miss."
                            items:
                              type: string
                            type: array
                        type: object
                      place:
                        default: ""
                        type: string
                      seenAt:
                        nullable: true
                        type: string
                      takenAt:
                        description: "When the newest good backup there was taken, if there is one."
                        nullable: true
                        type: string
                    type: object
                  lastPlace:
                    description: "The node or the bucket that has it."
                    nullable: true
                    type: string
                  lastSuccess:
                    description: "When the newest backup that is known to exist was taken, not counting those before adoption or upgrades."
                    nullable: true
                    type: string
                  onNode:
                    description: "The newest backup on a node. If that node goes, another is taken."
                    nullable: true
                    properties:
                      kit:
                        description: "That backup's kit."
                        nullable: true
                        properties:
                          lacks:
                            description: "What the node did not have, and a bare machine would miss."
                            items:
                              type: string
                            type: array
                        type: object
                      place:
                        default: ""
                        type: string
                      seenAt:
                        nullable: true
                        type: string
                      takenAt:
                        description: "When the newest good backup there was taken, if there is one."
                        nullable: true
                        type: string
                    type: object
                  settings:
                    description: "The last `spec.backup` that could be read. The schedule goes on with it."
                    nullable: true
                    properties:
                      ageRecipients:
                        description: "Encrypt to these age public keys. Any one of their secret keys opens a backup."
                        items:
                          type: string
                        type: array
                      beforeUpgrade:
                        default: Node
                        description: "Where the snapshot before adoption or a version change goes: to the folder, to `s3`, or nowhere."
                        enum:
                        - Node
                        - S3
                        - Skip
                        type: string
                      changeLog:
                        description: "Keep every change beside the backups, so that any second can be restored."
                        properties:
                          enabled:
                            default: false
                            description: "Write the log. Without a schedule, backups are then taken daily."
                            type: boolean
                        type: object
                      directory:
                        default: /var/lib/etcd-warden/backups
                        description: "The folder for backups that stay on a node."
                        type: string
                      drill:
                        description: "With a schedule, restore a backup into a scratch copy once a day, and read it there. The default is true."
                        nullable: true
                        type: boolean
                      keep:
                        default: 7
                        description: "How many scheduled backups to keep, counted across all nodes."
                        format: uint32
                        maximum: 300.0
                        minimum: 1.0
                        type: integer
                      kit:
                        description: "Seal with each backup the CAs, keys and settings that `revive` needs on a bare machine. It needs ageRecipients."
                        type: boolean
                      s3:
                        description: "Send backups to S3-compatible storage instead of the folder."
                        nullable: true
                        properties:
                          bucket:
                            description: "The name of a bucket that exists."
                            type: string
                          checksum:
                            description: "Send a SHA-256 checksum with each upload, as a bucket with Object Lock demands. Some servers refuse it, so the\ndefault is true only on AWS."
                            nullable: true
                            type: boolean
                          endpoint:
                            description: "The server's URL, unless it is AWS."
                            nullable: true
                            type: string
                          instanceRole:
                            description: "Get the keys of the node's own role from EC2's metadata service. Nothing asks that service otherwise."
                            type: boolean
                          metadataEndpoint:
                            description: "Where instanceRole asks. The default is http://169.254.169.254."
                            nullable: true
                            type: string
                          pathStyle:
                            description: "Put the bucket in the URL's path, not its host name. The default is true with an endpoint."
                            nullable: true
                            type: boolean
                          prefix:
                            description: "The folder in the bucket."
                            type: string
                          proxy:
                            description: "The URL of an HTTP proxy. Its login goes in the Secret, as S3_PROXY_USERNAME and S3_PROXY_PASSWORD."
                            nullable: true
                            type: string
                          region:
                            description: "The default is us-east-1."
                            nullable: true
                            type: string
                          secretName:
                            description: "A Secret in the namespace etcd-warden with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for a private CA\nalso ca.crt. With instanceRole it needs no keys, and may be left out."
                            type: string
                        required:
                        - bucket
                        type: object
                      schedule:
                        description: "When to take a snapshot: cron's five fields in UTC, or `@hourly` or `@daily`."
                        nullable: true
                        type: string
                    type: object
                type: object
              changeCause:
                description: "The annotation `kubernetes.io/change-cause` as it was last seen."
                nullable: true
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentRevision:
                description: "The revision that every member last ran."
                format: int64
                nullable: true
                type: integer
              healthy:
                description: "How many voters are healthy, as in `3/3`."
                type: string
              history:
                description: "What became of the stored revisions."
                items:
                  properties:
                    cause:
                      description: "From the annotation `kubernetes.io/change-cause`."
                      nullable: true
                      type: string
                    number:
                      format: int64
                      type: integer
                    outcome:
                      description: "`Complete` has run on every member, and `Unfinished` has not."
                      enum:
                      - Unfinished
                      - Complete
                      - Failed
                      type: string
                  required:
                  - number
                  - outcome
                  type: object
                type: array
              ledger:
                description: "The operator's own record of orders. It is changed only by compare-and-swap."
                properties:
                  answered:
                    additionalProperties:
                      properties:
                        adoption:
                          description: "It tells a stale report from that of a keeper with a new journal."
                          nullable: true
                          type: string
                        order:
                          description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                          properties:
                            epoch:
                              format: uint32
                              minimum: 0.0
                              type: integer
                            sequence:
                              format: uint32
                              minimum: 0.0
                              type: integer
                          required:
                          - epoch
                          - sequence
                          type: object
                      required:
                      - order
                      type: object
                    description: "Each node's last answered order. A report from before it is stale."
                    type: object
                  bake:
                    description: "The first member of a target revision that is not among those."
                    nullable: true
                    properties:
                      node:
                        description: "The name of a Kubernetes Node."
                        type: string
                      since:
                        description: "Since when it has been healthy without a break."
                        nullable: true
                        type: string
                    required:
                    - node
                    type: object
                  cluster:
                    description: "The cluster that the members were first seen in. It tells of a restore that has left no record."
                    nullable: true
                    type: string
                  concluded:
                    description: "How the last one ended, or why it was refused."
                    nullable: true
                    properties:
                      backups:
                        items:
                          properties:
                            clusterId:
                              description: "An etcd cluster id, in hexadecimal."
                              type: string
                            damaged:
                              description: "It has failed `backup verify`, and so no longer counts as kept."
                              type: boolean
                            drill:
                              description: "Its last drill."
                              nullable: true
                              properties:
                                apiServerImage:
                                  default: ""
                                  description: "The image of the copy's API server."
                                  type: string
                                at:
                                  default: ""
                                  description: "When it ended."
                                  type: string
                                counts:
                                  additionalProperties:
                                    format: uint64
                                    minimum: 0.0
                                    type: integer
                                  description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                                  type: object
                                etcdImage:
                                  default: ""
                                  description: "The image of the copy's etcd."
                                  type: string
                                formatVersion:
                                  default: 0
                                  description: "The version of this record."
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                kinds:
                                  default: 0
                                  description: "How many kinds were listed."
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                kitFits:
                                  description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                                  type: boolean
                                message:
                                  description: "Why it failed."
                                  type: string
                                node:
                                  default: ""
                                  description: "Where it ran."
                                  type: string
                                objects:
                                  default: 0
                                  description: "How many objects were listed."
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                seconds:
                                  default: 0
                                  description: "How long it took, from the first byte to the verdict."
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                secretRead:
                                  default: false
                                  description: "Whether a Secret was read in full. False if there is none."
                                  type: boolean
                                skipped:
                                  description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                                  items:
                                    type: string
                                  type: array
                                source:
                                  default: Stored
                                  description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                                  enum:
                                  - Stored
                                  - BeforeSealing
                                  - Identity
                                  type: string
                                verdict:
                                  default: Failed
                                  description: "Whether the backup was restored and read in full."
                                  enum:
                                  - Passed
                                  - Failed
                                  type: string
                              type: object
                            encrypted:
                              type: boolean
                            etcdVersion:
                              type: string
                            formatVersion:
                              format: uint32
                              minimum: 0.0
                              type: integer
                            kit:
                              description: "Set if a kit was to be sealed with it."
                              nullable: true
                              properties:
                                lacks:
                                  description: "What the node did not have, and a bare machine would miss."
                                  items:
                                    type: string
                                  type: array
                              type: object
                            name:
                              description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                              type: string
                            node:
                              description: "The name of a Kubernetes Node."
                              type: string
                            origin:
                              enum:
                              - User
                              - Schedule
                              - Upgrade
                              - Upkeep
                              - ChangeLog
                              type: string
                            owner:
                              description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                              type: string
                            revision:
                              description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                              format: int64
                              type: integer
                            sha256:
                              description: "Of the file as it is stored."
                              type: string
                            size:
                              description: "Of the file as it is stored."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            snapshotSize:
                              description: "Of the plain snapshot, where that differs from the file."
                              format: uint64
                              minimum: 0.0
                              nullable: true
                              type: integer
                            takenAt:
                              type: string
                          required:
                          - clusterId
                          - etcdVersion
                          - formatVersion
                          - name
                          - node
                          - origin
                          - owner
                          - revision
                          - sha256
                          - size
                          - takenAt
                          type: object
                        type: array
                      message:
                        default: ""
                        type: string
                      succeeded:
                        default: false
                        type: boolean
                      task:
                        default: ""
                        description: "The task's uid."
                        type: string
                    type: object
                  downSince:
                    additionalProperties:
                      type: string
                    description: "For `autoRepair`: since when a majority has seen each member down."
                    type: object
                  failedRevision:
                    description: "Its revision, until that is the target anew."
                    format: int64
                    nullable: true
                    type: integer
                  failedRollout:
                    description: "The newest rollout that has failed. The members that it reached go back."
                    nullable: true
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  failures:
                    additionalProperties:
                      type: string
                    description: "Why the target revision failed, by node. It is cleared when the target changes."
                    type: object
                  founded:
                    description: "The cluster that the last known restore created."
                    nullable: true
                    type: string
                  hasSnapshot:
                    description: "Some step has waited for a snapshot, so adoption needs no other."
                    type: boolean
                  last:
                    default:
                      epoch: 0
                      sequence: 0
                    description: "The newest order id that was handed out."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  mayGo:
                    description: "In a handoff, the node whose legacy member the status last allowed to go."
                    nullable: true
                    properties:
                      ended:
                        description: "When the status stopped saying so."
                        nullable: true
                        type: string
                      node:
                        description: "The name of a Kubernetes Node."
                        type: string
                    required:
                    - node
                    type: object
                  open:
                    additionalProperties:
                      properties:
                        id:
                          description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                          properties:
                            epoch:
                              format: uint32
                              minimum: 0.0
                              type: integer
                            sequence:
                              format: uint32
                              minimum: 0.0
                              type: integer
                          required:
                          - epoch
                          - sequence
                          type: object
                        mend:
                          type: boolean
                        stamp:
                          description: "A digest of one member's settings. The manifest hands it to the etcd process, where it can be read back."
                          nullable: true
                          type: string
                        task:
                          description: "The uid of the task that it is for."
                          nullable: true
                          type: string
                        until:
                          description: "When the window that it depends on closes."
                          nullable: true
                          type: string
                        verb:
                          description: "`Apply` runs new settings, `Reinstate` puts the last good manifest back, `Restore` the original one, and\n`Withdraw` cancels an earlier order that has disturbed nothing yet. `Replace` makes the node a new member.\n`RollBack` goes back to the manifest from before a failed revision. `ReloadCa` restarts etcd and the API server.\n`ListenOnBoth` and `Move` are the two restarts of a change of address."
                          enum:
                          - Apply
                          - Reinstate
                          - Restore
                          - Withdraw
                          - Defragment
                          - Replace
                          - RollBack
                          - ReloadCa
                          - ListenOnBoth
                          - Move
                          type: string
                      required:
                      - id
                      - verb
                      type: object
                    description: "Orders that their node has not answered yet."
                    type: object
                  procedure:
                    description: "The procedure that a task has begun."
                    nullable: true
                    properties:
                      calledOff:
                        description: "Why it is on its way back."
                        nullable: true
                        type: string
                      checked:
                        description: "Every node has passed the first phase."
                        type: boolean
                      committed:
                        description: "It is past the point up to which it can be called off."
                        type: boolean
                      goal:
                        description: "A CA goes by the fingerprint of its key."
                        oneOf:
                        - required:
                          - downgrade
                        - required:
                          - renewCa
                        - required:
                          - rotateCa
                        - required:
                          - dropOldCa
                        - required:
                          - moveMember
                        properties:
                          downgrade:
                            properties:
                              minor:
                                format: uint32
                                minimum: 0.0
                                type: integer
                            required:
                            - minor
                            type: object
                          dropOldCa:
                            properties:
                              keys:
                                items:
                                  type: string
                                type: array
                            required:
                            - keys
                            type: object
                          moveMember:
                            properties:
                              from:
                                type: string
                              node:
                                description: "The name of a Kubernetes Node."
                                type: string
                              to:
                                type: string
                            required:
                            - from
                            - node
                            - to
                            type: object
                          renewCa:
                            properties:
                              until:
                                type: string
                            required:
                            - until
                            type: object
                          rotateCa:
                            properties:
                              key:
                                description: "Empty until a node has generated the CA."
                                type: string
                            required:
                            - key
                            type: object
                        type: object
                      origin:
                        enum:
                        - User
                        - Schedule
                        - Upgrade
                        - Upkeep
                        - ChangeLog
                        type: string
                      task:
                        description: "The task's uid."
                        type: string
                    required:
                    - goal
                    - origin
                    - task
                    type: object
                  proven:
                    description: "Digests of the settings that have run here without failing, oldest first. They need no bake."
                    items:
                      type: string
                    type: array
                  relapses:
                    additionalProperties:
                      description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                      properties:
                        epoch:
                          format: uint32
                          minimum: 0.0
                          type: integer
                        sequence:
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - epoch
                      - sequence
                      type: object
                    description: "For each node, the order of the last failure after a gate that has been counted."
                    type: object
                  restored:
                    description: "A node had taken an order that this record did not know of, so the API was restored from a backup."
                    type: boolean
                  restoredAt:
                    description: "When that was noticed. Tasks from before then came out of the backup."
                    nullable: true
                    type: string
                  rollout:
                    description: "Names the rollout of the target revision: the newest order id when that became the target."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  slot:
                    description: "The one node that may disturb a healthy member."
                    nullable: true
                    type: string
                  snapshotFor:
                    description: "The versions to which a change is under way that began behind a snapshot."
                    nullable: true
                    type: string
                type: object
              members:
                items:
                  properties:
                    certificatesExpire:
                      description: "When the first of its certificates ends."
                      nullable: true
                      type: string
                    database:
                      description: "Its database, in bytes."
                      nullable: true
                      properties:
                        quota:
                          format: uint64
                          minimum: 0.0
                          type: integer
                        size:
                          format: uint64
                          minimum: 0.0
                          type: integer
                        used:
                          format: uint64
                          minimum: 0.0
                          type: integer
                      required:
                      - quota
                      - size
                      - used
                      type: object
                    health:
                      default: ""
                      description: "Healthy, Broken or Unknown."
                      type: string
                    id:
                      description: "An etcd member id, in hexadecimal as etcdctl prints it."
                      nullable: true
                      type: string
                    node:
                      default: ""
                      description: "The name of a Kubernetes Node."
                      type: string
                    notes:
                      description: "Whatever else is worth knowing about this member now."
                      items:
                        type: string
                      type: array
                    revision:
                      description: "Unset while the member still runs the manifest that it was found with."
                      format: int64
                      nullable: true
                      type: integer
                    role:
                      default: ""
                      description: "Leader, Follower, Learner, None or Unknown."
                      type: string
                    silent:
                      description: "Set while nothing fresh is known of it."
                      nullable: true
                      properties:
                        part:
                          description: "The part of etcd-warden that no longer speaks for the member."
                          enum:
                          - Operator
                          - Agent
                          - Keeper
                          type: string
                        since:
                          description: "What is shown of the member is from this time."
                          type: string
                      required:
                      - part
                      - since
                      type: object
                    version:
                      nullable: true
                      type: string
                  type: object
                type: array
              observedAnnotations:
                description: "The annotations that the conditions speak of, since a change to those raises no generation."
                properties:
                  calledOff:
                    nullable: true
                    type: string
                  paused:
                    type: boolean
                  restartedAt:
                    nullable: true
                    type: string
                  restoreLegacy:
                    type: boolean
                  resumedEpoch:
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              observedGeneration:
                default: -1
                description: "The generation that the conditions speak of; -1 until the operator has seen one."
                format: int64
                type: integer
              previousRevision:
                description: "What every member ran before `currentRevision`."
                format: int64
                nullable: true
                type: integer
              targetRevision:
                description: "The revision of the spec."
                format: int64
                nullable: true
                type: integer
              updated:
                description: "How many voters run the target revision."
                type: string
              waitingSince:
                description: "Since when `Progressing` has told of the same wait. Advice is added once that is long."
                nullable: true
                type: string
              warnings:
                description: "All that needs someone, of which a condition can name only the first."
                items:
                  description: "A typed reason as it is shown: a word for programs, and a sentence that names the node, the cause and the remedy."
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              window:
                description: "When `spec.window` is open: this time, or else next time."
                nullable: true
                properties:
                  closesAt:
                    type: string
                  open:
                    type: boolean
                  opensAt:
                    type: string
                required:
                - closesAt
                - open
                - opensAt
                type: object
            type: object
        required: []
        title: EtcdCluster
        type: object
        x-kubernetes-validations:
        - message: "name it `cluster`"
          rule: "self.metadata.name == 'cluster'"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdmembers.etcd-warden.io
spec:
  group: etcd-warden.io
  names:
    kind: EtcdMember
    plural: etcdmembers
    singular: etcdmember
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.memberId"
      name: Member
      priority: 0
      type: string
    - jsonPath: ".status.health"
      name: Health
      priority: 0
      type: string
    - jsonPath: ".status.version"
      name: Version
      priority: 0
      type: string
    - jsonPath: ".status.step.reason"
      name: Step
      priority: 0
      type: string
    - jsonPath: ".status.problem.reason"
      name: Problem
      priority: 0
      type: string
    - jsonPath: ".status.stamp"
      name: Stamp
      priority: 1
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "One control-plane node: the operator's orders, and the node's report."
        properties:
          spec:
            description: "What the operator asks of one node. Only the operator writes it."
            properties:
              allowDowntime:
                description: "`rollout.allowDowntime` as it is now. It outranks the terms of an earlier order."
                nullable: true
                type: boolean
              awaitsDrain:
                description: "Another node is cordoned and may be about to reboot, so that wait has no limit."
                type: boolean
              backupDirectory:
                description: "The folder whose backups the node reports."
                nullable: true
                type: string
              certificates:
                description: "The node records this, and follows it without the API."
                nullable: true
                properties:
                  renew:
                    default: true
                    description: "Renew certificates and their CA where the CA's key is on the node. Otherwise the status only warns."
                    type: boolean
                  renewBeforeDays:
                    default: 60
                    description: "How many days before its end a certificate is renewed, or warned of."
                    format: uint32
                    maximum: 3650.0
                    minimum: 1.0
                    type: integer
                  validityDays:
                    default: 365
                    description: "For how many days a renewed certificate is good."
                    format: uint32
                    maximum: 36500.0
                    minimum: 2.0
                    type: integer
                type: object
              changeLog:
                description: "Set while `backup.changeLog` is on."
                nullable: true
                properties:
                  ageRecipients:
                    items:
                      type: string
                    type: array
                  directory:
                    default: ""
                    type: string
                  floor:
                    description: "For a log in a folder, whose backups may be on other nodes."
                    nullable: true
                    properties:
                      cluster:
                        description: "An etcd cluster id, in hexadecimal."
                        type: string
                      revision:
                        format: int64
                        type: integer
                      takenAt:
                        type: string
                    required:
                    - cluster
                    - revision
                    - takenAt
                    type: object
                  keep:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  s3:
                    nullable: true
                    properties:
                      bucket:
                        description: "The name of a bucket that exists."
                        type: string
                      checksum:
                        description: "Send a SHA-256 checksum with each upload, as a bucket with Object Lock demands. Some servers refuse it, so the\ndefault is true only on AWS."
                        nullable: true
                        type: boolean
                      endpoint:
                        description: "The server's URL, unless it is AWS."
                        nullable: true
                        type: string
                      instanceRole:
                        description: "Get the keys of the node's own role from EC2's metadata service. Nothing asks that service otherwise."
                        type: boolean
                      metadataEndpoint:
                        description: "Where instanceRole asks. The default is http://169.254.169.254."
                        nullable: true
                        type: string
                      pathStyle:
                        description: "Put the bucket in the URL's path, not its host name. The default is true with an endpoint."
                        nullable: true
                        type: boolean
                      prefix:
                        description: "The folder in the bucket."
                        type: string
                      proxy:
                        description: "The URL of an HTTP proxy. Its login goes in the Secret, as S3_PROXY_USERNAME and S3_PROXY_PASSWORD."
                        nullable: true
                        type: string
                      region:
                        description: "The default is us-east-1."
                        nullable: true
                        type: string
                      secretName:
                        description: "A Secret in the namespace etcd-warden with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for a private CA\nalso ca.crt. With instanceRole it needs no keys, and may be left out."
                        type: string
                    required:
                    - bucket
                    type: object
                  writes:
                    description: "Whether this node writes the log."
                    type: boolean
                type: object
              discard:
                description: "Backups in it that retention lets go."
                items:
                  type: string
                type: array
              dismissStandby:
                description: "The originals are being restored, so a pod that stands by for the legacy member must go."
                type: boolean
              duty:
                description: "Its share of the present phase of a procedure."
                nullable: true
                properties:
                  cluster:
                    description: "A keeper in another cluster, as after a restore, declines."
                    type: string
                  task:
                    description: "The task's uid."
                    type: string
                  work:
                    oneOf:
                    - required:
                      - beginDowngrade
                    - required:
                      - endDowngrade
                    - required:
                      - renewCa
                    - required:
                      - makeRecipient
                    - required:
                      - generateCa
                    - required:
                      - sealCa
                    - required:
                      - receiveCa
                    - required:
                      - trustCas
                    - required:
                      - forgetNewCa
                    - required:
                      - reissue
                    - required:
                      - dropCas
                    - required:
                      - checkAddress
                    - required:
                      - findAddress
                    properties:
                      beginDowngrade:
                        properties:
                          minor:
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - minor
                        type: object
                      checkAddress:
                        description: "On the node that is to move, whether it can. On any other, whether it could reach the member there.\nThe outcome is what stands in the way, or empty."
                        properties:
                          from:
                            type: string
                          member:
                            description: "The name of a Kubernetes Node."
                            type: string
                          port:
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          to:
                            type: string
                        required:
                        - from
                        - member
                        - port
                        - to
                        type: object
                      dropCas:
                        properties:
                          keys:
                            items:
                              type: string
                            type: array
                        required:
                        - keys
                        type: object
                      endDowngrade:
                        type: object
                      findAddress:
                        description: "The outcome names the files."
                        properties:
                          address:
                            type: string
                        required:
                        - address
                        type: object
                      forgetNewCa:
                        description: "Undo all of a rotation that has issued nothing."
                        properties:
                          key:
                            type: string
                        required:
                        - key
                        type: object
                      generateCa:
                        description: "The outcome is the new CA's fingerprint."
                        properties:
                          until:
                            type: string
                        required:
                        - until
                        type: object
                      makeRecipient:
                        description: "Make a key to which the new CA can be sealed."
                        type: object
                      receiveCa:
                        properties:
                          sealed:
                            type: string
                        required:
                        - sealed
                        type: object
                      reissue:
                        description: "The certificates are good for at least this many days."
                        properties:
                          days:
                            format: uint32
                            minimum: 0.0
                            type: integer
                          key:
                            type: string
                        required:
                        - days
                        - key
                        type: object
                      renewCa:
                        properties:
                          until:
                            type: string
                        required:
                        - until
                        type: object
                      sealCa:
                        description: "The outcome is the CA with its key, encrypted."
                        properties:
                          key:
                            type: string
                          recipients:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - recipients
                        type: object
                      trustCas:
                        properties:
                          keys:
                            items:
                              type: string
                            type: array
                        required:
                        - keys
                        type: object
                    type: object
                required:
                - cluster
                - task
                - work
                type: object
              errand:
                description: "Work for a task that leaves this node's member alone."
                nullable: true
                properties:
                  askedAt:
                    description: "When the task was made. A backup is named after that, so that doing the node job again makes no second one."
                    type: string
                  cluster:
                    description: "A keeper in another cluster, as after a restore, declines."
                    type: string
                  job:
                    enum:
                    - Backup
                    - ListBackups
                    - VerifyBackup
                    - Defragment
                    - ReplaceMember
                    - RemoveMember
                    - Downgrade
                    - RenewCa
                    - RotateCa
                    - DropOldCa
                    - MoveMember
                    - Drill
                    type: string
                  kubeadm:
                    description: "kubeadm's ClusterConfiguration, for a kit."
                    nullable: true
                    type: string
                  origin:
                    enum:
                    - User
                    - Schedule
                    - Upgrade
                    - Upkeep
                    - ChangeLog
                    type: string
                  storage:
                    description: "With `s3` only if this node job is to use it."
                    properties:
                      ageRecipients:
                        description: "Encrypt to these age public keys. Any one of their secret keys opens a backup."
                        items:
                          type: string
                        type: array
                      beforeUpgrade:
                        default: Node
                        description: "Where the snapshot before adoption or a version change goes: to the folder, to `s3`, or nowhere."
                        enum:
                        - Node
                        - S3
                        - Skip
                        type: string
                      changeLog:
                        description: "Keep every change beside the backups, so that any second can be restored."
                        properties:
                          enabled:
                            default: false
                            description: "Write the log. Without a schedule, backups are then taken daily."
                            type: boolean
                        type: object
                      directory:
                        default: /var/lib/etcd-warden/backups
                        description: "The folder for backups that stay on a node."
                        type: string
                      drill:
                        description: "With a schedule, restore a backup into a scratch copy once a day, and read it there. The default is true."
                        nullable: true
                        type: boolean
                      keep:
                        default: 7
                        description: "How many scheduled backups to keep, counted across all nodes."
                        format: uint32
                        maximum: 300.0
                        minimum: 1.0
                        type: integer
                      kit:
                        description: "Seal with each backup the CAs, keys and settings that `revive` needs on a bare machine. It needs ageRecipients."
                        type: boolean
                      s3:
                        description: "Send backups to S3-compatible storage instead of the folder."
                        nullable: true
                        properties:
                          bucket:
                            description: "The name of a bucket that exists."
                            type: string
                          checksum:
                            description: "Send a SHA-256 checksum with each upload, as a bucket with Object Lock demands. Some servers refuse it, so the\ndefault is true only on AWS."
                            nullable: true
                            type: boolean
                          endpoint:
                            description: "The server's URL, unless it is AWS."
                            nullable: true
                            type: string
                          instanceRole:
                            description: "Get the keys of the node's own role from EC2's metadata service. Nothing asks that service otherwise."
                            type: boolean
                          metadataEndpoint:
                            description: "Where instanceRole asks. The default is http://169.254.169.254."
                            nullable: true
                            type: string
                          pathStyle:
                            description: "Put the bucket in the URL's path, not its host name. The default is true with an endpoint."
                            nullable: true
                            type: boolean
                          prefix:
                            description: "The folder in the bucket."
                            type: string
                          proxy:
                            description: "The URL of an HTTP proxy. Its login goes in the Secret, as S3_PROXY_USERNAME and S3_PROXY_PASSWORD."
                            nullable: true
                            type: string
                          region:
                            description: "The default is us-east-1."
                            nullable: true
                            type: string
                          secretName:
                            description: "A Secret in the namespace etcd-warden with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for a private CA\nalso ca.crt. With instanceRole it needs no keys, and may be left out."
                            type: string
                        required:
                        - bucket
                        type: object
                      schedule:
                        description: "When to take a snapshot: cron's five fields in UTC, or `@hourly` or `@daily`."
                        nullable: true
                        type: string
                    type: object
                  target:
                    description: "The name of a backup, or the id of a member."
                    type: string
                  task:
                    description: "The task's uid."
                    type: string
                required:
                - askedAt
                - cluster
                - job
                - origin
                - storage
                - task
                type: object
              followsKubeadm:
                description: "The spec names no image, so a manifest from `kubeadm upgrade` is adopted. The node records this."
                nullable: true
                properties:
                  specFlags:
                    default: []
                    description: "The flags that kubeadm has from the spec, and that do not belong in the base."
                    items:
                      type: string
                    type: array
                type: object
              formerCas:
                description: "Those that other nodes know of and this one does not, so that it too recognises older backups."
                items:
                  description: "A CA that has been renewed or replaced. Backups of that time are marked with it."
                  properties:
                    key:
                      type: string
                    text:
                      description: "The CA file as it then was."
                      type: string
                  required:
                  - key
                  - text
                  type: object
                type: array
              handOverTo:
                description: "The node is cordoned: while its member leads, it hands over to one of these."
                items:
                  description: "An etcd member id, in hexadecimal as etcdctl prints it."
                  type: string
                type: array
              joinImage:
                description: "For a node that may have to become a member again: an image of the minor that the others run."
                nullable: true
                type: string
              matchedOverrides:
                additionalProperties:
                  type: string
                description: "Overrides from `repair` that the spec now has too, so that the node can forget them."
                type: object
              order:
                description: "The newest order. It stays here after it has been carried out."
                nullable: true
                properties:
                  adoption:
                    description: "As the node reported it. A keeper that has adopted afresh declines the order, which it may have run before."
                    nullable: true
                    type: string
                  config:
                    description: "For `Apply`: the settings to run."
                    nullable: true
                    properties:
                      awaits:
                        description: "The path of the legacy manifest or unit that must be gone before etcd starts."
                        nullable: true
                        type: string
                      env:
                        additionalProperties:
                          type: string
                        type: object
                      flags:
                        additionalProperties:
                          type: string
                        description: "In the spelling that the image's minor takes."
                        type: object
                      image:
                        type: string
                      imagePullPolicy:
                        enum:
                        - IfNotPresent
                        - Always
                        - Never
                        type: string
                      podAnnotations:
                        additionalProperties:
                          type: string
                        type: object
                      podLabels:
                        additionalProperties:
                          type: string
                        type: object
                      ports:
                        additionalProperties:
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                        description: "The ports that the pod declares, by name."
                        type: object
                      probe:
                        enum:
                        - Etcdctl
                        - Http
                        type: string
                      resources:
                        properties:
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      restartedAt:
                        nullable: true
                        type: string
                      templateVersion:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      user:
                        description: "Whom etcd runs as. Left out, the image decides."
                        properties:
                          allowPrivilegeEscalation:
                            description: "As in a container's `securityContext`. From template 2 on."
                            nullable: true
                            type: boolean
                          capabilities:
                            description: "As in a container's `securityContext`. From template 2 on."
                            properties:
                              add:
                                items:
                                  type: string
                                type: array
                              drop:
                                items:
                                  type: string
                                type: array
                            type: object
                          gid:
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          privileged:
                            type: boolean
                          seLinuxType:
                            description: "The SELinux type of the pod."
                            nullable: true
                            type: string
                          uid:
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      volumes:
                        items:
                          description: "A file or folder of the node, mounted into etcd's container."
                          properties:
                            hostPath:
                              type: string
                            mountPath:
                              type: string
                            name:
                              type: string
                            pathType:
                              description: "What the kubelet checks or creates, as in a pod's `hostPath`."
                              enum:
                              - DirectoryOrCreate
                              - Directory
                              - FileOrCreate
                              - File
                              - Socket
                              - CharDevice
                              - BlockDevice
                              - null
                              nullable: true
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - hostPath
                          - mountPath
                          - name
                          type: object
                        type: array
                    required:
                    - flags
                    - image
                    - templateVersion
                    - volumes
                    type: object
                  directions:
                    description: "For `Replace`."
                    nullable: true
                    properties:
                      clientUrls:
                        additionalProperties:
                          items:
                            type: string
                          type: array
                        type: object
                      cluster:
                        description: "An etcd cluster id, in hexadecimal."
                        type: string
                      image:
                        description: "The target's image, if it has the minor that the others run."
                        nullable: true
                        type: string
                    required:
                    - clientUrls
                    - cluster
                    type: object
                  id:
                    description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  mend:
                    description: "The order is for a broken member and holds no slot: a member that serves declines it."
                    type: boolean
                  relocation:
                    description: "For `ListenOnBoth` and `Move`."
                    nullable: true
                    properties:
                      from:
                        type: string
                      keepsOld:
                        description: "The member listens on both addresses, and keeps its peer URL."
                        type: boolean
                      to:
                        type: string
                    required:
                    - from
                    - keepsOld
                    - to
                    type: object
                  revision:
                    description: "The number of the revision that was the target."
                    format: int64
                    type: integer
                  rollout:
                    description: "The rollout that it is part of. If one member fails, all that the same rollout has reached go back."
                    nullable: true
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  successors:
                    description: "The updated members, to one of which a leader hands over."
                    items:
                      description: "An etcd member id, in hexadecimal as etcdctl prints it."
                      type: string
                    type: array
                  task:
                    description: "For an order of a task or of its procedure: the uid of the task."
                    nullable: true
                    type: string
                  terms:
                    description: "The part of `spec.rollout` that a node needs to finish or undo a step alone."
                    properties:
                      allowDowntime:
                        type: boolean
                      deadlineSeconds:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      hitless:
                        type: boolean
                      minReadySeconds:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      probationSeconds:
                        default: 0
                        description: "An operator that gives none would order a failed revision again, so its orders have no probation."
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - allowDowntime
                    - deadlineSeconds
                    - hitless
                    - minReadySeconds
                    type: object
                  until:
                    description: "After this time it no longer disturbs a member that serves."
                    nullable: true
                    type: string
                  verb:
                    description: "`Apply` runs new settings, `Reinstate` puts the last good manifest back, `Restore` the original one, and\n`Withdraw` cancels an earlier order that has disturbed nothing yet. `Replace` makes the node a new member.\n`RollBack` goes back to the manifest from before a failed revision. `ReloadCa` restarts etcd and the API server.\n`ListenOnBoth` and `Move` are the two restarts of a change of address."
                    enum:
                    - Apply
                    - Reinstate
                    - Restore
                    - Withdraw
                    - Defragment
                    - Replace
                    - RollBack
                    - ReloadCa
                    - ListenOnBoth
                    - Move
                    type: string
                required:
                - id
                - revision
                - terms
                - verb
                type: object
              preflight:
                description: "Settings to try without touching the member."
                nullable: true
                properties:
                  awaits:
                    description: "The path of the legacy manifest or unit that must be gone before etcd starts."
                    nullable: true
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    type: object
                  flags:
                    additionalProperties:
                      type: string
                    description: "In the spelling that the image's minor takes."
                    type: object
                  image:
                    type: string
                  imagePullPolicy:
                    enum:
                    - IfNotPresent
                    - Always
                    - Never
                    type: string
                  podAnnotations:
                    additionalProperties:
                      type: string
                    type: object
                  podLabels:
                    additionalProperties:
                      type: string
                    type: object
                  ports:
                    additionalProperties:
                      format: uint16
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    description: "The ports that the pod declares, by name."
                    type: object
                  probe:
                    enum:
                    - Etcdctl
                    - Http
                    type: string
                  resources:
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  restartedAt:
                    nullable: true
                    type: string
                  templateVersion:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  user:
                    description: "Whom etcd runs as. Left out, the image decides."
                    properties:
                      allowPrivilegeEscalation:
                        description: "As in a container's `securityContext`. From template 2 on."
                        nullable: true
                        type: boolean
                      capabilities:
                        description: "As in a container's `securityContext`. From template 2 on."
                        properties:
                          add:
                            items:
                              type: string
                            type: array
                          drop:
                            items:
                              type: string
                            type: array
                        type: object
                      gid:
                        format: uint32
                        minimum: 0.0
                        nullable: true
                        type: integer
                      privileged:
                        type: boolean
                      seLinuxType:
                        description: "The SELinux type of the pod."
                        nullable: true
                        type: string
                      uid:
                        format: uint32
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  volumes:
                    items:
                      description: "A file or folder of the node, mounted into etcd's container."
                      properties:
                        hostPath:
                          type: string
                        mountPath:
                          type: string
                        name:
                          type: string
                        pathType:
                          description: "What the kubelet checks or creates, as in a pod's `hostPath`."
                          enum:
                          - DirectoryOrCreate
                          - Directory
                          - FileOrCreate
                          - File
                          - Socket
                          - CharDevice
                          - BlockDevice
                          - null
                          nullable: true
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - hostPath
                      - mountPath
                      - name
                      type: object
                    type: array
                required:
                - flags
                - image
                - templateVersion
                - volumes
                type: object
              rollsBack:
                description: "The operator will order this member back from a failed revision, so while it serves it waits for that."
                type: boolean
            type: object
          status:
            description: "The node's report. Only the node's agent writes it."
            nullable: true
            properties:
              adoption:
                description: "Changes when the keeper adopts the member afresh, and so forgets which orders it has taken."
                nullable: true
                type: string
              alarms:
                items:
                  type: string
                type: array
              backupFaults:
                description: "Why the folder, or descriptions in it, cannot be read."
                items:
                  type: string
                type: array
              backupOwners:
                description: "The values of `owner` that mark a backup as this cluster's."
                items:
                  type: string
                type: array
              backups:
                description: "The newest backups in the node's folder."
                items:
                  properties:
                    clusterId:
                      description: "An etcd cluster id, in hexadecimal."
                      type: string
                    damaged:
                      description: "It has failed `backup verify`, and so no longer counts as kept."
                      type: boolean
                    drill:
                      description: "Its last drill."
                      nullable: true
                      properties:
                        apiServerImage:
                          default: ""
                          description: "The image of the copy's API server."
                          type: string
                        at:
                          default: ""
                          description: "When it ended."
                          type: string
                        counts:
                          additionalProperties:
                            format: uint64
                            minimum: 0.0
                            type: integer
                          description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                          type: object
                        etcdImage:
                          default: ""
                          description: "The image of the copy's etcd."
                          type: string
                        formatVersion:
                          default: 0
                          description: "The version of this record."
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kinds:
                          default: 0
                          description: "How many kinds were listed."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        kitFits:
                          description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                          type: boolean
                        message:
                          description: "Why it failed."
                          type: string
                        node:
                          default: ""
                          description: "Where it ran."
                          type: string
                        objects:
                          default: 0
                          description: "How many objects were listed."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        seconds:
                          default: 0
                          description: "How long it took, from the first byte to the verdict."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        secretRead:
                          default: false
                          description: "Whether a Secret was read in full. False if there is none."
                          type: boolean
                        skipped:
                          description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                          items:
                            type: string
                          type: array
                        source:
                          default: Stored
                          description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                          enum:
                          - Stored
                          - BeforeSealing
                          - Identity
                          type: string
                        verdict:
                          default: Failed
                          description: "Whether the backup was restored and read in full."
                          enum:
                          - Passed
                          - Failed
                          type: string
                      type: object
                    encrypted:
                      type: boolean
                    etcdVersion:
                      type: string
                    formatVersion:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    kit:
                      description: "Set if a kit was to be sealed with it."
                      nullable: true
                      properties:
                        lacks:
                          description: "What the node did not have, and a bare machine would miss."
                          items:
                            type: string
                          type: array
                      type: object
                    name:
                      description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                      type: string
                    node:
                      description: "The name of a Kubernetes Node."
                      type: string
                    origin:
                      enum:
                      - User
                      - Schedule
                      - Upgrade
                      - Upkeep
                      - ChangeLog
                      type: string
                    owner:
                      description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                      type: string
                    revision:
                      description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                      format: int64
                      type: integer
                    sha256:
                      description: "Of the file as it is stored."
                      type: string
                    size:
                      description: "Of the file as it is stored."
                      format: uint64
                      minimum: 0.0
                      type: integer
                    snapshotSize:
                      description: "Of the plain snapshot, where that differs from the file."
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    takenAt:
                      type: string
                  required:
                  - clusterId
                  - etcdVersion
                  - formatVersion
                  - name
                  - node
                  - origin
                  - owner
                  - revision
                  - sha256
                  - size
                  - takenAt
                  type: object
                type: array
              base:
                description: "What the member was adopted with."
                nullable: true
                properties:
                  args:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "Every other flag."
                    type: object
                  clientUrls:
                    description: "The URLs at which clients reach this member."
                    items:
                      type: string
                    type: array
                  dataDir:
                    nullable: true
                    type: string
                  env:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                  image:
                    nullable: true
                    type: string
                  imagePullPolicy:
                    enum:
                    - IfNotPresent
                    - Always
                    - Never
                    - null
                    nullable: true
                    type: string
                  listenClientUrls:
                    items:
                      type: string
                    type: array
                  listenPeerUrls:
                    items:
                      type: string
                    type: array
                  name:
                    description: "The member's name in etcd."
                    nullable: true
                    type: string
                  peerTls:
                    description: "The certificate used between members."
                    nullable: true
                    properties:
                      ca:
                        nullable: true
                        type: string
                      cert:
                        type: string
                      key:
                        type: string
                    required:
                    - cert
                    - key
                    type: object
                  peerUrls:
                    description: "The URLs at which other members reach this one."
                    items:
                      type: string
                    type: array
                  podAnnotations:
                    additionalProperties:
                      type: string
                    type: object
                  podLabels:
                    additionalProperties:
                      type: string
                    type: object
                  ports:
                    additionalProperties:
                      format: uint16
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    description: "The pod's named TCP ports. From template 2 on, those on which etcd listens are declared."
                    type: object
                  resources:
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  templateVersion:
                    description: "The version of the pod template, unless the spec has one. Left out it is 1."
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  tls:
                    description: "The certificate served to clients."
                    nullable: true
                    properties:
                      ca:
                        nullable: true
                        type: string
                      cert:
                        type: string
                      key:
                        type: string
                    required:
                    - cert
                    - key
                    type: object
                  user:
                    description: "Whom etcd runs as. Left out, the image decides."
                    properties:
                      allowPrivilegeEscalation:
                        description: "As in a container's `securityContext`. From template 2 on."
                        nullable: true
                        type: boolean
                      capabilities:
                        description: "As in a container's `securityContext`. From template 2 on."
                        properties:
                          add:
                            items:
                              type: string
                            type: array
                          drop:
                            items:
                              type: string
                            type: array
                        type: object
                      gid:
                        format: uint32
                        minimum: 0.0
                        nullable: true
                        type: integer
                      privileged:
                        type: boolean
                      seLinuxType:
                        description: "The SELinux type of the pod."
                        nullable: true
                        type: string
                      uid:
                        format: uint32
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  volumes:
                    items:
                      description: "A file or folder of the node, mounted into etcd's container."
                      properties:
                        hostPath:
                          type: string
                        mountPath:
                          type: string
                        name:
                          type: string
                        pathType:
                          description: "What the kubelet checks or creates, as in a pod's `hostPath`."
                          enum:
                          - DirectoryOrCreate
                          - Directory
                          - FileOrCreate
                          - File
                          - Socket
                          - CharDevice
                          - BlockDevice
                          - null
                          nullable: true
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - hostPath
                      - mountPath
                      - name
                      type: object
                    type: array
                  walDir:
                    nullable: true
                    type: string
                type: object
              certificates:
                items:
                  properties:
                    file:
                      type: string
                    issuer:
                      description: "The CA that has signed it, unless it is a file of CAs."
                      nullable: true
                      type: string
                    notAfter:
                      description: "Empty if the file cannot be read. Of a CA, the earliest among the file and what its users have loaded."
                      type: string
                    warning:
                      description: "What someone must do about it."
                      nullable: true
                      type: string
                  required:
                  - file
                  - notAfter
                  type: object
                type: array
              changeLog:
                description: "Set while the node writes the change log."
                nullable: true
                properties:
                  fault:
                    description: "Why the storage lacks the latest changes, if it does."
                    nullable: true
                    type: string
                  hasBase:
                    description: "In a bucket: whether the open stretch goes on from a backup there."
                    type: boolean
                  stretches:
                    description: "The newest that are in the storage."
                    items:
                      description: "A part of the log that has no gap."
                      properties:
                        cluster:
                          description: "An etcd cluster id, in hexadecimal."
                          type: string
                        first:
                          properties:
                            revision:
                              format: int64
                              type: integer
                            time:
                              type: string
                          required:
                          - revision
                          - time
                          type: object
                        forked:
                          description: "It is from after a restore by hand, so older backups may have its revisions and other data."
                          type: boolean
                        last:
                          description: "Left out while the stretch reaches the present."
                          nullable: true
                          properties:
                            revision:
                              format: int64
                              type: integer
                            time:
                              type: string
                          required:
                          - revision
                          - time
                          type: object
                        owner:
                          description: "As in a backup's description."
                          type: string
                      required:
                      - cluster
                      - first
                      - owner
                      type: object
                    type: array
                type: object
              clusterId:
                description: "An etcd cluster id, in hexadecimal."
                nullable: true
                type: string
              corrupt:
                description: "The members that the alarm CORRUPT names."
                items:
                  description: "An etcd member id, in hexadecimal as etcdctl prints it."
                  type: string
                type: array
              database:
                description: "Renewed only after a change that matters, so that a cluster at rest writes nothing."
                nullable: true
                properties:
                  quota:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  size:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  used:
                    format: uint64
                    minimum: 0.0
                    type: integer
                required:
                - quota
                - size
                - used
                type: object
              drift:
                description: "The manifest on the node is not the last good one."
                nullable: true
                properties:
                  missing:
                    type: boolean
                  newerImage:
                    description: "The image in the edited manifest, if it is newer than the last good one."
                    nullable: true
                    type: string
                required:
                - missing
                type: object
              duty:
                description: "How its duty ended."
                nullable: true
                properties:
                  backups:
                    items:
                      properties:
                        clusterId:
                          description: "An etcd cluster id, in hexadecimal."
                          type: string
                        damaged:
                          description: "It has failed `backup verify`, and so no longer counts as kept."
                          type: boolean
                        drill:
                          description: "Its last drill."
                          nullable: true
                          properties:
                            apiServerImage:
                              default: ""
                              description: "The image of the copy's API server."
                              type: string
                            at:
                              default: ""
                              description: "When it ended."
                              type: string
                            counts:
                              additionalProperties:
                                format: uint64
                                minimum: 0.0
                                type: integer
                              description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                              type: object
                            etcdImage:
                              default: ""
                              description: "The image of the copy's etcd."
                              type: string
                            formatVersion:
                              default: 0
                              description: "The version of this record."
                              format: uint32
                              minimum: 0.0
                              type: integer
                            kinds:
                              default: 0
                              description: "How many kinds were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            kitFits:
                              description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                              type: boolean
                            message:
                              description: "Why it failed."
                              type: string
                            node:
                              default: ""
                              description: "Where it ran."
                              type: string
                            objects:
                              default: 0
                              description: "How many objects were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            seconds:
                              default: 0
                              description: "How long it took, from the first byte to the verdict."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            secretRead:
                              default: false
                              description: "Whether a Secret was read in full. False if there is none."
                              type: boolean
                            skipped:
                              description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                              items:
                                type: string
                              type: array
                            source:
                              default: Stored
                              description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                              enum:
                              - Stored
                              - BeforeSealing
                              - Identity
                              type: string
                            verdict:
                              default: Failed
                              description: "Whether the backup was restored and read in full."
                              enum:
                              - Passed
                              - Failed
                              type: string
                          type: object
                        encrypted:
                          type: boolean
                        etcdVersion:
                          type: string
                        formatVersion:
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kit:
                          description: "Set if a kit was to be sealed with it."
                          nullable: true
                          properties:
                            lacks:
                              description: "What the node did not have, and a bare machine would miss."
                              items:
                                type: string
                              type: array
                          type: object
                        name:
                          description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                          type: string
                        node:
                          description: "The name of a Kubernetes Node."
                          type: string
                        origin:
                          enum:
                          - User
                          - Schedule
                          - Upgrade
                          - Upkeep
                          - ChangeLog
                          type: string
                        owner:
                          description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                          type: string
                        revision:
                          description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                          format: int64
                          type: integer
                        sha256:
                          description: "Of the file as it is stored."
                          type: string
                        size:
                          description: "Of the file as it is stored."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        snapshotSize:
                          description: "Of the plain snapshot, where that differs from the file."
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        takenAt:
                          type: string
                      required:
                      - clusterId
                      - etcdVersion
                      - formatVersion
                      - name
                      - node
                      - origin
                      - owner
                      - revision
                      - sha256
                      - size
                      - takenAt
                      type: object
                    type: array
                  message:
                    default: ""
                    type: string
                  succeeded:
                    default: false
                    type: boolean
                  task:
                    default: ""
                    description: "The task's uid."
                    type: string
                type: object
              errand:
                description: "How the node job ended."
                nullable: true
                properties:
                  backups:
                    items:
                      properties:
                        clusterId:
                          description: "An etcd cluster id, in hexadecimal."
                          type: string
                        damaged:
                          description: "It has failed `backup verify`, and so no longer counts as kept."
                          type: boolean
                        drill:
                          description: "Its last drill."
                          nullable: true
                          properties:
                            apiServerImage:
                              default: ""
                              description: "The image of the copy's API server."
                              type: string
                            at:
                              default: ""
                              description: "When it ended."
                              type: string
                            counts:
                              additionalProperties:
                                format: uint64
                                minimum: 0.0
                                type: integer
                              description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                              type: object
                            etcdImage:
                              default: ""
                              description: "The image of the copy's etcd."
                              type: string
                            formatVersion:
                              default: 0
                              description: "The version of this record."
                              format: uint32
                              minimum: 0.0
                              type: integer
                            kinds:
                              default: 0
                              description: "How many kinds were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            kitFits:
                              description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                              type: boolean
                            message:
                              description: "Why it failed."
                              type: string
                            node:
                              default: ""
                              description: "Where it ran."
                              type: string
                            objects:
                              default: 0
                              description: "How many objects were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            seconds:
                              default: 0
                              description: "How long it took, from the first byte to the verdict."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            secretRead:
                              default: false
                              description: "Whether a Secret was read in full. False if there is none."
                              type: boolean
                            skipped:
                              description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                              items:
                                type: string
                              type: array
                            source:
                              default: Stored
                              description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                              enum:
                              - Stored
                              - BeforeSealing
                              - Identity
                              type: string
                            verdict:
                              default: Failed
                              description: "Whether the backup was restored and read in full."
                              enum:
                              - Passed
                              - Failed
                              type: string
                          type: object
                        encrypted:
                          type: boolean
                        etcdVersion:
                          type: string
                        formatVersion:
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kit:
                          description: "Set if a kit was to be sealed with it."
                          nullable: true
                          properties:
                            lacks:
                              description: "What the node did not have, and a bare machine would miss."
                              items:
                                type: string
                              type: array
                          type: object
                        name:
                          description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                          type: string
                        node:
                          description: "The name of a Kubernetes Node."
                          type: string
                        origin:
                          enum:
                          - User
                          - Schedule
                          - Upgrade
                          - Upkeep
                          - ChangeLog
                          type: string
                        owner:
                          description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                          type: string
                        revision:
                          description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                          format: int64
                          type: integer
                        sha256:
                          description: "Of the file as it is stored."
                          type: string
                        size:
                          description: "Of the file as it is stored."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        snapshotSize:
                          description: "Of the plain snapshot, where that differs from the file."
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        takenAt:
                          type: string
                      required:
                      - clusterId
                      - etcdVersion
                      - formatVersion
                      - name
                      - node
                      - origin
                      - owner
                      - revision
                      - sha256
                      - size
                      - takenAt
                      type: object
                    type: array
                  message:
                    default: ""
                    type: string
                  succeeded:
                    default: false
                    type: boolean
                  task:
                    default: ""
                    description: "The task's uid."
                    type: string
                type: object
              errandProgress:
                description: "How far it has got, while it runs."
                nullable: true
                properties:
                  done:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  total:
                    format: uint64
                    minimum: 0.0
                    type: integer
                required:
                - done
                - total
                type: object
              failure:
                description: "The last order that failed, until one succeeds."
                nullable: true
                properties:
                  message:
                    type: string
                  order:
                    description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  revision:
                    description: "The revision that was the target."
                    format: int64
                    type: integer
                  rollout:
                    description: "The rollout that has failed with it."
                    nullable: true
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  stamp:
                    description: "What the order would have run."
                    nullable: true
                    type: string
                required:
                - message
                - order
                - revision
                type: object
              floor:
                description: "The minor of etcd 3 from which there is no way back."
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              health:
                description: "The health of the node's own member."
                enum:
                - Healthy
                - NotServing
                - Unreachable
                - null
                nullable: true
                type: string
              held:
                description: "The member was stopped with `member stop`."
                type: boolean
              image:
                description: "Of the last good manifest."
                nullable: true
                type: string
              keeperDown:
                description: "The keeper is not running, or has gone silent, so the rest is what it last heard."
                type: boolean
              lineage:
                description: "The restore or recovery that this member's cluster comes from."
                nullable: true
                properties:
                  cluster:
                    description: "An etcd cluster id, in hexadecimal."
                    type: string
                  epoch:
                    description: "Newer than that of any order which the restoring node had taken."
                    format: uint32
                    minimum: 0.0
                    type: integer
                  replaces:
                    items:
                      description: "An etcd cluster id, in hexadecimal."
                      type: string
                    type: array
                required:
                - cluster
                - epoch
                - replaces
                type: object
              memberId:
                description: "An etcd member id, in hexadecimal as etcdctl prints it."
                nullable: true
                type: string
              members:
                description: "Every member as this node sees it."
                items:
                  properties:
                    health:
                      description: "`Healthy` serves a linearizable read, `NotServing` answers but cannot, and `Unreachable` does not answer."
                      enum:
                      - Healthy
                      - NotServing
                      - Unreachable
                      type: string
                    id:
                      description: "An etcd member id, in hexadecimal as etcdctl prints it."
                      type: string
                    leader:
                      type: boolean
                    learner:
                      type: boolean
                    name:
                      type: string
                    peerUrls:
                      description: "Only for a member that has not started, and so has no name."
                      items:
                        type: string
                      type: array
                  required:
                  - health
                  - id
                  - name
                  type: object
                type: array
              notes:
                description: "What adoption did not carry over, or had to assume."
                items:
                  type: string
                type: array
              olderMinor:
                description: "The older minor that etcd has made this member's data ready for."
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              original:
                description: "The manifest or unit that the member was found with."
                nullable: true
                properties:
                  canWait:
                    description: "Neither its file nor its pod has the name of ours."
                    type: boolean
                  followedAt:
                    description: "When it was taken from `kubeadm upgrade`, if that wrote it after the member was adopted."
                    nullable: true
                    type: string
                  hasStandby:
                    description: "Our pod is waiting beside it, with the same settings."
                    type: boolean
                  inUse:
                    description: "It is still the last good one."
                    type: boolean
                  isRemoved:
                    description: "Its owner has removed or disabled it, and our pod has yet to take over."
                    type: boolean
                  path:
                    type: string
                required:
                - canWait
                - hasStandby
                - inUse
                - path
                type: object
              outcome:
                description: "How the last order that belonged to a task ended."
                nullable: true
                properties:
                  backups:
                    items:
                      properties:
                        clusterId:
                          description: "An etcd cluster id, in hexadecimal."
                          type: string
                        damaged:
                          description: "It has failed `backup verify`, and so no longer counts as kept."
                          type: boolean
                        drill:
                          description: "Its last drill."
                          nullable: true
                          properties:
                            apiServerImage:
                              default: ""
                              description: "The image of the copy's API server."
                              type: string
                            at:
                              default: ""
                              description: "When it ended."
                              type: string
                            counts:
                              additionalProperties:
                                format: uint64
                                minimum: 0.0
                                type: integer
                              description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                              type: object
                            etcdImage:
                              default: ""
                              description: "The image of the copy's etcd."
                              type: string
                            formatVersion:
                              default: 0
                              description: "The version of this record."
                              format: uint32
                              minimum: 0.0
                              type: integer
                            kinds:
                              default: 0
                              description: "How many kinds were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            kitFits:
                              description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                              type: boolean
                            message:
                              description: "Why it failed."
                              type: string
                            node:
                              default: ""
                              description: "Where it ran."
                              type: string
                            objects:
                              default: 0
                              description: "How many objects were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            seconds:
                              default: 0
                              description: "How long it took, from the first byte to the verdict."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            secretRead:
                              default: false
                              description: "Whether a Secret was read in full. False if there is none."
                              type: boolean
                            skipped:
                              description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                              items:
                                type: string
                              type: array
                            source:
                              default: Stored
                              description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                              enum:
                              - Stored
                              - BeforeSealing
                              - Identity
                              type: string
                            verdict:
                              default: Failed
                              description: "Whether the backup was restored and read in full."
                              enum:
                              - Passed
                              - Failed
                              type: string
                          type: object
                        encrypted:
                          type: boolean
                        etcdVersion:
                          type: string
                        formatVersion:
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kit:
                          description: "Set if a kit was to be sealed with it."
                          nullable: true
                          properties:
                            lacks:
                              description: "What the node did not have, and a bare machine would miss."
                              items:
                                type: string
                              type: array
                          type: object
                        name:
                          description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                          type: string
                        node:
                          description: "The name of a Kubernetes Node."
                          type: string
                        origin:
                          enum:
                          - User
                          - Schedule
                          - Upgrade
                          - Upkeep
                          - ChangeLog
                          type: string
                        owner:
                          description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                          type: string
                        revision:
                          description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                          format: int64
                          type: integer
                        sha256:
                          description: "Of the file as it is stored."
                          type: string
                        size:
                          description: "Of the file as it is stored."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        snapshotSize:
                          description: "Of the plain snapshot, where that differs from the file."
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        takenAt:
                          type: string
                      required:
                      - clusterId
                      - etcdVersion
                      - formatVersion
                      - name
                      - node
                      - origin
                      - owner
                      - revision
                      - sha256
                      - size
                      - takenAt
                      type: object
                    type: array
                  message:
                    default: ""
                    type: string
                  succeeded:
                    default: false
                    type: boolean
                  task:
                    default: ""
                    description: "The task's uid."
                    type: string
                type: object
              overrides:
                additionalProperties:
                  type: string
                description: "Flags set by `repair`, which hold until the spec matches."
                type: object
              plainPath:
                description: "Why the last step could not send the API server to a peer."
                nullable: true
                type: string
              preflight:
                nullable: true
                properties:
                  message:
                    type: string
                  stamp:
                    description: "A digest of one member's settings. The manifest hands it to the etcd process, where it can be read back."
                    type: string
                  verdict:
                    enum:
                    - Running
                    - Passed
                    - Failed
                    type: string
                required:
                - stamp
                - verdict
                type: object
              problem:
                description: "What keeps this node from taking any step."
                nullable: true
                properties:
                  message:
                    type: string
                  reason:
                    type: string
                required:
                - message
                - reason
                type: object
              procedureStep:
                description: "How the last step of a procedure ended, unless it was called off or taken over."
                nullable: true
                properties:
                  backups:
                    items:
                      properties:
                        clusterId:
                          description: "An etcd cluster id, in hexadecimal."
                          type: string
                        damaged:
                          description: "It has failed `backup verify`, and so no longer counts as kept."
                          type: boolean
                        drill:
                          description: "Its last drill."
                          nullable: true
                          properties:
                            apiServerImage:
                              default: ""
                              description: "The image of the copy's API server."
                              type: string
                            at:
                              default: ""
                              description: "When it ended."
                              type: string
                            counts:
                              additionalProperties:
                                format: uint64
                                minimum: 0.0
                                type: integer
                              description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                              type: object
                            etcdImage:
                              default: ""
                              description: "The image of the copy's etcd."
                              type: string
                            formatVersion:
                              default: 0
                              description: "The version of this record."
                              format: uint32
                              minimum: 0.0
                              type: integer
                            kinds:
                              default: 0
                              description: "How many kinds were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            kitFits:
                              description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                              type: boolean
                            message:
                              description: "Why it failed."
                              type: string
                            node:
                              default: ""
                              description: "Where it ran."
                              type: string
                            objects:
                              default: 0
                              description: "How many objects were listed."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            seconds:
                              default: 0
                              description: "How long it took, from the first byte to the verdict."
                              format: uint64
                              minimum: 0.0
                              type: integer
                            secretRead:
                              default: false
                              description: "Whether a Secret was read in full. False if there is none."
                              type: boolean
                            skipped:
                              description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                              items:
                                type: string
                              type: array
                            source:
                              default: Stored
                              description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                              enum:
                              - Stored
                              - BeforeSealing
                              - Identity
                              type: string
                            verdict:
                              default: Failed
                              description: "Whether the backup was restored and read in full."
                              enum:
                              - Passed
                              - Failed
                              type: string
                          type: object
                        encrypted:
                          type: boolean
                        etcdVersion:
                          type: string
                        formatVersion:
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kit:
                          description: "Set if a kit was to be sealed with it."
                          nullable: true
                          properties:
                            lacks:
                              description: "What the node did not have, and a bare machine would miss."
                              items:
                                type: string
                              type: array
                          type: object
                        name:
                          description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                          type: string
                        node:
                          description: "The name of a Kubernetes Node."
                          type: string
                        origin:
                          enum:
                          - User
                          - Schedule
                          - Upgrade
                          - Upkeep
                          - ChangeLog
                          type: string
                        owner:
                          description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                          type: string
                        revision:
                          description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                          format: int64
                          type: integer
                        sha256:
                          description: "Of the file as it is stored."
                          type: string
                        size:
                          description: "Of the file as it is stored."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        snapshotSize:
                          description: "Of the plain snapshot, where that differs from the file."
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        takenAt:
                          type: string
                      required:
                      - clusterId
                      - etcdVersion
                      - formatVersion
                      - name
                      - node
                      - origin
                      - owner
                      - revision
                      - sha256
                      - size
                      - takenAt
                      type: object
                    type: array
                  message:
                    default: ""
                    type: string
                  succeeded:
                    default: false
                    type: boolean
                  task:
                    default: ""
                    description: "The task's uid."
                    type: string
                type: object
              rebuilding:
                description: "The node is being given new data, and `step` says how far that has got."
                type: boolean
              relapse:
                description: "The last revision that failed here after its gate, until another passes."
                nullable: true
                properties:
                  message:
                    type: string
                  order:
                    description: "Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  revision:
                    description: "The revision that was the target."
                    format: int64
                    type: integer
                  rollout:
                    description: "The rollout that has failed with it."
                    nullable: true
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  stamp:
                    description: "What the order would have run."
                    nullable: true
                    type: string
                required:
                - message
                - order
                - revision
                type: object
              stamp:
                description: "The stamp of the last good manifest. The adopted one has none."
                nullable: true
                type: string
              step:
                description: "What the step under way is doing or waiting for."
                nullable: true
                properties:
                  disturbed:
                    description: "The manifest has been changed, so the step must be finished or undone."
                    type: boolean
                  message:
                    type: string
                  reason:
                    type: string
                  undoing:
                    type: boolean
                required:
                - disturbed
                - message
                - reason
                - undoing
                type: object
              taken:
                default:
                  epoch: 0
                  sequence: 0
                description: "The newest order that the keeper has taken."
                properties:
                  epoch:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  sequence:
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - epoch
                - sequence
                type: object
              trust:
                nullable: true
                properties:
                  authorities:
                    default: []
                    description: "Those in the CA file."
                    items:
                      properties:
                        key:
                          type: string
                        notAfter:
                          type: string
                      required:
                      - key
                      - notAfter
                      type: object
                    type: array
                  cannotRenew:
                    description: "Why the signer cannot be signed again here."
                    nullable: true
                    type: string
                  cannotRotate:
                    description: "Why it cannot be replaced."
                    nullable: true
                    type: string
                  clients:
                    description: "While a replaced CA is trusted, whatever may still use it."
                    items:
                      type: string
                    type: array
                  former:
                    items:
                      description: "A CA that has been renewed or replaced. Backups of that time are marked with it."
                      properties:
                        key:
                          type: string
                        text:
                          description: "The CA file as it then was."
                          type: string
                      required:
                      - key
                      - text
                      type: object
                    type: array
                  recipient:
                    description: "The age public key to which a new CA may be sealed."
                    nullable: true
                    type: string
                  signer:
                    description: "The one whose key is on the node."
                    nullable: true
                    type: string
                  staged:
                    description: "New CAs that the node holds with their keys, and does not sign with yet."
                    items:
                      type: string
                    type: array
                  staleApiServer:
                    description: "The same for the API server."
                    nullable: true
                    properties:
                      notAfter:
                        description: "When the CAs that the process has loaded end, if that is known."
                        nullable: true
                        type: string
                    type: object
                  staleEtcd:
                    description: "Set while etcd has other CAs than the file has now."
                    nullable: true
                    properties:
                      notAfter:
                        description: "When the CAs that the process has loaded end, if that is known."
                        nullable: true
                        type: string
                    type: object
                type: object
              version:
                description: "The version that runs, or that of the last good manifest while none does."
                nullable: true
                type: string
              warnings:
                description: "What stops no step, and needs someone's attention."
                items:
                  description: "A typed reason as it is shown: a word for programs, and a sentence that names the node, the cause and the remedy."
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              wayBack:
                description: "Set while the member can go back to the manifest that it had before its revision."
                nullable: true
                properties:
                  due:
                    description: "The node knows that the present one has failed."
                    type: boolean
                  foreign:
                    description: "Someone else wrote that manifest, so no earlier spec gave it."
                    type: boolean
                  order:
                    default:
                      epoch: 0
                      sequence: 0
                    description: "The order that brought it."
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  revision:
                    default: 0
                    description: "The revision that brought the present one."
                    format: int64
                    type: integer
                  rollout:
                    description: "Its rollout."
                    nullable: true
                    properties:
                      epoch:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      sequence:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - epoch
                    - sequence
                    type: object
                  stamp:
                    description: "Of the settings to go back to."
                    nullable: true
                    type: string
                type: object
            type: object
        required:
        - spec
        title: EtcdMember
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdtasks.etcd-warden.io
spec:
  group: etcd-warden.io
  names:
    kind: EtcdTask
    plural: etcdtasks
    singular: etcdtask
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".spec.action"
      name: Action
      priority: 0
      type: string
    - jsonPath: ".spec.target"
      name: Target
      priority: 0
      type: string
    - jsonPath: ".status.phase"
      name: Phase
      priority: 0
      type: string
    - jsonPath: ".status.node"
      name: Node
      priority: 0
      type: string
    - jsonPath: ".status.message"
      name: Message
      priority: 1
      type: string
    - jsonPath: ".metadata.creationTimestamp"
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "One-off work on the etcd of this cluster, such as a backup."
        properties:
          spec:
            description: "What is to be done. It cannot be changed; deleting the task cancels what has not begun."
            properties:
              action:
                description: "The kind of work."
                enum:
                - Backup
                - ListBackups
                - VerifyBackup
                - Defragment
                - ReplaceMember
                - RemoveMember
                - Downgrade
                - RenewCa
                - RotateCa
                - DropOldCa
                - MoveMember
                - Drill
                type: string
              address:
                description: "For MoveMember: the new IP address."
                maxLength: 64
                nullable: true
                type: string
              origin:
                default: User
                description: "Who asked. Retention never removes a backup that a User asked for."
                enum:
                - User
                - Schedule
                - Upgrade
                - Upkeep
                - ChangeLog
                type: string
              target:
                description: "For ReplaceMember the node, and for Defragment one node in place of all. For RemoveMember a node, or a\nmember's name or id. For VerifyBackup the backup's name, and for Drill one in place of the newest.\nFor MoveMember the node. For RotateCa the\nfingerprint of a CA that `certs rotate-ca --cert` has left on a node, in place of a generated one."
                maxLength: 512
                nullable: true
                type: string
            required:
            - action
            type: object
            x-kubernetes-validations:
            - message: "a task cannot be changed; make another"
              rule: "self == oldSelf"
            - message: "this action needs a target"
              rule: "has(self.target) || self.action in ['Backup', 'ListBackups', 'Defragment', 'Downgrade', 'RenewCa', 'RotateCa', 'DropOldCa', 'Drill']"
          status:
            nullable: true
            properties:
              activeAt:
                description: "When it last got further."
                nullable: true
                type: string
              backups:
                description: "The backups that were saved, listed, verified or drilled."
                items:
                  properties:
                    clusterId:
                      description: "An etcd cluster id, in hexadecimal."
                      type: string
                    damaged:
                      description: "It has failed `backup verify`, and so no longer counts as kept."
                      type: boolean
                    drill:
                      description: "Its last drill."
                      nullable: true
                      properties:
                        apiServerImage:
                          default: ""
                          description: "The image of the copy's API server."
                          type: string
                        at:
                          default: ""
                          description: "When it ended."
                          type: string
                        counts:
                          additionalProperties:
                            format: uint64
                            minimum: 0.0
                            type: integer
                          description: "The objects of each kind that has any. Lists that pass through the API leave this out."
                          type: object
                        etcdImage:
                          default: ""
                          description: "The image of the copy's etcd."
                          type: string
                        formatVersion:
                          default: 0
                          description: "The version of this record."
                          format: uint32
                          minimum: 0.0
                          type: integer
                        kinds:
                          default: 0
                          description: "How many kinds were listed."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        kitFits:
                          description: "Whether the backup has a kit whose keys were found to fit the snapshot."
                          type: boolean
                        message:
                          description: "Why it failed."
                          type: string
                        node:
                          default: ""
                          description: "Where it ran."
                          type: string
                        objects:
                          default: 0
                          description: "How many objects were listed."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        seconds:
                          default: 0
                          description: "How long it took, from the first byte to the verdict."
                          format: uint64
                          minimum: 0.0
                          type: integer
                        secretRead:
                          default: false
                          description: "Whether a Secret was read in full. False if there is none."
                          type: boolean
                        skipped:
                          description: "What only a webhook or an extension server could have listed. Lists that pass through the API leave this out."
                          items:
                            type: string
                          type: array
                        source:
                          default: Stored
                          description: "What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key."
                          enum:
                          - Stored
                          - BeforeSealing
                          - Identity
                          type: string
                        verdict:
                          default: Failed
                          description: "Whether the backup was restored and read in full."
                          enum:
                          - Passed
                          - Failed
                          type: string
                      type: object
                    encrypted:
                      type: boolean
                    etcdVersion:
                      type: string
                    formatVersion:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    kit:
                      description: "Set if a kit was to be sealed with it."
                      nullable: true
                      properties:
                        lacks:
                          description: "What the node did not have, and a bare machine would miss."
                          items:
                            type: string
                          type: array
                      type: object
                    name:
                      description: "The name of the snapshot's file. This description's is the same with `.json` after it."
                      type: string
                    node:
                      description: "The name of a Kubernetes Node."
                      type: string
                    origin:
                      enum:
                      - User
                      - Schedule
                      - Upgrade
                      - Upkeep
                      - ChangeLog
                      type: string
                    owner:
                      description: "A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id."
                      type: string
                    revision:
                      description: "etcd's revision when the snapshot was asked for. The snapshot holds at least that."
                      format: int64
                      type: integer
                    sha256:
                      description: "Of the file as it is stored."
                      type: string
                    size:
                      description: "Of the file as it is stored."
                      format: uint64
                      minimum: 0.0
                      type: integer
                    snapshotSize:
                      description: "Of the plain snapshot, where that differs from the file."
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    takenAt:
                      type: string
                  required:
                  - clusterId
                  - etcdVersion
                  - formatVersion
                  - name
                  - node
                  - origin
                  - owner
                  - revision
                  - sha256
                  - size
                  - takenAt
                  type: object
                type: array
              bucket:
                description: "The bucket that was used, if any."
                nullable: true
                type: string
              done:
                description: "The nodes that have been defragmented."
                items:
                  description: "The name of a Kubernetes Node."
                  type: string
                type: array
              failures:
                additionalProperties:
                  type: string
                description: "Why it failed on each node that has been tried."
                type: object
              finishedAt:
                description: "When it ended."
                nullable: true
                type: string
              member:
                description: "The member that is being replaced."
                nullable: true
                type: string
              message:
                description: "What it is waiting for, or how it ended."
                type: string
              node:
                description: "The node that is doing the work."
                nullable: true
                type: string
              phase:
                default: Pending
                description: "How far the task has got."
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              progress:
                description: "How far the node has got."
                nullable: true
                properties:
                  done:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  total:
                    format: uint64
                    minimum: 0.0
                    type: integer
                required:
                - done
                - total
                type: object
              startedAt:
                description: "When the node was given the work."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EtcdTask
        type: object
    served: true
    storage: true
    subresources:
      status: {}
