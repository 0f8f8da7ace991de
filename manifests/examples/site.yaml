apiVersion: howdah.dev/v1
kind: Postgresql
metadata: {name: shop}
spec:
  version: 15
  storage: {size: 1Gi}
  users:
    - {name: app, passwordSecret: {name: passwords, key: app}}
    - name: other_site
      replication: true
      memberOf: [howdah_replication]
      passwordSecret: {name: passwords, key: other_site}
  databases: [{name: shop, owner: app}]
  source:
    standby: true
    server:
      host: shop.east.example.com
      username: {secretKeyRef: {name: other-site}}
      password: {secretKeyRef: {name: passwords, key: other_site}}
      ca: {secretKeyRef: {name: other-site}}
      sslMode: verify-ca
