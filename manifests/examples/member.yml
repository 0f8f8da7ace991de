# One member outside Kubernetes: agent run member.yml
scope: shop
name: shop-1
restapi:
  listen: 0.0.0.0:8008
  connect_address: 10.0.0.1:8008
  # Whoever has this login can run programs as the database's user. Choose your own password.
  authentication: {username: admin, password: change-me-first}
etcd3:
  hosts: [10.0.0.1:2379, 10.0.0.2:2379, 10.0.0.3:2379]
bootstrap:
  dcs:
    synchronous_mode: true
    postgresql:
      parameters: {max_connections: 200}
  initdb: [{encoding: UTF8}]
postgresql:
  listen: 0.0.0.0:5432
  connect_address: 10.0.0.1:5432
  data_dir: /var/lib/postgresql/shop
  bin_dir: /usr/lib/postgresql/15/bin
  authentication:
    superuser: {username: postgres, password: change-me}
    replication: {username: replicator, password: change-me-too}
