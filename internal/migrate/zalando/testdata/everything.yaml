# Every field of the spec. HUSH marks what must never reach a remark.
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata:
  name: acid-shop
  namespace: default
  labels: {tier: gold}
  annotations: {acid.zalan.do/controller: second, owner: sales}
spec:
  teamId: acid
  numberOfInstances: 3
  dockerImage: ghcr.io/zalando/spilo-17:4.0-p2
  postgresql:
    version: "17"
    parameters:
      work_mem: 16MB
      jit: "off"
      primary_conninfo: password=HUSH
      shared_preload_libraries: bg_mon, pg_stat_statements, auto_explain
  volume: {size: 20Gi, storageClass: fast, iops: 3000, throughput: 125, type: gp3, subPath: pg, isSubPathExpr: false, selector: {matchLabels: {a: b}}}
  resources:
    requests: {cpu: 500m, memory: 6Gi}
    limits: {cpu: "2", memory: 6Gi, hugepages-2Mi: 128Mi}
  users:
    app_user: [CREATEDB, noinherit]
    watchers: [nologin]
  usersWithSecretRotation: [app_user]
  usersWithInPlaceSecretRotation: [app_user]
  usersIgnoringSecretRotation: [watchers]
  databases: {shop: app_user}
  preparedDatabases:
    books:
      secretNamespace: library
      extensions: {pg_trgm: public, postgis: gis}
      schemas:
        gis: {defaultRoles: false}
        loans: {defaultUsers: true}
  patroni:
    initdb: {encoding: UTF8, locale: de_DE.UTF-8, data-checksums: "true", auth-host: md5}
    pg_hba:
      - local all all trust
      - hostssl replication standby all md5
      - 'hostssl all +staff all ldap ldapserver=ldap ldapbindpasswd="HUSH #now"'
      - hostssl shop all 10.0.0.0 255.0.0.0 md5 # the office
    ttl: 30
    loop_wait: 10
    retry_timeout: 10
    maximum_lag_on_failover: 33554432
    failsafe_mode: true
    synchronous_mode: true
    synchronous_mode_strict: true
    synchronous_node_count: 2
    slots: {feed: {type: logical, database: shop, plugin: pgoutput}}
  enableMasterLoadBalancer: true
  enableReplicaLoadBalancer: false
  enableMasterNodePort: false
  masterNodePort: 30001
  enableReplicaNodePort: true
  replicaNodePort: 30002
  allowedSourceRanges: [10.0.0.0/8]
  serviceAnnotations: {for: all}
  masterServiceAnnotations: {for: master}
  replicaServiceAnnotations: {also: replicas}
  enableConnectionPooler: true
  enableReplicaConnectionPooler: true
  enableMasterPoolerLoadBalancer: false
  enableReplicaPoolerLoadBalancer: true
  enableMasterPoolerNodePort: true
  masterPoolerNodePort: 30003
  enableReplicaPoolerNodePort: false
  replicaPoolerNodePort: 30004
  connectionPooler: {numberOfInstances: 4, mode: session, schema: pooler, user: pooler, dockerImage: bouncer, maxDBConnections: 80, resources: {limits: {memory: 100Mi}}}
  enableLogicalBackup: true
  logicalBackupSchedule: 30 0 * * *
  logicalBackupRetention: 3 months
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: disks, operator: Gt, values: ["1"]}]
  tolerations: [{key: postgres, operator: Exists, tolerationSeconds: 30}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {cluster-name: acid-shop}}}]
  podPriorityClassName: high
  schedulerName: other
  podAnnotations: {vault.example.com/template: '{{ with secret "db" }}{{ .Data }}{{ end }}'}
  spiloRunAsUser: 101
  spiloRunAsGroup: 103
  spiloFSGroup: 103
  enableShmVolume: false
  livenessProbe: {httpGet: {path: /liveness, port: 8008}}
  env:
    - {name: TZ, value: Europe/Berlin}
    - {name: WALG_S3_PREFIX, value: s3://vault/spilo/acid-shop}
    - {name: AWS_ENDPOINT, value: https://s3.example.com}
    - {name: AWS_S3_FORCE_PATH_STYLE, value: "true"}
    - {name: AWS_ACCESS_KEY_ID, value: HUSH-id}
    - {name: AWS_SECRET_ACCESS_KEY, value: HUSH-key}
    - {name: WALG_LIBSODIUM_KEY, value: HUSH}
    - {name: BACKUP_SCHEDULE, value: 0 2 * * 7}
    - {name: BACKUP_NUM_TO_RETAIN, value: "14"}
  envFrom: [{secretRef: {name: more}}]
  initContainers: [{name: install, image: busybox, command: [sh, -c, 'echo ${HOME}']}]
  sidecars:
    - name: exporter
      image: exporter:1
      ports: [{name: exporter, containerPort: 9187}]
      readinessProbe: {httpGet: {port: exporter}}
      volumeMounts: [{name: dshm, mountPath: /dev/shm}]
      env:
        - {name: TOKEN, value: HUSH}
        - {name: PASS, valueFrom: {secretKeyRef: {name: app-user.acid-shop.credentials.postgresql.acid.zalan.do, key: password}}}
  additionalVolumes:
    - {name: data, mountPath: /queries, subPath: $(POD_NAME), isSubPathExpr: true, targetContainers: [all], volumeSource: {configMap: {name: queries, defaultMode: 0640}}}
  tls: {secretName: shop-tls, certificateFile: tls.crt, privateKeyFile: tls.key, caFile: ca.crt, caSecretName: shop-ca}
  standby: {standby_host: origin.example.com, standby_port: "5433", standby_primary_slot_name: shop}
  clone: {cluster: acid-origin, s3_access_key_id: HUSH, s3_secret_access_key: HUSH}
  maintenanceWindows: ["01:00-06:00", "Sat:23:30-1:00"]
  streams: [{applicationId: feed, database: shop, tables: {t: {eventType: t}}}]
