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
                  data-dir:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would part the member from its data"
                      rule: "false"
                  force-new-cluster:
                    type: boolean
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could found a second cluster"
                      rule: "false"
                  initial-cluster:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could found a second cluster"
                      rule: "false"
                  initial-cluster-state:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it could found a second cluster"
                      rule: "false"
                  name:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would change the member's identity"
                      rule: "false"
                  wal-dir:
                    type: string
                    x-kubernetes-validations:
                    - message: "this flag cannot be changed here, as it would part the member from its data"
                      rule: "false"
                type: object
                x-kubernetes-preserve-unknown-fields: true
              driftPolicy:
                description: "What to do about a manifest that is missing or was edited by hand."
                enum:
                - Revert
                - Report
                type: string
              env:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "Environment variables. Settings of etcd belong in `args`."
                type: object
              extraVolumes:
                description: "More of the node's files or folders to mount."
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
                    description: "After a rollout, write the image and flags to the ConfigMap `kubeadm-config`, for nodes that join later."
                    type: boolean
                type: object
              managed:
                description: "False releases the cluster: etcd runs on untouched, and the keepers leave. The default is true."
                nullable: true
                type: boolean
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
                      description: "An IP address or DNS name, for the URLs that `base` leaves out."
                      nullable: true
                      type: string
                    args:
                      properties:
                        data-dir:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would part the member from its data"
                            rule: "false"
                        force-new-cluster:
                          type: boolean
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could found a second cluster"
                            rule: "false"
                        initial-cluster:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could found a second cluster"
                            rule: "false"
                        initial-cluster-state:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it could found a second cluster"
                            rule: "false"
                        name:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would change the member's identity"
                            rule: "false"
                        wal-dir:
                          type: string
                          x-kubernetes-validations:
                          - message: "this flag cannot be changed here, as it would part the member from its data"
                            rule: "false"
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
                    removeArgs:
                      items:
                        type: string
                      type: array
                    removeEnv:
                      items:
                        type: string
                      type: array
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
                  required:
                  - name
                  type: object
                maxItems: 7
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              podAnnotations:
                additionalProperties:
                  type: string
                type: object
              podLabels:
                additionalProperties:
                  type: string
                type: object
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
                  type: string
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
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                  requests:
                    additionalProperties:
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
                    description: "While a member restarts, send its node's API server to a healthy peer."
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
                type: object
                x-kubernetes-validations:
                - message: "deadlineSeconds must be greater than minReadySeconds"
                  rule: "self.deadlineSeconds > self.minReadySeconds"
              templateVersion:
                description: "The version of the pod template. Left out it is 1, in every release."
                format: uint32
                maximum: 1.0
                minimum: 1.0
                nullable: true
                type: integer
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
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
              ledger:
                description: "The operator's own record of orders. It is changed only by compare-and-swap."
                properties:
                  answered:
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
                    description: "Each node's last answered order. A report from before it is stale."
                    type: object
                  failures:
                    additionalProperties:
                      type: string
                    description: "Why the target revision failed, by node. It is cleared when the target changes."
                    type: object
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
                        since:
                          description: "When the slot was taken, from which a drain is timed."
                          nullable: true
                          type: string
                        stamp:
                          description: "A digest of one member's settings. The manifest hands it to the etcd process, where it can be read back."
                          nullable: true
                          type: string
                        verb:
                          description: "`Apply` runs new settings, `Reinstate` puts the last good manifest back, `Restore` the original one, and\n`Withdraw` cancels an earlier order that has disturbed nothing yet."
                          enum:
                          - Apply
                          - Reinstate
                          - Restore
                          - Withdraw
                          type: string
                      required:
                      - id
                      - verb
                      type: object
                    description: "Orders that their node has not answered yet."
                    type: object
                  restored:
                    description: "A node had taken an order that this record did not know of, so the API was restored from a backup."
                    type: boolean
                  slot:
                    description: "The one node that may disturb a healthy member."
                    nullable: true
                    type: string
                type: object
              members:
                items:
                  properties:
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
                      description: "Leader, Follower, Learner or None."
                      type: string
                    version:
                      nullable: true
                      type: string
                  type: object
                type: array
              observedAnnotations:
                description: "The annotations that the conditions speak of, since a change to those raises no generation."
                properties:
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
              handOverTo:
                description: "The node is cordoned: while its member leads, it hands over to one of these."
                items:
                  description: "An etcd member id, in hexadecimal as etcdctl prints it."
                  type: string
                type: array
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
                  revision:
                    description: "The number of the revision that was the target."
                    format: int64
                    type: integer
                  successors:
                    description: "The updated members, to one of which a leader hands over."
                    items:
                      description: "An etcd member id, in hexadecimal as etcdctl prints it."
                      type: string
                    type: array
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
                    required:
                    - allowDowntime
                    - deadlineSeconds
                    - hitless
                    - minReadySeconds
                    type: object
                  verb:
                    description: "`Apply` runs new settings, `Reinstate` puts the last good manifest back, `Restore` the original one, and\n`Withdraw` cancels an earlier order that has disturbed nothing yet."
                    enum:
                    - Apply
                    - Reinstate
                    - Restore
                    - Withdraw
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
              clusterId:
                description: "An etcd cluster id, in hexadecimal."
                nullable: true
                type: string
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
              keeperDown:
                description: "The agent cannot reach the keeper, so the rest is what it last heard."
                type: boolean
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
              original:
                description: "The manifest or unit that the member was found with."
                nullable: true
                properties:
                  canWait:
                    description: "Neither its file nor its pod has the name of ours."
                    type: boolean
                  hasStandby:
                    description: "Our pod is waiting beside it, with the same settings."
                    type: boolean
                  inUse:
                    description: "It is still the last good one."
                    type: boolean
                  path:
                    type: string
                required:
                - canWait
                - hasStandby
                - inUse
                - path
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
              relapsed:
                description: "The revision whose gate the member passed, if its process has died since."
                format: int64
                nullable: true
                type: integer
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
              version:
                description: "The version that runs, or that of the last good manifest while none does."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: EtcdMember
        type: object
    served: true
    storage: true
    subresources:
      status: {}
