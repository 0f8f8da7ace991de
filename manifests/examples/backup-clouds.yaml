# kubectl create secret generic azure --from-literal=AZURE_STORAGE_KEY=...
# kubectl create secret generic gcs --from-file=key.json
# With a workload identity, leave credentialsSecret out.
apiVersion: howdah.dev/v1
kind: Postgresql
metadata: {name: shop}
spec:
  version: 15
  storage: {size: 1Gi}
  users: [{name: app}]
  databases: [{name: shop, owner: app}]
  backup:
    storages:
      - name: azure
        azure: {account: shopbackups, container: backups, credentialsSecret: azure}
      - name: google
        gcs: {bucket: shop-backups, credentialsSecret: gcs}
    schedules:
      - {cron: "0 * * * *"}
      - {cron: "0 3 * * 0", type: Full}
    retention: {age: 30d}
