---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: postgresqls.howdah.dev
spec:
  group: howdah.dev
  names:
    categories:
    - all
    kind: Postgresql
    listKind: PostgresqlList
    plural: postgresqls
    shortNames:
    - hpg
    singular: postgresql
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="ReplicasReady")].status
      name: Replicas-Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.standbys
      name: Standbys
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.version
      name: Version
      priority: 1
      type: integer
    - jsonPath: .status.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Postgresql is a highly available PostgreSQL cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: PostgresqlSpec declares a cluster. Every field has a default.
            properties:
              arbiter:
                description: Arbiter, if present, adds a member that keeps only recent
                  WAL.
                properties:
                  pod:
                    description: Pod places it. By default it prefers a node and a
                      zone without a member.
                    properties:
                      affinity:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      tolerations:
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                                Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict). Zero and
                                negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  resources:
                    description: Resources replace the requests and limits of its
                      container.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  storage:
                    default: {}
                    description: Storage is its claim. It must hold the WAL that is
                      written while a member is away.
                    properties:
                      className:
                        description: ClassName is the storage class. Changing it replaces
                          the members one at a time.
                        maxLength: 253
                        type: string
                      growTo:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          GrowTo is the size up to which the claims grow by themselves, by half each time that one is 80% full.
                          The spec's size stays as it is. An arbiter's claim does not grow so.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        default: 10Gi
                        description: Size can be raised if the storage class allows
                          it. Lowering it replaces the members one at a time.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be at least 256Mi; give a unit, as in 10Gi
                          rule: '!quantity(string(self)).isLessThan(quantity(''256Mi''))'
                    type: object
                type: object
              backup:
                description: Backup archives WAL all the time, and takes backups.
                properties:
                  drill:
                    description: Drill, if present, proves now and then that the latest
                      point can be restored.
                    properties:
                      cron:
                        description: Cron says when. The first drill follows the first
                          backup.
                        maxLength: 256
                        type: string
                      database:
                        description: Database is the query's. It defaults to the first
                          of spec.databases, or postgres.
                        maxLength: 63
                        type: string
                      query:
                        description: Query must give true. It runs as the superuser,
                          on the copy.
                        maxLength: 10000
                        type: string
                      storage:
                        description: Storage defaults to the first.
                        type: string
                    required:
                    - cron
                    type: object
                  replayOntoCopies:
                    description: |-
                      ReplayOntoCopies has a cluster whose volumes were restored from copies replay the archive to its
                      end, and is true by default. With false the cluster goes back to the moment of the copies.
                    type: boolean
                  retention:
                    description: |-
                      Retention keeps a backup if either field asks for it, and all if neither is set.
                      The newest, and the last that a drill restored, are always kept. So is, for a day,
                      the one that is needed to undo a restore in place.
                    properties:
                      age:
                        description: Age is how far back a restore must be possible,
                          as in 30d.
                        pattern: ^([0-9]{1,9}[dhms]){1,4}$
                        type: string
                      count:
                        description: |-
                          Count is the number of backups to keep in each storage, full or incremental. What
                          they build on stays too.
                        format: int32
                        maximum: 10000
                        minimum: 1
                        type: integer
                    type: object
                  schedules:
                    items:
                      description: BackupSchedule says when to take backups.
                      properties:
                        cron:
                          description: |-
                            Cron has five fields or is a word such as @daily. It is in UTC, unless it begins
                            with something like CRON_TZ=Europe/Paris.
                          maxLength: 256
                          type: string
                        storage:
                          description: Storage defaults to every one.
                          type: string
                        type:
                          description: Type is as in a PostgresqlBackup. Of schedules
                            that are due together, a Full one counts.
                          enum:
                          - Full
                          - Incremental
                          type: string
                      required:
                      - cron
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  storages:
                    description: Storages each get all WAL, and a backup whenever
                      none leads to the present.
                    items:
                      description: BackupStorage is a named location.
                      properties:
                        azure:
                          description: Azure is a container of Azure Blob Storage.
                          properties:
                            account:
                              pattern: ^[a-z0-9]{3,24}$
                              type: string
                            container:
                              pattern: ^[a-z0-9][-a-z0-9]{1,61}[a-z0-9]$
                              type: string
                            credentialsSecret:
                              description: |-
                                CredentialsSecret names a Secret with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN.
                                Without it the pod's workload identity is used, or else the node's managed identity.
                              type: string
                            endpoint:
                              description: Endpoint is the account's URL. It defaults
                                to https://ACCOUNT.blob.core.windows.net.
                              pattern: ^https?://[^\s@?#]+$
                              type: string
                          required:
                          - account
                          - container
                          type: object
                        encryptionSecret:
                          description: |-
                            EncryptionSecret holds age identities, by default under the key key.txt. The
                            first encrypts, and any decrypts.
                          properties:
                            key:
                              description: Key defaults to password, username, ca.crt
                                or queries.yaml, whichever is being read.
                              maxLength: 253
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        gcs:
                          description: GCS is a bucket of Google Cloud Storage.
                          properties:
                            bucket:
                              maxLength: 222
                              minLength: 3
                              type: string
                            credentialsSecret:
                              description: |-
                                CredentialsSecret names a Secret with a service account's key in key.json. Without it
                                the pod's workload identity is used.
                              type: string
                            endpoint:
                              description: Endpoint is a URL with no path. It defaults
                                to Google's own.
                              pattern: ^https?://[^\s/@]+/?$
                              type: string
                          required:
                          - bucket
                          type: object
                        name:
                          pattern: ^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$
                          type: string
                        prefix:
                          maxLength: 512
                          type: string
                        s3:
                          description: S3 is a bucket of Amazon's, or of a service
                            that works like it.
                          properties:
                            bucket:
                              maxLength: 63
                              minLength: 3
                              type: string
                            ca:
                              description: CA holds the certificates that verify the
                                endpoint, in place of the public ones.
                              properties:
                                configMapKeyRef:
                                  description: KeyReference names one key of a Secret
                                    or a ConfigMap in the resource's namespace.
                                  properties:
                                    key:
                                      description: Key defaults to password, username,
                                        ca.crt or queries.yaml, whichever is being
                                        read.
                                      maxLength: 253
                                      type: string
                                    name:
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                                secretKeyRef:
                                  description: KeyReference names one key of a Secret
                                    or a ConfigMap in the resource's namespace.
                                  properties:
                                    key:
                                      description: Key defaults to password, username,
                                        ca.crt or queries.yaml, whichever is being
                                        read.
                                      maxLength: 253
                                      type: string
                                    name:
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: must have one of secretKeyRef and configMapKeyRef
                                rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                            credentialsSecret:
                              description: |-
                                CredentialsSecret names a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
                                and perhaps AWS_SESSION_TOKEN. Without it the pod's own identity is used.
                              type: string
                            endpoint:
                              description: Endpoint is a URL with no path. It defaults
                                to https://s3.amazonaws.com.
                              pattern: ^https?://[^\s/@]+/?$
                              type: string
                            kmsKeyID:
                              description: KMSKeyID names the key for aws:kms, in
                                place of the account's default.
                              maxLength: 2048
                              type: string
                            pathStyle:
                              description: PathStyle puts the bucket in the path and
                                not in the host name.
                              type: boolean
                            region:
                              description: Region is asked of the service if it is
                                left out.
                              maxLength: 64
                              type: string
                            serverSideEncryption:
                              description: |-
                                ServerSideEncryption is asked for with each file, as some buckets' policies demand.
                                Without it the bucket's own default applies.
                              enum:
                              - AES256
                              - aws:kms
                              type: string
                          required:
                          - bucket
                          type: object
                        volume:
                          description: BackupVolume is a claim that every member can
                            mount at once.
                          properties:
                            claimName:
                              minLength: 1
                              type: string
                          required:
                          - claimName
                          type: object
                        workers:
                          description: |-
                            Workers is how many files are compressed and moved at once. By default it is twice
                            the cores, and at most 6. Each takes up to 32 MiB of the agent's container.
                          format: int32
                          maximum: 64
                          minimum: 1
                          type: integer
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: must have one of s3, azure, gcs and volume
                        rule: '[has(self.s3), has(self.azure), has(self.gcs), has(self.volume)].filter(x,
                          x).size() == 1'
                    maxItems: 3
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - storages
                type: object
              databases:
                description: Databases are the databases to keep in place.
                items:
                  description: Database is a database.
                  properties:
                    defaultRoles:
                      description: |-
                        DefaultRoles makes the roles NAME_owner, NAME_writer and NAME_reader, with
                        grants on what the database holds now and later.
                      type: boolean
                    encoding:
                      description: Encoding, as in LATIN1, is fixed when the database
                        is made.
                      maxLength: 63
                      type: string
                    ensure:
                      description: |-
                        Ensure, if absent, drops the database and all its data when it has no sessions.
                        It acts once, and leaves a later database of that name.
                      enum:
                      - present
                      - absent
                      type: string
                    extensions:
                      description: Extensions are installed in this order.
                      items:
                        description: Extension is an extension that the image has.
                        properties:
                          ensure:
                            description: Ensure, if absent, drops the extension unless
                              something depends on it. It acts once.
                            enum:
                            - present
                            - absent
                            type: string
                          name:
                            maxLength: 63
                            minLength: 1
                            type: string
                          schema:
                            description: Schema holds its objects. A new extension
                              goes into public by default.
                            maxLength: 63
                            type: string
                          version:
                            description: Version is a string, as in "1.10". Without
                              it, an extension is never updated.
                            maxLength: 63
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    icuLocale:
                      description: ICULocale, as in de-DE, has ICU sort text. It is
                        fixed too.
                      maxLength: 255
                      type: string
                    locale:
                      description: Locale is one that the image has, as in C or en_US.utf8.
                        It is fixed too.
                      maxLength: 255
                      type: string
                    name:
                      description: Name is the database's name in PostgreSQL.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: is reserved
                        rule: '!(self in [''template0'', ''template1''])'
                    owner:
                      description: |-
                        Owner is a role's name. It defaults to NAME_owner with defaultRoles, and
                        otherwise to the administrator.
                      maxLength: 63
                      type: string
                    parameters:
                      additionalProperties:
                        description: ParameterValue is a setting as PostgreSQL reads
                          it.
                        x-kubernetes-preserve-unknown-fields: true
                      description: Parameters are the defaults of the database's sessions.
                      maxProperties: 1000
                      type: object
                    schemas:
                      items:
                        description: Schema is a schema of a database.
                        properties:
                          defaultRoles:
                            description: |-
                              DefaultRoles makes the roles DATABASE_NAME_owner, DATABASE_NAME_writer and
                              DATABASE_NAME_reader, with grants on what this schema holds now and later.
                            type: boolean
                          ensure:
                            description: Ensure, if absent, drops the schema when
                              it is empty. It acts once.
                            enum:
                            - present
                            - absent
                            type: string
                          name:
                            maxLength: 63
                            minLength: 1
                            type: string
                          owner:
                            description: |-
                              Owner is a role's name. It defaults to DATABASE_NAME_owner with defaultRoles.
                              Otherwise a new schema is the database's owner's.
                            maxLength: 63
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    users:
                      description: |-
                        Users may connect, besides the owner, the owners of schemas and the members
                        of default roles. A database that Howdah makes is closed to other users.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 2000
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - name
                  type: object
                maxItems: 500
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Retain
                description: DeletionPolicy says whether volumes and credentials outlive
                  the resource.
                enum:
                - Retain
                - Delete
                type: string
              disruptionBudget:
                description: |-
                  DisruptionBudget overrides the PodDisruptionBudget, which lets one member be
                  evicted at a time.
                properties:
                  disabled:
                    description: Disabled leaves the cluster without a budget.
                    type: boolean
                  maxUnavailable:
                    description: MaxUnavailable is the number of members that may
                      be down at once.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              durability:
                default: {}
                description: Durability says how many copies a commit has before it
                  is acknowledged.
                properties:
                  acks:
                    default: 1
                    description: Acks is the number of standbys that a commit waits
                      for.
                    format: int32
                    maximum: 8
                    minimum: 1
                    type: integer
                  mode:
                    description: |-
                      Mode is quorum (wait for standbys while there are any), strict (always
                      wait) or async (never wait, so that a failover can lose commits). Without
                      one, three or more members are strict, and fewer are quorum. An arbiter counts.
                    enum:
                    - quorum
                    - strict
                    - async
                    type: string
                type: object
              external:
                description: External, if present, is a server to manage in place
                  of pods.
                properties:
                  ca:
                    description: |-
                      CA holds the certificates that verify the server. Without it, spec.external
                      logs in only by SCRAM, and never sends a password in clear or as an MD5 hash.
                    properties:
                      configMapKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      secretKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must have one of secretKeyRef and configMapKeyRef
                      rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                  database:
                    description: Database is one to which the administrator can connect.
                      It defaults to postgres.
                    maxLength: 63
                    type: string
                  host:
                    description: Host is a DNS name or an IP address.
                    maxLength: 253
                    minLength: 1
                    type: string
                  password:
                    description: ValueSource is a key of either a Secret or a ConfigMap.
                    properties:
                      configMapKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      secretKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must have one of secretKeyRef and configMapKeyRef
                      rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                  port:
                    description: Port defaults to 5432.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  sslMode:
                    description: |-
                      SSLMode defaults to verify-full if ca is given, and otherwise to require.
                      To disable TLS needs spec.unsafe.plainConnections.
                    enum:
                    - disable
                    - require
                    - verify-ca
                    - verify-full
                    type: string
                  username:
                    description: |-
                      Username and Password are those of a role: for spec.external, one with
                      CREATEROLE and CREATEDB.
                    properties:
                      configMapKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      secretKeyRef:
                        description: KeyReference names one key of a Secret or a ConfigMap
                          in the resource's namespace.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must have one of secretKeyRef and configMapKeyRef
                      rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                required:
                - host
                - password
                - username
                type: object
              failover:
                default: {}
                description: Failover tunes elections.
                properties:
                  failureTimeout:
                    default: 2s
                    description: FailureTimeout is how long a leader may be silent
                      before it is replaced.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be between 500ms and 10m
                      rule: duration(self) >= duration('500ms') && duration(self)
                        <= duration('10m')
                  leaseDuration:
                    default: 10s
                    description: |-
                      LeaseDuration is how long a leader goes on when it reaches neither its
                      peers nor the store.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 1h
                      rule: duration(self) <= duration('1h')
                  paused:
                    description: Paused turns automatic failover and rollouts off.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .leaseDuration
                  message: must be at least twice failureTimeout
                  rule: '!has(self.leaseDuration) || duration(self.leaseDuration)
                    >= duration(self.failureTimeout) + duration(self.failureTimeout)'
              hba:
                description: |-
                  HBA holds lines of pg_hba.conf. They are the whole list for clients, and must
                  admit or reject each of spec.users. Without any, every user with a password is
                  admitted. All of them ask for TLS, unless
                  spec.unsafe.plainConnections is set.
                items:
                  maxLength: 4096
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              hibernate:
                description: Hibernate stops every member and keeps the volumes.
                type: boolean
              image:
                description: Image is a PostgreSQL image of that version. The operator
                  has a default.
                pattern: ^\S*$
                type: string
              instances:
                default: 3
                description: Instances is the number of members, the leader included.
                format: int32
                maximum: 9
                minimum: 1
                type: integer
              maintenanceWindows:
                description: |-
                  MaintenanceWindows are the times at which a healthy member may be
                  restarted for a change. With none, that is any time.
                items:
                  description: MaintenanceWindow is a time that recurs.
                  properties:
                    days:
                      description: Days are those on which the window opens. With
                        none, it opens daily.
                      items:
                        description: Weekday is a day of the week.
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                    duration:
                      description: Duration is how long the window stays open.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be between 1m and 168h
                        rule: duration(self) >= duration('1m') && duration(self) <=
                          duration('168h')
                    start:
                      description: Start is a time of day, as in "02:30".
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin. It defaults
                        to UTC.
                      type: string
                  required:
                  - duration
                  - start
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              members:
                description: Members holds what differs between members.
                items:
                  description: Member sets one member apart from the others.
                  properties:
                    neverLead:
                      description: NeverLead lets the member acknowledge and vote,
                        but not lead.
                      type: boolean
                    ordinal:
                      description: Ordinal is the number at the end of the member's
                        name.
                      format: int32
                      maximum: 8
                      minimum: 0
                      type: integer
                    priority:
                      description: Priority orders the members that can lead safely,
                        highest first.
                      format: int32
                      type: integer
                  required:
                  - ordinal
                  type: object
                maxItems: 9
                type: array
                x-kubernetes-list-map-keys:
                - ordinal
                x-kubernetes-list-type: map
              monitoring:
                description: Monitoring, if present, adds metrics of your own.
                properties:
                  queries:
                    description: |-
                      Queries are files of SQL metrics, in the form that postgres_exporter and
                      CloudNativePG use. An edit of one takes effect without a restart.
                    items:
                      description: ValueSource is a key of either a Secret or a ConfigMap.
                      properties:
                        configMapKeyRef:
                          description: KeyReference names one key of a Secret or a
                            ConfigMap in the resource's namespace.
                          properties:
                            key:
                              description: Key defaults to password, username, ca.crt
                                or queries.yaml, whichever is being read.
                              maxLength: 253
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        secretKeyRef:
                          description: KeyReference names one key of a Secret or a
                            ConfigMap in the resource's namespace.
                          properties:
                            key:
                              description: Key defaults to password, username, ca.crt
                                or queries.yaml, whichever is being read.
                              maxLength: 253
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: must have one of secretKeyRef and configMapKeyRef
                        rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              networkPolicy:
                description: NetworkPolicy, if present, shuts out all but the members
                  and those it names.
                properties:
                  clients:
                    description: Clients may reach PostgreSQL.
                    items:
                      description: |-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                        fields are allowed
                      properties:
                        ipBlock:
                          description: |-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: |-
                                cidr is a string representing the IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                              type: string
                            except:
                              description: |-
                                except is a slice of CIDRs that should not be included within an IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                Except values will be rejected if they are outside the cidr range
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                            standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label
                            selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                            Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  monitoring:
                    description: Monitoring may reach the agent's metrics and the
                      ports of sidecars.
                    items:
                      description: |-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                        fields are allowed
                      properties:
                        ipBlock:
                          description: |-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: |-
                                cidr is a string representing the IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                              type: string
                            except:
                              description: |-
                                except is a slice of CIDRs that should not be included within an IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                Except values will be rejected if they are outside the cidr range
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                            standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label
                            selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                            Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              parameters:
                additionalProperties:
                  description: ParameterValue is a setting as PostgreSQL reads it.
                  x-kubernetes-preserve-unknown-fields: true
                description: 'Parameters are settings of postgresql.conf: strings,
                  numbers or booleans.'
                maxProperties: 1000
                type: object
              patroniMetrics:
                description: |-
                  PatroniMetrics adds the patroni_* metrics to each member's, for dashboards
                  and alerts that were written for Patroni.
                type: boolean
              pod:
                description: |-
                  Pod adds to the pods of the members. A change rolls one member at a time.
                  The operator checks volumes and containers, whose schemas would make the CRD
                  too large for kubectl apply.
                properties:
                  affinity:
                    description: Affinity is a group of affinity scheduling rules.
                    properties:
                      nodeAffinity:
                        description: Describes node affinity scheduling rules for
                          the pod.
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              The scheduler will prefer to schedule pods to nodes that satisfy
                              the affinity expressions specified by this field, but it may choose
                              a node that violates one or more of the expressions. The node that is
                              most preferred is the one with the greatest sum of weights, i.e.
                              for each node that meets all of the scheduling requirements (resource
                              request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding
                              "weight" to the sum if the node matches the corresponding matchExpressions; the
                              node(s) with the highest sum are the most preferred.
                            items:
                              description: |-
                                An empty preferred scheduling term matches all objects with implicit weight 0
                                (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is also a no-op).
                              properties:
                                preference:
                                  description: A node selector term, associated with
                                    the corresponding weight.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements
                                        by node's labels.
                                      items:
                                        description: |-
                                          A node selector requirement is a selector that contains values, a key, and an operator
                                          that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector
                                              applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              Represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: |-
                                              An array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. If the operator is Gt or Lt, the values
                                              array must have a single element, which will be interpreted as an integer.
                                              This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchFields:
                                      description: A list of node selector requirements
                                        by node's fields.
                                      items:
                                        description: |-
                                          A node selector requirement is a selector that contains values, a key, and an operator
                                          that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector
                                              applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              Represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: |-
                                              An array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. If the operator is Gt or Lt, the values
                                              array must have a single element, which will be interpreted as an integer.
                                              This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  type: object
                                  x-kubernetes-map-type: atomic
                                weight:
                                  description: Weight associated with matching the
                                    corresponding nodeSelectorTerm, in the range 1-100.
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              If the affinity requirements specified by this field are not met at
                              scheduling time, the pod will not be scheduled onto the node.
                              If the affinity requirements specified by this field cease to be met
                              at some point during pod execution (e.g. due to an update), the system
                              may or may not try to eventually evict the pod from its node.
                            properties:
                              nodeSelectorTerms:
                                description: Required. A list of node selector terms.
                                  The terms are ORed.
                                items:
                                  description: |-
                                    A null or empty node selector term matches no objects. The requirements of
                                    them are ANDed.
                                    The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements
                                        by node's labels.
                                      items:
                                        description: |-
                                          A node selector requirement is a selector that contains values, a key, and an operator
                                          that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector
                                              applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              Represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: |-
                                              An array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. If the operator is Gt or Lt, the values
                                              array must have a single element, which will be interpreted as an integer.
                                              This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchFields:
                                      description: A list of node selector requirements
                                        by node's fields.
                                      items:
                                        description: |-
                                          A node selector requirement is a selector that contains values, a key, and an operator
                                          that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector
                                              applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              Represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: |-
                                              An array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. If the operator is Gt or Lt, the values
                                              array must have a single element, which will be interpreted as an integer.
                                              This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  type: object
                                  x-kubernetes-map-type: atomic
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - nodeSelectorTerms
                            type: object
                            x-kubernetes-map-type: atomic
                        type: object
                      podAffinity:
                        description: Describes pod affinity scheduling rules (e.g.
                          co-locate this pod in the same node, zone, etc. as some
                          other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              The scheduler will prefer to schedule pods to nodes that satisfy
                              the affinity expressions specified by this field, but it may choose
                              a node that violates one or more of the expressions. The node that is
                              most preferred is the one with the greatest sum of weights, i.e.
                              for each node that meets all of the scheduling requirements (resource
                              request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding
                              "weight" to the sum if the node has pods which matches the corresponding podAffinityTerm; the
                              node(s) with the highest sum are the most preferred.
                            items:
                              description: The weights of all of the matched WeightedPodAffinityTerm
                                fields are added per-node to find the most preferred
                                node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated
                                    with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: |-
                                        A label query over a set of resources, in this case pods.
                                        If it's null, this PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: |-
                                        MatchLabelKeys is a set of pod label keys to select which pods will
                                        be taken into consideration. The keys are used to lookup values from the
                                        incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)`
                                        to select the group of existing pods which pods will be taken into consideration
                                        for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                        pod labels will be ignored. The default value is empty.
                                        The same key is forbidden to exist in both matchLabelKeys and labelSelector.
                                        Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: |-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will
                                        be taken into consideration. The keys are used to lookup values from the
                                        incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)`
                                        to select the group of existing pods which pods will be taken into consideration
                                        for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                        pod labels will be ignored. The default value is empty.
                                        The same key is forbidden to exist in both mismatchLabelKeys and labelSelector.
                                        Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: |-
                                        A label query over the set of namespaces that the term applies to.
                                        The term is applied to the union of the namespaces selected by this field
                                        and the ones listed in the namespaces field.
                                        null selector and null or empty namespaces list means "this pod's namespace".
                                        An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: |-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field
                                        and the ones selected by namespaceSelector.
                                        null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: |-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching
                                        the labelSelector in the specified namespaces, where co-located is defined as running on a node
                                        whose value of the label with key topologyKey matches that of any node on which any of the
                                        selected pods is running.
                                        Empty topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: |-
                                    weight associated with matching the corresponding podAffinityTerm,
                                    in the range 1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              If the affinity requirements specified by this field are not met at
                              scheduling time, the pod will not be scheduled onto the node.
                              If the affinity requirements specified by this field cease to be met
                              at some point during pod execution (e.g. due to a pod label update), the
                              system may or may not try to eventually evict the pod from its node.
                              When there are multiple elements, the lists of nodes corresponding to each
                              podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: |-
                                Defines a set of pods (namely those matching the labelSelector
                                relative to the given namespace(s)) that this pod should be
                                co-located (affinity) or not co-located (anti-affinity) with,
                                where co-located is defined as running on a node whose value of
                                the label with key <topologyKey> matches that of any node on which
                                a pod of the set of pods is running
                              properties:
                                labelSelector:
                                  description: |-
                                    A label query over a set of resources, in this case pods.
                                    If it's null, this PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                matchLabelKeys:
                                  description: |-
                                    MatchLabelKeys is a set of pod label keys to select which pods will
                                    be taken into consideration. The keys are used to lookup values from the
                                    incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)`
                                    to select the group of existing pods which pods will be taken into consideration
                                    for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                    pod labels will be ignored. The default value is empty.
                                    The same key is forbidden to exist in both matchLabelKeys and labelSelector.
                                    Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                mismatchLabelKeys:
                                  description: |-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will
                                    be taken into consideration. The keys are used to lookup values from the
                                    incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)`
                                    to select the group of existing pods which pods will be taken into consideration
                                    for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                    pod labels will be ignored. The default value is empty.
                                    The same key is forbidden to exist in both mismatchLabelKeys and labelSelector.
                                    Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                namespaceSelector:
                                  description: |-
                                    A label query over the set of namespaces that the term applies to.
                                    The term is applied to the union of the namespaces selected by this field
                                    and the ones listed in the namespaces field.
                                    null selector and null or empty namespaces list means "this pod's namespace".
                                    An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                namespaces:
                                  description: |-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field
                                    and the ones selected by namespaceSelector.
                                    null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                topologyKey:
                                  description: |-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching
                                    the labelSelector in the specified namespaces, where co-located is defined as running on a node
                                    whose value of the label with key topologyKey matches that of any node on which any of the
                                    selected pods is running.
                                    Empty topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      podAntiAffinity:
                        description: Describes pod anti-affinity scheduling rules
                          (e.g. avoid putting this pod in the same node, zone, etc.
                          as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              The scheduler will prefer to schedule pods to nodes that satisfy
                              the anti-affinity expressions specified by this field, but it may choose
                              a node that violates one or more of the expressions. The node that is
                              most preferred is the one with the greatest sum of weights, i.e.
                              for each node that meets all of the scheduling requirements (resource
                              request, requiredDuringScheduling anti-affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and subtracting
                              "weight" from the sum if the node has pods which matches the corresponding podAffinityTerm; the
                              node(s) with the highest sum are the most preferred.
                            items:
                              description: The weights of all of the matched WeightedPodAffinityTerm
                                fields are added per-node to find the most preferred
                                node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated
                                    with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: |-
                                        A label query over a set of resources, in this case pods.
                                        If it's null, this PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    matchLabelKeys:
                                      description: |-
                                        MatchLabelKeys is a set of pod label keys to select which pods will
                                        be taken into consideration. The keys are used to lookup values from the
                                        incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)`
                                        to select the group of existing pods which pods will be taken into consideration
                                        for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                        pod labels will be ignored. The default value is empty.
                                        The same key is forbidden to exist in both matchLabelKeys and labelSelector.
                                        Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    mismatchLabelKeys:
                                      description: |-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will
                                        be taken into consideration. The keys are used to lookup values from the
                                        incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)`
                                        to select the group of existing pods which pods will be taken into consideration
                                        for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                        pod labels will be ignored. The default value is empty.
                                        The same key is forbidden to exist in both mismatchLabelKeys and labelSelector.
                                        Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    namespaceSelector:
                                      description: |-
                                        A label query over the set of namespaces that the term applies to.
                                        The term is applied to the union of the namespaces selected by this field
                                        and the ones listed in the namespaces field.
                                        null selector and null or empty namespaces list means "this pod's namespace".
                                        An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    namespaces:
                                      description: |-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field
                                        and the ones selected by namespaceSelector.
                                        null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    topologyKey:
                                      description: |-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching
                                        the labelSelector in the specified namespaces, where co-located is defined as running on a node
                                        whose value of the label with key topologyKey matches that of any node on which any of the
                                        selected pods is running.
                                        Empty topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: |-
                                    weight associated with matching the corresponding podAffinityTerm,
                                    in the range 1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: |-
                              If the anti-affinity requirements specified by this field are not met at
                              scheduling time, the pod will not be scheduled onto the node.
                              If the anti-affinity requirements specified by this field cease to be met
                              at some point during pod execution (e.g. due to a pod label update), the
                              system may or may not try to eventually evict the pod from its node.
                              When there are multiple elements, the lists of nodes corresponding to each
                              podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: |-
                                Defines a set of pods (namely those matching the labelSelector
                                relative to the given namespace(s)) that this pod should be
                                co-located (affinity) or not co-located (anti-affinity) with,
                                where co-located is defined as running on a node whose value of
                                the label with key <topologyKey> matches that of any node on which
                                a pod of the set of pods is running
                              properties:
                                labelSelector:
                                  description: |-
                                    A label query over a set of resources, in this case pods.
                                    If it's null, this PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                matchLabelKeys:
                                  description: |-
                                    MatchLabelKeys is a set of pod label keys to select which pods will
                                    be taken into consideration. The keys are used to lookup values from the
                                    incoming pod labels, those key-value labels are merged with `labelSelector` as `key in (value)`
                                    to select the group of existing pods which pods will be taken into consideration
                                    for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                    pod labels will be ignored. The default value is empty.
                                    The same key is forbidden to exist in both matchLabelKeys and labelSelector.
                                    Also, matchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                mismatchLabelKeys:
                                  description: |-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will
                                    be taken into consideration. The keys are used to lookup values from the
                                    incoming pod labels, those key-value labels are merged with `labelSelector` as `key notin (value)`
                                    to select the group of existing pods which pods will be taken into consideration
                                    for the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming
                                    pod labels will be ignored. The default value is empty.
                                    The same key is forbidden to exist in both mismatchLabelKeys and labelSelector.
                                    Also, mismatchLabelKeys cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                namespaceSelector:
                                  description: |-
                                    A label query over the set of namespaces that the term applies to.
                                    The term is applied to the union of the namespaces selected by this field
                                    and the ones listed in the namespaces field.
                                    null selector and null or empty namespaces list means "this pod's namespace".
                                    An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                namespaces:
                                  description: |-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field
                                    and the ones selected by namespaceSelector.
                                    null or empty namespaces list and null namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                topologyKey:
                                  description: |-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with the pods matching
                                    the labelSelector in the specified namespaces, where co-located is defined as running on a node
                                    whose value of the label with key topologyKey matches that of any node on which any of the
                                    selected pods is running.
                                    Empty topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                    type: object
                  agentResources:
                    description: AgentResources replace the requests and limits of
                      the agent's container.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  env:
                    description: |-
                      Env is added to the postgres container. Names that begin with PG, other than
                      with PG_ or PGBACKREST, are kept from PostgreSQL: they could undo its fencing.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  imagePullSecrets:
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  initContainers:
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    type: object
                  priorityClassName:
                    type: string
                  runAsUser:
                    description: |-
                      RunAsUser is the user and group id of every container. It defaults to 999,
                      and on OpenShift is left to the platform.
                    format: int64
                    minimum: 1
                    type: integer
                  sidecars:
                    description: |-
                      Sidecars run beside PostgreSQL. Those without a securityContext get a
                      restricted one.
                    x-kubernetes-preserve-unknown-fields: true
                  spread:
                    description: |-
                      Spread requires every member, and the arbiter, to be on a node or in a zone of its own. A pod
                      for which there is none stays pending. Without it, spreading is only preferred.
                    enum:
                    - Nodes
                    - Zones
                    type: string
                  terminationGracePeriodSeconds:
                    description: |-
                      TerminationGracePeriodSeconds is how long a member has to hand over and stop
                      before the kubelet kills it. It defaults to 3600. A pod goes as soon as all its
                      containers have ended, so a sidecar must end on SIGTERM.
                    format: int64
                    maximum: 86400
                    minimum: 30
                    type: integer
                  tolerations:
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  topologySpreadConstraints:
                    description: |-
                      TopologySpreadConstraints replace the default, which prefers to spread
                      members over nodes and zones.
                    items:
                      description: TopologySpreadConstraint specifies how to spread
                        matching pods among the given topology.
                      properties:
                        labelSelector:
                          description: |-
                            LabelSelector is used to find matching pods.
                            Pods that match this label selector are counted to determine the number of pods
                            in their corresponding topology domain.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        matchLabelKeys:
                          description: |-
                            MatchLabelKeys is a set of pod label keys to select the pods over which
                            spreading will be calculated. The keys are used to lookup values from the
                            incoming pod labels, those key-value labels are ANDed with labelSelector
                            to select the group of existing pods over which spreading will be calculated
                            for the incoming pod. The same key is forbidden to exist in both MatchLabelKeys and LabelSelector.
                            MatchLabelKeys cannot be set when LabelSelector isn't set.
                            Keys that don't exist in the incoming pod labels will
                            be ignored. A null or empty list means only match against labelSelector.

                            This is a beta field and requires the MatchLabelKeysInPodTopologySpread feature gate to be enabled (enabled by default).
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        maxSkew:
                          description: |-
                            MaxSkew describes the degree to which pods may be unevenly distributed.
                            When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                            between the number of matching pods in the target topology and the global minimum.
                            The global minimum is the minimum number of matching pods in an eligible domain
                            or zero if the number of eligible domains is less than MinDomains.
                            For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same
                            labelSelector spread as 2/2/1:
                            In this case, the global minimum is 1.
                            | zone1 | zone2 | zone3 |
                            |  P P  |  P P  |   P   |
                            - if MaxSkew is 1, incoming pod can only be scheduled to zone3 to become 2/2/2;
                            scheduling it onto zone1(zone2) would make the ActualSkew(3-1) on zone1(zone2)
                            violate MaxSkew(1).
                            - if MaxSkew is 2, incoming pod can be scheduled onto any zone.
                            When `whenUnsatisfiable=ScheduleAnyway`, it is used to give higher precedence
                            to topologies that satisfy it.
                            It's a required field. Default value is 1 and 0 is not allowed.
                          format: int32
                          type: integer
                        minDomains:
                          description: |-
                            MinDomains indicates a minimum number of eligible domains.
                            When the number of eligible domains with matching topology keys is less than minDomains,
                            Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                            And when the number of eligible domains with matching topology keys equals or greater than minDomains,
                            this value has no effect on scheduling.
                            As a result, when the number of eligible domains is less than minDomains,
                            scheduler won't schedule more than maxSkew Pods to those domains.
                            If value is nil, the constraint behaves as if MinDomains is equal to 1.
                            Valid values are integers greater than 0.
                            When value is not nil, WhenUnsatisfiable must be DoNotSchedule.

                            For example, in a 3-zone cluster, MaxSkew is set to 2, MinDomains is set to 5 and pods with the same
                            labelSelector spread as 2/2/2:
                            | zone1 | zone2 | zone3 |
                            |  P P  |  P P  |  P P  |
                            The number of domains is less than 5(MinDomains), so "global minimum" is treated as 0.
                            In this situation, new pod with the same labelSelector cannot be scheduled,
                            because computed skew will be 3(3 - 0) if new Pod is scheduled to any of the three zones,
                            it will violate MaxSkew.
                          format: int32
                          type: integer
                        nodeAffinityPolicy:
                          description: |-
                            NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                            when calculating pod topology spread skew. Options are:
                            - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                            - Ignore: nodeAffinity/nodeSelector are ignored. All nodes are included in the calculations.

                            If this value is nil, the behavior is equivalent to the Honor policy.
                          type: string
                        nodeTaintsPolicy:
                          description: |-
                            NodeTaintsPolicy indicates how we will treat node taints when calculating
                            pod topology spread skew. Options are:
                            - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                            has a toleration, are included.
                            - Ignore: node taints are ignored. All nodes are included.

                            If this value is nil, the behavior is equivalent to the Ignore policy.
                          type: string
                        topologyKey:
                          description: |-
                            TopologyKey is the key of node labels. Nodes that have a label with this key
                            and identical values are considered to be in the same topology.
                            We consider each <key, value> as a "bucket", and try to put balanced number
                            of pods into each bucket.
                            We define a domain as a particular instance of a topology.
                            Also, we define an eligible domain as a domain whose nodes meet the requirements of
                            nodeAffinityPolicy and nodeTaintsPolicy.
                            e.g. If TopologyKey is "kubernetes.io/hostname", each Node is a domain of that topology.
                            And, if TopologyKey is "topology.kubernetes.io/zone", each zone is a domain of that topology.
                            It's a required field.
                          type: string
                        whenUnsatisfiable:
                          description: |-
                            WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                            the spread constraint.
                            - DoNotSchedule (default) tells the scheduler not to schedule it.
                            - ScheduleAnyway tells the scheduler to schedule the pod in any location,
                              but giving higher precedence to topologies that would help reduce the
                              skew.
                            A constraint is considered "Unsatisfiable" for an incoming pod
                            if and only if every possible node assignment for that pod would violate
                            "MaxSkew" on some topology.
                            For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same
                            labelSelector spread as 3/1/1:
                            | zone1 | zone2 | zone3 |
                            | P P P |   P   |   P   |
                            If WhenUnsatisfiable is set to DoNotSchedule, incoming pod can only be scheduled
                            to zone2(zone3) to become 3/2/1(3/1/2) as ActualSkew(2-1) on zone2(zone3) satisfies
                            MaxSkew(1). In other words, the cluster can still be imbalanced, but scheduler
                            won't make it *more* imbalanced.
                            It's a required field.
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  volumeMounts:
                    description: VolumeMounts are added to the postgres container.
                    items:
                      description: VolumeMount describes a mounting of a Volume within
                        a container.
                      properties:
                        bindMountOptions:
                          description: |-
                            bindMountOptions is the list of additional bind mount options to apply when
                            mounting this volume into the container. Allowed values are noexec,
                            nodev, and nosuid. These are Linux mount options and have no effect on
                            Windows nodes.
                            This field is not supported with image volumes.
                            This is an alpha field and requires enabling the VolumeBindMountOptions feature gate.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: set
                        mountPath:
                          description: Path within the container at which the volume
                            should be mounted.
                          type: string
                        mountPropagation:
                          description: |-
                            mountPropagation determines how mounts are propagated from the host
                            to container and the other way around.
                            When not set, MountPropagationNone is used.
                            This field is beta in 1.10.
                            When RecursiveReadOnly is set to IfPossible or to Enabled, MountPropagation must be None or unspecified
                            (which defaults to None).
                          type: string
                        name:
                          description: This must match the Name of a Volume.
                          type: string
                        readOnly:
                          description: |-
                            Mounted read-only if true, read-write otherwise (false or unspecified).
                            Defaults to false.
                          type: boolean
                        recursiveReadOnly:
                          description: |-
                            RecursiveReadOnly specifies whether read-only mounts should be handled
                            recursively.

                            If ReadOnly is false, this field has no meaning and must be unspecified.

                            If ReadOnly is true, and this field is set to Disabled, the mount is not made
                            recursively read-only.  If this field is set to IfPossible, the mount is made
                            recursively read-only, if it is supported by the container runtime.  If this
                            field is set to Enabled, the mount is made recursively read-only if it is
                            supported by the container runtime, otherwise the pod will not be started and
                            an error will be generated to indicate the reason.

                            If this field is set to IfPossible or Enabled, MountPropagation must be set to
                            None (or be unspecified, which defaults to None).

                            If this field is not specified, it is treated as an equivalent of Disabled.
                          type: string
                        subPath:
                          description: |-
                            Path within the volume from which the container's volume should be mounted.
                            Defaults to "" (volume's root).
                          type: string
                        subPathExpr:
                          description: |-
                            Expanded path within the volume from which the container's volume should be mounted.
                            Behaves similarly to SubPath but environment variable references $(VAR_NAME) are expanded using the container's environment.
                            Defaults to "" (volume's root).
                            SubPathExpr and SubPath are mutually exclusive.
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  volumes:
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              pooler:
                description: Pooler, if present, runs PgBouncer, which hides switchovers
                  from clients.
                properties:
                  drainTimeout:
                    description: |-
                      DrainTimeout is how long a planned change of leader waits for running
                      transactions, while new ones are held. It defaults to 3s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be between 500ms and 15s
                      rule: duration(self) >= duration('500ms') && duration(self)
                        <= duration('15s')
                  image:
                    description: Image has pgbouncer 1.18 or later in its PATH. The
                      operator has a default.
                    pattern: ^\S*$
                    type: string
                  instances:
                    description: Instances is the number of pods. It defaults to 2.
                    format: int32
                    maximum: 50
                    minimum: 1
                    type: integer
                  mode:
                    description: |-
                      Mode says how long a client keeps a server's connection. It defaults to
                      transaction, the only one in which a switchover causes no error.
                    enum:
                    - transaction
                    - session
                    type: string
                  parameters:
                    additionalProperties:
                      description: ParameterValue is a setting as PostgreSQL reads
                        it.
                      x-kubernetes-preserve-unknown-fields: true
                    description: Parameters are settings of pgbouncer.ini, such as
                      default_pool_size.
                    maxProperties: 100
                    type: object
                  pod:
                    description: |-
                      Placement says where pods other than the members' run. The priority class, the
                      pull secrets and the user are those of spec.pod. The operator checks affinity,
                      whose schema would make the CRD too large for kubectl apply.
                    properties:
                      affinity:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      tolerations:
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                                Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict). Zero and
                                negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  replicas:
                    description: |-
                      Replicas, if present, runs it in front of the standbys too, under the
                      Service NAME-pooler-repl. It shares only the image with the first.
                    properties:
                      instances:
                        description: Instances is the number of pods. It defaults
                          to 2.
                        format: int32
                        maximum: 50
                        minimum: 1
                        type: integer
                      mode:
                        description: |-
                          Mode says how long a client keeps a server's connection. It defaults to
                          transaction, the only one in which a switchover causes no error.
                        enum:
                        - transaction
                        - session
                        type: string
                      parameters:
                        additionalProperties:
                          description: ParameterValue is a setting as PostgreSQL reads
                            it.
                          x-kubernetes-preserve-unknown-fields: true
                        description: Parameters are settings of pgbouncer.ini, such
                          as default_pool_size.
                        maxProperties: 100
                        type: object
                      pod:
                        description: |-
                          Placement says where pods other than the members' run. The priority class, the
                          pull secrets and the user are those of spec.pod. The operator checks affinity,
                          whose schema would make the CRD too large for kubectl apply.
                        properties:
                          affinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            type: object
                          tolerations:
                            items:
                              description: |-
                                The pod this Toleration is attached to tolerates any taint that matches
                                the triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: |-
                                    Effect indicates the taint effect to match. Empty means match all taint effects.
                                    When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: |-
                                    Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                    If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                  type: string
                                operator:
                                  description: |-
                                    Operator represents a key's relationship to the value.
                                    Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                    Exists is equivalent to wildcard for value, so that a pod can
                                    tolerate all taints of a particular category.
                                    Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                                  type: string
                                tolerationSeconds:
                                  description: |-
                                    TolerationSeconds represents the period of time the toleration (which must be
                                    of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                    it is not set, which means tolerate the taint forever (do not evict). Zero and
                                    negative values will be treated as 0 (evict immediately) by the system.
                                  format: int64
                                  type: integer
                                value:
                                  description: |-
                                    Value is the taint value the toleration matches to.
                                    If the operator is Exists, the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      resources:
                        description: Resources are those of the pgbouncer container.
                        properties:
                          claims:
                            description: |-
                              Claims lists the names of resources, defined in spec.resourceClaims,
                              that are used by this container.

                              This field depends on the
                              DynamicResourceAllocation feature gate.

                              This field is immutable. It can only be set for containers.
                            items:
                              description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                              properties:
                                name:
                                  description: |-
                                    Name must match the name of one entry in pod.spec.resourceClaims of
                                    the Pod where this field is used. It makes that resource available
                                    inside a container.
                                  type: string
                                request:
                                  description: |-
                                    Request is the name chosen for a request in the referenced claim.
                                    If empty, everything from the claim is made available, otherwise
                                    only the result of this request.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          limits:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            description: |-
                              Limits describes the maximum amount of compute resources allowed.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                          requests:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            description: |-
                              Requests describes the minimum amount of compute resources required.
                              If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                              otherwise to an implementation-defined value. Requests cannot exceed Limits.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                        type: object
                      service:
                        description: Service holds the settings of one Service.
                        properties:
                          allowedSourceRanges:
                            description: AllowedSourceRanges are the CIDRs that a
                              load balancer admits.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          type:
                            description: Type defaults to ClusterIP.
                            enum:
                            - ClusterIP
                            - NodePort
                            - LoadBalancer
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .allowedSourceRanges
                          message: needs type LoadBalancer
                          rule: '!has(self.allowedSourceRanges) || self.allowedSourceRanges.size()
                            == 0 || (has(self.type) && self.type == ''LoadBalancer'')'
                      sessionAffinity:
                        description: |-
                          SessionAffinity is that of the Service. ClientIP keeps a client with one pod, so that
                          its cancel requests reach its queries. It is the default unless the Service is a
                          LoadBalancer, since some clouds refuse it there.
                        enum:
                        - ClientIP
                        - None
                        type: string
                    type: object
                  resources:
                    description: Resources are those of the pgbouncer container.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  service:
                    description: Service holds the settings of one Service.
                    properties:
                      allowedSourceRanges:
                        description: AllowedSourceRanges are the CIDRs that a load
                          balancer admits.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      type:
                        description: Type defaults to ClusterIP.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .allowedSourceRanges
                      message: needs type LoadBalancer
                      rule: '!has(self.allowedSourceRanges) || self.allowedSourceRanges.size()
                        == 0 || (has(self.type) && self.type == ''LoadBalancer'')'
                  sessionAffinity:
                    description: |-
                      SessionAffinity is that of the Service. ClientIP keeps a client with one pod, so that
                      its cancel requests reach its queries. It is the default unless the Service is a
                      LoadBalancer, since some clouds refuse it there.
                    enum:
                    - ClientIP
                    - None
                    type: string
                type: object
              resources:
                description: |-
                  Resources are those of the postgres container. PostgreSQL's memory
                  settings default from the memory limit.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              restore:
                description: Restore asks for a restore in place.
                properties:
                  sequence:
                    description: |-
                      Sequence starts a restore when it is raised, and only then. So the request
                      can stay in Git, be reverted, or be there when the resource is created.
                    format: int64
                    minimum: 1
                    type: integer
                  storage:
                    description: Storage is one of spec.backup's, and defaults to
                      the first.
                    type: string
                  target:
                    description: 'Target is a point in a cluster''s history: by default,
                      the latest.'
                    properties:
                      archive:
                        description: |-
                          Archive names one where the storage has several. By default the newest that
                          reaches the target is used.
                        pattern: ^[0-9a-z]{1,20}-[0-9]{1,20}$
                        type: string
                      lsn:
                        description: LSN keeps the WAL before it.
                        pattern: ^[0-9A-Fa-f]{1,8}/[0-9A-Fa-f]{1,8}$
                        type: string
                      restorePoint:
                        description: RestorePoint is a name given to pg_create_restore_point.
                          Of several, the last counts.
                        maxLength: 63
                        type: string
                      time:
                        description: |-
                          Time keeps the commits up to then. It needs a time zone, as in
                          2027-01-31T09:30:00Z or as PostgreSQL prints it.
                        maxLength: 64
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: must have only one of time, lsn and restorePoint
                      rule: '[has(self.time), has(self.lsn), has(self.restorePoint)].filter(x,
                        x).size() <= 1'
                required:
                - sequence
                type: object
              rollout:
                description: Rollout tunes how a change reaches the members.
                properties:
                  provingTime:
                    description: |-
                      ProvingTime is how long a member that was changed must run well before the
                      next is taken. It defaults to 20s. A crash stops the rollout even with 0s.
                    pattern: ^([0-9]{1,9}[dhms]){1,4}$
                    type: string
                type: object
              services:
                description: Services says how a cluster is exposed.
                properties:
                  members:
                    description: Members, if present, gives each member a Service
                      of its own name.
                    properties:
                      allowedSourceRanges:
                        description: AllowedSourceRanges are the CIDRs that a load
                          balancer admits.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      type:
                        description: Type defaults to ClusterIP.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .allowedSourceRanges
                      message: needs type LoadBalancer
                      rule: '!has(self.allowedSourceRanges) || self.allowedSourceRanges.size()
                        == 0 || (has(self.type) && self.type == ''LoadBalancer'')'
                  primary:
                    description: Primary is the Service for writes, named after the
                      cluster.
                    properties:
                      allowedSourceRanges:
                        description: AllowedSourceRanges are the CIDRs that a load
                          balancer admits.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      type:
                        description: Type defaults to ClusterIP.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .allowedSourceRanges
                      message: needs type LoadBalancer
                      rule: '!has(self.allowedSourceRanges) || self.allowedSourceRanges.size()
                        == 0 || (has(self.type) && self.type == ''LoadBalancer'')'
                  replicas:
                    description: Replicas is the Service of the streaming standbys,
                      NAME-repl.
                    properties:
                      allowedSourceRanges:
                        description: AllowedSourceRanges are the CIDRs that a load
                          balancer admits.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      type:
                        description: Type defaults to ClusterIP.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .allowedSourceRanges
                      message: needs type LoadBalancer
                      rule: '!has(self.allowedSourceRanges) || self.allowedSourceRanges.size()
                        == 0 || (has(self.type) && self.type == ''LoadBalancer'')'
                type: object
              source:
                description: Source, if present, fills a new cluster in place of initdb.
                properties:
                  backup:
                    description: BackupSource names another cluster's backups, which
                      need not exist any more.
                    properties:
                      azure:
                        description: Azure is a container of Azure Blob Storage.
                        properties:
                          account:
                            pattern: ^[a-z0-9]{3,24}$
                            type: string
                          container:
                            pattern: ^[a-z0-9][-a-z0-9]{1,61}[a-z0-9]$
                            type: string
                          credentialsSecret:
                            description: |-
                              CredentialsSecret names a Secret with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN.
                              Without it the pod's workload identity is used, or else the node's managed identity.
                            type: string
                          endpoint:
                            description: Endpoint is the account's URL. It defaults
                              to https://ACCOUNT.blob.core.windows.net.
                            pattern: ^https?://[^\s@?#]+$
                            type: string
                        required:
                        - account
                        - container
                        type: object
                      cluster:
                        description: Cluster and Namespace are those that made the
                          backups. They default to this resource's.
                        maxLength: 52
                        type: string
                      encryptionSecret:
                        description: |-
                          EncryptionSecret holds age identities, by default under the key key.txt. The
                          first encrypts, and any decrypts.
                        properties:
                          key:
                            description: Key defaults to password, username, ca.crt
                              or queries.yaml, whichever is being read.
                            maxLength: 253
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      gcs:
                        description: GCS is a bucket of Google Cloud Storage.
                        properties:
                          bucket:
                            maxLength: 222
                            minLength: 3
                            type: string
                          credentialsSecret:
                            description: |-
                              CredentialsSecret names a Secret with a service account's key in key.json. Without it
                              the pod's workload identity is used.
                            type: string
                          endpoint:
                            description: Endpoint is a URL with no path. It defaults
                              to Google's own.
                            pattern: ^https?://[^\s/@]+/?$
                            type: string
                        required:
                        - bucket
                        type: object
                      namespace:
                        maxLength: 63
                        type: string
                      prefix:
                        maxLength: 512
                        type: string
                      s3:
                        description: S3 is a bucket of Amazon's, or of a service that
                          works like it.
                        properties:
                          bucket:
                            maxLength: 63
                            minLength: 3
                            type: string
                          ca:
                            description: CA holds the certificates that verify the
                              endpoint, in place of the public ones.
                            properties:
                              configMapKeyRef:
                                description: KeyReference names one key of a Secret
                                  or a ConfigMap in the resource's namespace.
                                properties:
                                  key:
                                    description: Key defaults to password, username,
                                      ca.crt or queries.yaml, whichever is being read.
                                    maxLength: 253
                                    type: string
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              secretKeyRef:
                                description: KeyReference names one key of a Secret
                                  or a ConfigMap in the resource's namespace.
                                properties:
                                  key:
                                    description: Key defaults to password, username,
                                      ca.crt or queries.yaml, whichever is being read.
                                    maxLength: 253
                                    type: string
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: must have one of secretKeyRef and configMapKeyRef
                              rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                          credentialsSecret:
                            description: |-
                              CredentialsSecret names a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
                              and perhaps AWS_SESSION_TOKEN. Without it the pod's own identity is used.
                            type: string
                          endpoint:
                            description: Endpoint is a URL with no path. It defaults
                              to https://s3.amazonaws.com.
                            pattern: ^https?://[^\s/@]+/?$
                            type: string
                          kmsKeyID:
                            description: KMSKeyID names the key for aws:kms, in place
                              of the account's default.
                            maxLength: 2048
                            type: string
                          pathStyle:
                            description: PathStyle puts the bucket in the path and
                              not in the host name.
                            type: boolean
                          region:
                            description: Region is asked of the service if it is left
                              out.
                            maxLength: 64
                            type: string
                          serverSideEncryption:
                            description: |-
                              ServerSideEncryption is asked for with each file, as some buckets' policies demand.
                              Without it the bucket's own default applies.
                            enum:
                            - AES256
                            - aws:kms
                            type: string
                        required:
                        - bucket
                        type: object
                      target:
                        description: 'Target is a point in a cluster''s history: by
                          default, the latest.'
                        properties:
                          archive:
                            description: |-
                              Archive names one where the storage has several. By default the newest that
                              reaches the target is used.
                            pattern: ^[0-9a-z]{1,20}-[0-9]{1,20}$
                            type: string
                          lsn:
                            description: LSN keeps the WAL before it.
                            pattern: ^[0-9A-Fa-f]{1,8}/[0-9A-Fa-f]{1,8}$
                            type: string
                          restorePoint:
                            description: RestorePoint is a name given to pg_create_restore_point.
                              Of several, the last counts.
                            maxLength: 63
                            type: string
                          time:
                            description: |-
                              Time keeps the commits up to then. It needs a time zone, as in
                              2027-01-31T09:30:00Z or as PostgreSQL prints it.
                            maxLength: 64
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: must have only one of time, lsn and restorePoint
                          rule: '[has(self.time), has(self.lsn), has(self.restorePoint)].filter(x,
                            x).size() <= 1'
                      volume:
                        description: BackupVolume is a claim that every member can
                          mount at once.
                        properties:
                          claimName:
                            minLength: 1
                            type: string
                        required:
                        - claimName
                        type: object
                      workers:
                        description: |-
                          Workers is how many files are compressed and moved at once. By default it is twice
                          the cores, and at most 6. Each takes up to 32 MiB of the agent's container.
                        format: int32
                        maximum: 64
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: must have one of s3, azure, gcs and volume
                      rule: '[has(self.s3), has(self.azure), has(self.gcs), has(self.volume)].filter(x,
                        x).size() == 1'
                  cluster:
                    description: Cluster is a running Postgresql in this namespace.
                    maxLength: 52
                    type: string
                  delay:
                    description: |-
                      Delay is how long a standby cluster waits before it replays a commit, up to 24d. It has all the WAL
                      meanwhile, and a promotion replays that first.
                    pattern: ^([0-9]{1,9}[dhms]){1,4}$
                    type: string
                  empty:
                    description: |-
                      Empty asks for an empty cluster, even if its storages hold backups under its name.
                      With no source at all, a new cluster waits when it finds such backups.
                    type: boolean
                  import:
                    description: Import, if present, copies by dump and restore, and
                      so works from an older version.
                    properties:
                      cutOver:
                        description: 'CutOver ends an online import: the source''s
                          databases are closed to clients, and this cluster opens.'
                        type: boolean
                      databases:
                        description: Databases default to all.
                        items:
                          type: string
                        maxItems: 500
                        type: array
                        x-kubernetes-list-type: set
                      online:
                        description: |-
                          Online lets the source take writes meanwhile. The cluster follows it by logical replication, and takes
                          no writers until CutOver.
                        type: boolean
                    type: object
                  server:
                    description: |-
                      Server is any PostgreSQL. Its login needs REPLICATION, or for an import the
                      right to read all that is to be copied.
                    properties:
                      ca:
                        description: |-
                          CA holds the certificates that verify the server. Without it, spec.external
                          logs in only by SCRAM, and never sends a password in clear or as an MD5 hash.
                        properties:
                          configMapKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                          secretKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: must have one of secretKeyRef and configMapKeyRef
                          rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      database:
                        description: Database is one to which the administrator can
                          connect. It defaults to postgres.
                        maxLength: 63
                        type: string
                      host:
                        description: Host is a DNS name or an IP address.
                        maxLength: 253
                        minLength: 1
                        type: string
                      password:
                        description: ValueSource is a key of either a Secret or a
                          ConfigMap.
                        properties:
                          configMapKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                          secretKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: must have one of secretKeyRef and configMapKeyRef
                          rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      port:
                        description: Port defaults to 5432.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      sslMode:
                        description: |-
                          SSLMode defaults to verify-full if ca is given, and otherwise to require.
                          To disable TLS needs spec.unsafe.plainConnections.
                        enum:
                        - disable
                        - require
                        - verify-ca
                        - verify-full
                        type: string
                      username:
                        description: |-
                          Username and Password are those of a role: for spec.external, one with
                          CREATEROLE and CREATEDB.
                        properties:
                          configMapKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                          secretKeyRef:
                            description: KeyReference names one key of a Secret or
                              a ConfigMap in the resource's namespace.
                            properties:
                              key:
                                description: Key defaults to password, username, ca.crt
                                  or queries.yaml, whichever is being read.
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: must have one of secretKeyRef and configMapKeyRef
                          rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                    required:
                    - host
                    - password
                    - username
                    type: object
                  standby:
                    description: |-
                      Standby keeps following the source, read-only. Setting it on a cluster that takes writes demotes
                      that. Clearing it promotes the cluster, once the source has been demoted and all its WAL is here.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: 'must have one of backup, cluster and server, or empty:
                    true'
                  rule: '[has(self.backup), has(self.cluster), has(self.server), has(self.empty)
                    && self.empty].filter(x, x).size() == 1'
              storage:
                default: {}
                description: |-
                  Storage says where each member keeps its data: in a claim, unless emptyDir or
                  hostPath is given.
                properties:
                  className:
                    description: ClassName is the storage class. Changing it replaces
                      the members one at a time.
                    maxLength: 253
                    type: string
                  emptyDir:
                    description: EmptyDir keeps data only as long as the pod. It needs
                      spec.unsafe.emptyDir.
                    type: object
                  growTo:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      GrowTo is the size up to which the claims grow by themselves, by half each time that one is 80% full.
                      The spec's size stays as it is. An arbiter's claim does not grow so.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  hostPath:
                    description: HostPath keeps data on the node. It needs spec.unsafe.hostPath.
                    properties:
                      path:
                        description: |-
                          Path must exist and be writable by the pod's user. Each member works in
                          NAMESPACE/MEMBER below it.
                        maxLength: 1024
                        pattern: ^/.+
                        type: string
                        x-kubernetes-validations:
                        - message: cannot be changed, since the data would not move
                          rule: self == oldSelf
                    required:
                    - path
                    type: object
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 10Gi
                    description: Size can be raised if the storage class allows it.
                      Lowering it replaces the members one at a time.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be at least 256Mi; give a unit, as in 10Gi
                      rule: '!quantity(string(self)).isLessThan(quantity(''256Mi''))'
                  wal:
                    description: WAL is a second claim, for the write-ahead log. Adding
                      or removing it replaces the members one at a time.
                    properties:
                      className:
                        description: ClassName is the storage class. Changing it replaces
                          the members one at a time.
                        maxLength: 253
                        type: string
                      growTo:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          GrowTo is the size up to which the claims grow by themselves, by half each time that one is 80% full.
                          The spec's size stays as it is. An arbiter's claim does not grow so.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        default: 10Gi
                        description: Size can be raised if the storage class allows
                          it. Lowering it replaces the members one at a time.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be at least 256Mi; give a unit, as in 10Gi
                          rule: '!quantity(string(self)).isLessThan(quantity(''256Mi''))'
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must be only one of a claim (className, wal), emptyDir
                    and hostPath
                  rule: '[has(self.emptyDir), has(self.hostPath), has(self.className)
                    || has(self.wal)].filter(x, x).size() <= 1'
                - message: emptyDir and hostPath cannot be added or removed, since
                    the data would not move
                  rule: has(self.emptyDir) == has(oldSelf.emptyDir) && has(self.hostPath)
                    == has(oldSelf.hostPath)
              store:
                description: |-
                  Store says where members agree on a leader: in the Kubernetes API, unless etcd
                  is given.
                properties:
                  etcd:
                    description: Etcd says how to reach an etcd cluster.
                    properties:
                      credentialsSecret:
                        description: CredentialsSecret names a Secret with the keys
                          username and password.
                        type: string
                      endpoints:
                        description: Endpoints are client URLs, such as https://etcd-0.etcd:2379.
                        items:
                          pattern: ^https?://[^\s/@]+/?$
                          type: string
                        maxItems: 20
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      prefix:
                        description: Prefix defaults to /howdah. The cluster's keys
                          are under PREFIX/NAMESPACE/NAME/.
                        maxLength: 256
                        type: string
                      tlsSecret:
                        description: TLSSecret names a Secret with ca.crt, or tls.crt
                          and tls.key, or all three.
                        type: string
                    required:
                    - endpoints
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .prefix
                      message: cannot be changed, since members on different stores
                        could elect two leaders
                      rule: has(self.prefix) == has(oldSelf.prefix) && (!has(self.prefix)
                        || self.prefix == oldSelf.prefix)
                type: object
              superuser:
                description: Superuser holds what can be chosen for the role postgres.
                properties:
                  passwordSecret:
                    description: PasswordSecret holds the password. Without it, one
                      is generated.
                    properties:
                      key:
                        description: Key defaults to password, username, ca.crt or
                          queries.yaml, whichever is being read.
                        maxLength: 253
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      optional:
                        description: |-
                          Optional has a password generated if the Secret does not exist, where
                          otherwise the cluster would wait. If the Secret goes, its password stays.
                        type: boolean
                    required:
                    - name
                    type: object
                type: object
              tls:
                description: |-
                  TLS says where certificates come from: by default, from two CAs that the
                  operator keeps.
                properties:
                  caLifetime:
                    description: CALifetime is that of the operator's CAs. It defaults
                      to 3650d.
                    pattern: ^([0-9]{1,9}[dhms]){1,4}$
                    type: string
                  extraNames:
                    description: |-
                      ExtraNames are DNS names and IP addresses for the server's certificate,
                      beside those of the Services.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: set
                  internalSecret:
                    description: |-
                      InternalSecret names a Secret with the same keys, by which members know each
                      other. Its certificate is for servers and clients, with the common name
                      howdah_replication and the DNS name peer.howdah.internal. Its CA must sign
                      nothing else.
                    type: string
                  issuer:
                    description: Issuer has cert-manager issue the certificate that
                      clients see.
                    properties:
                      group:
                        description: Group defaults to cert-manager.io.
                        type: string
                      kind:
                        description: Kind defaults to Issuer; ClusterIssuer is the
                          other usual one.
                        type: string
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  lifetime:
                    description: |-
                      Lifetime is that of a certificate, which is renewed after two thirds of it.
                      It defaults to 90d.
                    pattern: ^([0-9]{1,9}[dhms]){1,4}$
                    type: string
                  serverSecret:
                    description: ServerSecret names a Secret with tls.crt, tls.key
                      and ca.crt, for clients to see.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: must have only one of serverSecret and issuer
                  rule: '!has(self.serverSecret) || !has(self.issuer)'
              unsafe:
                description: Unsafe opts in to settings that endanger data or secrecy.
                properties:
                  dropUnarchivedWAL:
                    description: |-
                      DropUnarchivedWAL gives up WAL that a storage has not taken once it fills a
                      quarter of the volume. That keeps the cluster up, and cuts the restorable range.
                    type: boolean
                  emptyDir:
                    description: EmptyDir allows spec.storage.emptyDir.
                    type: boolean
                  hostPath:
                    description: HostPath allows spec.storage.hostPath, and hostPath
                      among spec.pod.volumes.
                    type: boolean
                  nonDurableParameters:
                    description: |-
                      NonDurableParameters allows parameters that can lose or damage committed
                      data, such as fsync=off.
                    type: boolean
                  plainConnections:
                    description: PlainConnections admits clients without TLS.
                    type: boolean
                  trustAuthentication:
                    description: TrustAuthentication allows the method trust in spec.hba.
                    type: boolean
                type: object
              upgrade:
                description: Upgrade says how a higher spec.version is reached.
                properties:
                  hold:
                    description: |-
                      Hold keeps the writers on the old version in an online upgrade, while the Service NAME-preview
                      serves reads on the new one.
                    type: boolean
                  method:
                    description: |-
                      Method Online moves the writers to a second set of members, and InPlace stops the primary for as long
                      as pg_upgrade takes. Without a method the upgrade is online if the check allows that, and otherwise waits.
                    enum:
                    - Online
                    - InPlace
                    type: string
                  wayBack:
                    description: |-
                      WayBack is how long the old version is kept up to date after the writers have moved, so that setting
                      spec.version back moves them back. The default is 1h.
                    pattern: ^([0-9]{1,9}[dhms]){1,4}$
                    type: string
                type: object
              users:
                description: Users are the roles to keep in place.
                items:
                  description: |-
                    User is a role. If it can log in, its credentials are in a Secret. One that is
                    taken out of the spec keeps its role, and can no longer log in.
                  properties:
                    bypassRLS:
                      type: boolean
                    connectionLimit:
                      description: ConnectionLimit is the most sessions at a time.
                        The default, -1, is no limit.
                      format: int32
                      minimum: -1
                      type: integer
                    createDatabase:
                      type: boolean
                    createRole:
                      type: boolean
                    ensure:
                      description: Ensure, if absent, drops the role unless something
                        depends on it. It acts once.
                      enum:
                      - present
                      - absent
                      type: string
                    inherit:
                      description: Inherit is true unless it is given.
                      type: boolean
                    login:
                      description: Login is true unless it is given. A role without
                        it gets no Secret.
                      type: boolean
                    memberOf:
                      description: MemberOf names roles to join, such as shop_writer
                        or pg_monitor.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: set
                    name:
                      description: Name is the role's name in PostgreSQL.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: is reserved
                        rule: '!(self in [''postgres'', ''public'', ''none'']) &&
                          !self.startsWith(''pg_'') && !self.startsWith(''howdah_'')'
                    parameters:
                      additionalProperties:
                        description: ParameterValue is a setting as PostgreSQL reads
                          it.
                        x-kubernetes-preserve-unknown-fields: true
                      description: Parameters are the defaults of the role's sessions.
                      maxProperties: 1000
                      type: object
                    passwordSecret:
                      description: PasswordSecret holds the password. Without it,
                        one is generated.
                      properties:
                        key:
                          description: Key defaults to password, username, ca.crt
                            or queries.yaml, whichever is being read.
                          maxLength: 253
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                        optional:
                          description: |-
                            Optional has a password generated if the Secret does not exist, where
                            otherwise the cluster would wait. If the Secret goes, its password stays.
                          type: boolean
                      required:
                      - name
                      type: object
                    replication:
                      type: boolean
                    rotation:
                      description: Rotation replaces the generated password.
                      properties:
                        every:
                          description: |-
                            Every is the time between rotations, as in 30d. Without it they happen
                            only on request.
                          pattern: ^([0-9]{1,9}[dhms]){1,4}$
                          type: string
                        overlap:
                          description: |-
                            Overlap is how long the old credentials go on working. It defaults to 24h,
                            or to half of every if that is less.
                          pattern: ^([0-9]{1,9}[dhms]){1,4}$
                          type: string
                      type: object
                    secretNamespaces:
                      description: |-
                        SecretNamespaces get a copy of the user's Secret, if their annotation
                        howdah.dev/accept-secrets-from names this namespace.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: set
                    superuser:
                      type: boolean
                    validUntil:
                      description: ValidUntil is when the password stops working,
                        as in 2030-01-01T00:00:00Z.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .rotation
                    message: cannot be combined with passwordSecret, whose owner chooses
                      the password
                    rule: '!has(self.passwordSecret) || !has(self.rotation)'
                maxItems: 2000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              version:
                default: 18
                description: Version is PostgreSQL's major version. Raising it upgrades
                  the cluster, as spec.upgrade says.
                format: int32
                maximum: 18
                minimum: 15
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .durability.acks
              message: must be less than spec.instances, since only standbys acknowledge
              rule: '!has(self.durability) || self.durability.acks < self.instances
                || (has(self.durability.mode) && self.durability.mode == ''async'')
                || (self.durability.acks == 1 && (!has(self.durability.mode) || self.durability.mode
                == ''quorum''))'
            - fieldPath: .members
              message: at least one member must be allowed to lead
              rule: '!has(self.members) || self.members.filter(m, m.ordinal < self.instances
                && has(m.neverLead) && m.neverLead).size() < self.instances'
            - fieldPath: .storage.hostPath
              message: needs spec.unsafe.hostPath, since the data stays behind when
                a pod moves
              rule: '!has(self.storage) || !has(self.storage.hostPath) || (has(self.unsafe)
                && has(self.unsafe.hostPath) && self.unsafe.hostPath)'
            - fieldPath: .storage.emptyDir
              message: needs spec.unsafe.emptyDir, since the data is deleted with
                the pods
              rule: '!has(self.storage) || !has(self.storage.emptyDir) || (has(self.unsafe)
                && has(self.unsafe.emptyDir) && self.unsafe.emptyDir)'
            - fieldPath: .hibernate
              message: would delete the data, which is in an emptyDir
              rule: '!has(self.storage) || !has(self.storage.emptyDir) || !has(self.hibernate)
                || !self.hibernate'
            - fieldPath: .store
              message: cannot be changed, since members on different stores could
                elect two leaders
              rule: (has(self.store) && has(self.store.etcd)) == (has(oldSelf.store)
                && has(oldSelf.store.etcd))
            - fieldPath: .external
              message: cannot be added or removed, since the data would not move
              rule: has(self.external) == has(oldSelf.external)
          status:
            default:
              observedGeneration: 0
            description: PostgresqlStatus is what the operator last saw.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drill:
                description: DrillStatus describes the restore drills.
                properties:
                  backup:
                    type: string
                  duration:
                    type: string
                  failure:
                    type: string
                  lastEnded:
                    description: LastEnded is when the last one did, and Failure says
                      why it failed, if it did.
                    format: date-time
                    type: string
                  lastStarted:
                    format: date-time
                    type: string
                  lastSuccess:
                    description: LastSuccess, Duration and Backup are those of the
                      last that succeeded.
                    format: date-time
                    type: string
                type: object
              instances:
                description: Instances is the number of pods.
                format: int32
                type: integer
              leader:
                description: Leader is the member that takes writes.
                type: string
              members:
                items:
                  description: MemberStatus describes one member.
                  properties:
                    arbiter:
                      description: Arbiter is true of the member that keeps only WAL.
                      type: boolean
                    exempt:
                      description: Exempt is true of a standby that is no voter because
                        others are on further nodes or zones.
                      type: boolean
                    lagBytes:
                      description: |-
                        LagBytes is the WAL that a streaming standby has yet to replay, rounded
                        down to 0 or to 16 MiB times a power of two.
                      format: int64
                      type: integer
                    message:
                      type: string
                    name:
                      type: string
                    node:
                      type: string
                    outdated:
                      description: Outdated is true while the pod differs from the
                        spec.
                      type: boolean
                    pendingRestart:
                      description: PendingRestart names the parameters that wait for
                        a restart.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      description: Reason and Message say what the member is doing
                        or waiting for.
                      type: string
                    role:
                      description: Role is primary, standby, starting, stopped or
                        unknown.
                      type: string
                    streaming:
                      description: Streaming is true of a standby that receives the
                        leader's WAL.
                      type: boolean
                    voter:
                      description: Voter is true of a standby that may acknowledge
                        commits.
                      type: boolean
                  required:
                  - name
                  - role
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              mode:
                description: |-
                  Mode is the durability mode that is in force, as the leader reports it. It is
                  empty while there is no leader.
                enum:
                - quorum
                - strict
                - async
                type: string
              notices:
                description: Notices are what a person should know of a cluster that
                  goes on serving.
                items:
                  description: Notice lasts for as long as what it describes.
                  properties:
                    members:
                      description: Members are those that report it. There are none
                        if it is the operator's own.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    message:
                      type: string
                    reason:
                      type: string
                    warning:
                      description: Warning is true if one of Howdah's promises does
                        not hold meanwhile.
                      type: boolean
                  required:
                  - message
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              objects:
                description: |-
                  Objects are the StatefulSet, Services, claims and Secrets of the cluster,
                  and any other object that is not as it should be.
                items:
                  description: ObjectStatus describes one Kubernetes object of the
                    cluster.
                  properties:
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    state:
                      description: State is Ready, Pending, Resizing, Retained, Terminating,
                        Conflict or Refused.
                      type: string
                  required:
                  - kind
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: |-
                  ObservedGeneration is the generation that this status describes, or 0
                  before the operator has seen the resource.
                format: int64
                type: integer
              origin:
                description: OriginStatus says where a cluster's data came from.
                properties:
                  accepted:
                    description: Accepted is true once this resource has served the
                      data.
                    type: boolean
                  source:
                    description: Source describes the spec.source that made the data.
                      It is empty while that is not known.
                    type: string
                required:
                - accepted
                type: object
              phase:
                description: Phase sums up the conditions in a word.
                type: string
              requests:
                description: Requests are the annotations that have been taken up.
                items:
                  description: |-
                    RequestStatus ties an annotation to the state that it was made in, so that it
                    is acted on once.
                  properties:
                    annotation:
                      type: string
                    discard:
                      description: Discard holds the UIDs of the pod and claims that
                        a replacement deletes.
                      items:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    expires:
                      description: Expires is when a forced promotion that has not
                        begun is given up.
                      format: date-time
                      type: string
                    phase:
                      description: |-
                        Phase is Pending, Running, Completed or Skipped. It is empty until the request has
                        reached the ledger of operations.
                      type: string
                    refused:
                      description: Refused says why nothing is done.
                      type: string
                    restart:
                      description: Restart identifies the postmasters that a restart
                        is to end.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    step:
                      description: Step is the one that an operation of several steps
                        has reached.
                      type: string
                    term:
                      description: Term is the one that a switchover or forced promotion
                        is to end.
                      format: int64
                      type: integer
                    value:
                      type: string
                  required:
                  - annotation
                  - value
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              restore:
                description: RestoreStatus describes the last restore in place that
                  was asked for.
                properties:
                  asked:
                    format: date-time
                    type: string
                  member:
                    description: Member is the one that restores, and then leads.
                    type: string
                  message:
                    type: string
                  phase:
                    description: WorkPhase is that of a backup or a restore.
                    type: string
                  previousArchive:
                    description: |-
                      PreviousArchive has the history that the restore leaves, up to its last commit.
                      To undo the restore, name it as the target.archive of another.
                    type: string
                  sequence:
                    format: int64
                    type: integer
                required:
                - asked
                - phase
                - sequence
                type: object
              rollout:
                description: Rollout has the members that are yet to be changed, or
                  that were changed and are watched.
                items:
                  description: RolloutMember is a member's part in a rollout.
                  properties:
                    before:
                      description: Before identifies the pod, agent and postmaster
                        that it had when that became due.
                      type: string
                    changedPod:
                      description: ChangedPod is the pod in which it has had a change,
                        and must prove itself.
                      type: string
                    crash:
                      description: Crash describes its first crash after the change,
                        which has stopped the rollout.
                      type: string
                    crashParameters:
                      description: CrashParameters is a digest of spec.parameters
                        at that crash. Other parameters get another try.
                      type: string
                    due:
                      description: 'Due lists what it has yet to get: a new Pod, a
                        new Agent, new Storage, or a restart for its Settings.'
                      items:
                        description: Change is one thing that a rollout does to a
                          member.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    earlierCrash:
                      description: EarlierCrash is its last crash before the change,
                        which does not count against that.
                      format: date-time
                      type: string
                    name:
                      type: string
                    wellSince:
                      description: WellSince is when it began to do all that it should
                        after the change.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              selector:
                description: Selector matches the members' pods.
                type: string
              source:
                description: Source is present in a standby cluster.
                properties:
                  lagBytes:
                    description: 'LagBytes is the source''s WAL that has not been
                      replayed: 0, or 16 MiB times a power of two.'
                    format: int64
                    type: integer
                  lagSeconds:
                    description: LagSeconds is how old the data may be. It goes on
                      rising while the source is silent.
                    format: int64
                    type: integer
                  message:
                    description: Message says why the source does not answer. The
                      bytes then go by its last answer.
                    type: string
                  unreceivedBytes:
                    description: UnreceivedBytes is the part of it that has not arrived,
                      and that a forced promotion would lose.
                    format: int64
                    type: integer
                type: object
              standbys:
                description: Standbys sums up the other members, with their lag, in
                  one line.
                type: string
              storages:
                description: Storages are those of spec.backup.
                items:
                  description: StorageStatus describes one storage of spec.backup.
                  properties:
                    archive:
                      description: Archive is the folder that the cluster writes to.
                      type: string
                    lastBackup:
                      format: date-time
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    restorable:
                      description: Restorable is absent while no backup leads to the
                        present.
                      properties:
                        from:
                          format: date-time
                          type: string
                        to:
                          description: |-
                            To moves with commits, once a minute. While WAL is archived, the true end
                            is less than a minute ago.
                          format: date-time
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    scheduled:
                      description: Scheduled is the time up to which the schedules
                        have been acted on.
                      format: date-time
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              term:
                description: Term rises with every election.
                format: int64
                type: integer
              upgrade:
                description: Upgrade is present from when spec.version is raised.
                properties:
                  bothImages:
                    description: BothImages is true while the members' pods are to
                      have the images of both versions.
                    type: boolean
                  from:
                    description: Release is a major version of PostgreSQL in an image.
                    properties:
                      image:
                        description: Image is empty for the operator's default.
                        type: string
                      version:
                        format: int32
                        type: integer
                    required:
                    - version
                    type: object
                  message:
                    type: string
                  moved:
                    description: Moved is when its writers were first seen on the
                      new version.
                    format: date-time
                    type: string
                  order:
                    description: Order names this upgrade to the members.
                    type: string
                  request:
                    description: Request is the value that howdah.dev/check-upgrade
                      had when the order was last seen not to have failed.
                    type: string
                  spares:
                    description: Spares is the number of members that an online upgrade
                      adds, and zero in any other.
                    format: int32
                    type: integer
                  step:
                    description: |-
                      Step is Checking, CheckFailed, WaitingForMethod, PreparingPods, Waiting, Converting, Copying,
                      CatchingUp, Held, Moving, Reversible, MovingBack, Finishing, Completed, Failed, TakenBack or Withdrawn.
                    type: string
                  to:
                    description: Release is a major version of PostgreSQL in an image.
                    properties:
                      image:
                        description: Image is empty for the operator's default.
                        type: string
                      version:
                        format: int32
                        type: integer
                    required:
                    - version
                    type: object
                required:
                - from
                - order
                - step
                - to
                type: object
              upgradeCheck:
                description: UpgradeCheck is the last one, whether for that or for
                  the annotation howdah.dev/check-upgrade.
                properties:
                  ended:
                    description: Ended is absent while it runs, and Message then says
                      what it waits for.
                    format: date-time
                    type: string
                  generation:
                    description: Generation and Request are the resource's, and the
                      value of howdah.dev/check-upgrade, when it began.
                    format: int64
                    type: integer
                  message:
                    type: string
                  notOnline:
                    description: NotOnline says why the upgrade cannot be an online
                      one.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  obstacles:
                    description: Obstacles keep the upgrade from beginning.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  pauseSeconds:
                    description: PauseSeconds is how long writes are expected to pause
                      in an upgrade in place.
                    format: int64
                    type: integer
                  request:
                    type: string
                  to:
                    description: Release is a major version of PostgreSQL in an image.
                    properties:
                      image:
                        description: Image is empty for the operator's default.
                        type: string
                      version:
                        format: int32
                        type: integer
                    required:
                    - version
                    type: object
                  warnings:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - generation
                - to
                type: object
              userFailures:
                description: UserFailures are the declared users and databases that
                  are not in place.
                items:
                  description: UserFailure is a declared entry that could not be brought
                    about.
                  properties:
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                  required:
                  - kind
                  - message
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              version:
                description: Version is the major version of the data.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 52 lower-case letters, digits and
            dashes, start with a letter and not end with a dash
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.instances
        statusReplicasPath: .status.instances
      status: {}
