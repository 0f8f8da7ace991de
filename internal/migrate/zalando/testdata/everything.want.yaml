apiVersion: howdah.dev/v1
kind: Postgresql
metadata:
  annotations:
    owner: sales
  labels:
    team: acid
    tier: gold
  name: acid-shop
  namespace: default
spec:
  backup:
    retention:
      count: 14
    schedules:
    - cron: 0 2 * * 0
    storages:
    - name: s3
      prefix: howdah
      s3:
        bucket: vault
        credentialsSecret: acid-shop-s3
        endpoint: https://s3.example.com
        pathStyle: true
  databases:
  - defaultRoles: true
    encoding: UTF8
    extensions:
    - name: pg_trgm
      schema: public
    - name: postgis
      schema: gis
    locale: de_DE.UTF-8
    name: books
    schemas:
    - name: gis
    - defaultRoles: true
      name: loans
  - encoding: UTF8
    locale: de_DE.UTF-8
    name: shop
    owner: app_user
  durability:
    acks: 2
    mode: strict
  hba:
  - hostssl replication standby all md5
  - 'hostssl all +staff all ldap ldapserver=ldap ldapbindpasswd="HUSH #now"'
  - hostssl shop all 10.0.0.0 255.0.0.0 md5
  - host all all all reject
  instances: 3
  maintenanceWindows:
  - duration: 5h0m0s
    start: "01:00"
  - days:
    - Sat
    duration: 1h30m0s
    start: "23:30"
  parameters:
    jit: "off"
    max_connections: "204"
    shared_preload_libraries: pg_stat_statements,auto_explain
    work_mem: 16MB
  pod:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: disks
              operator: Gt
              values:
              - "1"
    annotations:
      vault.example.com/template: '{{ with secret "db" }}{{ .Data }}{{ end }}'
    env:
    - name: TZ
      value: Europe/Berlin
    initContainers:
    - command:
      - sh
      - -c
      - echo ${HOME}
      image: busybox
      name: install-extra
      resources: {}
    labels:
      team: acid
    priorityClassName: high
    runAsUser: 101
    sidecars:
    - env:
      - name: POD_NAME
        valueFrom:
          fieldRef:
            fieldPath: metadata.name
      - name: POD_NAMESPACE
        valueFrom:
          fieldRef:
            fieldPath: metadata.namespace
      - name: POSTGRES_USER
        valueFrom:
          secretKeyRef:
            key: username
            name: acid-shop.postgres
      - name: POSTGRES_PASSWORD
        valueFrom:
          secretKeyRef:
            key: password
            name: acid-shop.postgres
      - name: TOKEN
        value: HUSH
      - name: PASS
        valueFrom:
          secretKeyRef:
            key: password
            name: acid-shop.app-user.584ad191a3
      image: exporter:1
      name: exporter
      ports:
      - containerPort: 9187
        name: exporter
      readinessProbe:
        httpGet:
          port: exporter
      resources: {}
      volumeMounts:
      - mountPath: /queries
        name: data-extra
        subPathExpr: $(POD_NAME)
    tolerations:
    - key: postgres
      operator: Exists
      tolerationSeconds: 30
    topologySpreadConstraints:
    - labelSelector:
        matchLabels:
          app.kubernetes.io/component: postgres
          app.kubernetes.io/instance: acid-shop
          app.kubernetes.io/managed-by: howdah
      maxSkew: 1
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
    volumeMounts:
    - mountPath: /queries
      name: data-extra
      subPathExpr: $(POD_NAME)
    volumes:
    - configMap:
        defaultMode: 416
        name: queries
      name: data-extra
  pooler:
    instances: 4
    mode: session
    parameters:
      default_pool_size: "10"
      max_client_conn: "10000"
      max_db_connections: "20"
      reserve_pool_size: "5"
    pod:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: disks
                operator: Gt
                values:
                - "1"
      annotations:
        vault.example.com/template: '{{ with secret "db" }}{{ .Data }}{{ end }}'
      labels:
        team: acid
      tolerations:
      - key: postgres
        operator: Exists
        tolerationSeconds: 30
    replicas:
      instances: 4
      mode: session
      parameters:
        default_pool_size: "10"
        max_client_conn: "10000"
        max_db_connections: "20"
        reserve_pool_size: "5"
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - key: disks
                  operator: Gt
                  values:
                  - "1"
        annotations:
          vault.example.com/template: '{{ with secret "db" }}{{ .Data }}{{ end }}'
        labels:
          team: acid
        tolerations:
        - key: postgres
          operator: Exists
          tolerationSeconds: 30
      resources:
        limits:
          memory: 100Mi
      service:
        allowedSourceRanges:
        - 10.0.0.0/8
        annotations:
          also: replicas
          for: all
        type: LoadBalancer
    resources:
      limits:
        memory: 100Mi
    service:
      annotations:
        for: master
      type: NodePort
  resources:
    limits:
      cpu: "2"
      hugepages-2Mi: 128Mi
      memory: 6Gi
    requests:
      cpu: 500m
      memory: 6Gi
  services:
    primary:
      allowedSourceRanges:
      - 10.0.0.0/8
      annotations:
        for: master
      type: LoadBalancer
    replicas:
      annotations:
        also: replicas
        for: all
      type: NodePort
  source:
    server:
      host: origin.example.com
      password:
        secretKeyRef:
          name: standby.acid-shop.credentials.postgresql.acid.zalan.do
      port: 5433
      sslMode: require
      username:
        secretKeyRef:
          name: standby.acid-shop.credentials.postgresql.acid.zalan.do
    standby: true
  storage:
    className: fast
    size: 20Gi
  superuser:
    passwordSecret:
      name: postgres.acid-shop.credentials.postgresql.acid.zalan.do
      optional: true
  tls:
    serverSecret: shop-tls
  users:
  - createDatabase: true
    inherit: false
    name: app_user
    passwordSecret:
      name: app-user.acid-shop.credentials.postgresql.acid.zalan.do
      optional: true
  - login: false
    name: watchers
  - memberOf:
    - books_loans_owner
    name: books_loans_owner_user
    parameters:
      search_path: '"$user", "loans"'
    passwordSecret:
      name: books-loans-owner-user.acid-shop.credentials.postgresql.acid.zalan.do
      optional: true
    secretNamespaces:
    - library
  - memberOf:
    - books_loans_writer
    name: books_loans_writer_user
    parameters:
      search_path: '"$user", "loans"'
    passwordSecret:
      name: books-loans-writer-user.acid-shop.credentials.postgresql.acid.zalan.do
      optional: true
    secretNamespaces:
    - library
  - memberOf:
    - books_loans_reader
    name: books_loans_reader_user
    parameters:
      search_path: '"$user", "loans"'
    passwordSecret:
      name: books-loans-reader-user.acid-shop.credentials.postgresql.acid.zalan.do
      optional: true
    secretNamespaces:
    - library
  version: 17
