---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: postgresqlbackups.howdah.dev
spec:
  group: howdah.dev
  names:
    kind: PostgresqlBackup
    listKind: PostgresqlBackupList
    plural: postgresqlbackups
    shortNames:
    - hpgb
    singular: postgresqlbackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.storage
      name: Storage
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.type
      name: Type
      type: string
    - jsonPath: .status.percent
      name: Percent
      type: integer
    - jsonPath: .status.sizeBytes
      name: Bytes
      type: integer
    - jsonPath: .status.restorable.from
      name: From
      type: string
    - jsonPath: .status.restorable.to
      name: To
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          PostgresqlBackup asks for one backup, and runs once under its name. Deleting it leaves the
          backup in its storage.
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
            description: PostgresqlBackupSpec says what to back up, and where to.
            properties:
              cluster:
                description: Cluster is a Postgresql in the same namespace.
                maxLength: 52
                minLength: 1
                type: string
              storage:
                description: Storage is one of its spec.backup.storages, and defaults
                  to the first.
                maxLength: 30
                type: string
              type:
                description: |-
                  Type, if left out, is Incremental unless the chain of backups is long. A backup that has
                  nothing to build on is Full in any case.
                enum:
                - Full
                - Incremental
                type: string
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: cannot be changed; make another PostgresqlBackup
              rule: self == oldSelf
          status:
            description: PostgresqlBackupStatus is how a backup is going, or how it
              went.
            properties:
              archive:
                description: Archive and ID name its folders in the storage.
                type: string
              ended:
                format: date-time
                type: string
              id:
                type: string
              member:
                type: string
              message:
                type: string
              parent:
                type: string
              percent:
                format: int32
                type: integer
              phase:
                description: Phase is Pending, Running, Completed, Failed, Expired
                  or Skipped.
                type: string
              restorable:
                description: Restorable runs from its end to the next backup's, or
                  to the newest archived commit.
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
              sizeBytes:
                description: SizeBytes is that of the data, and StoredBytes what the
                  backup has added to the storage.
                format: int64
                type: integer
              started:
                format: date-time
                type: string
              storage:
                type: string
              storedBytes:
                format: int64
                type: integer
              type:
                description: Type is what it has turned out to be, and Parent is the
                  ID of the backup that an Incremental one builds on.
                enum:
                - Full
                - Incremental
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
