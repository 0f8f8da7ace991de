{{/*
The metadata of one of the operator's objects, from a list of its name and its namespace.
Names leave the release out, so that Helm refuses a second operator for the same namespaces.
*/}}
{{- define "howdah.metadata" -}}
metadata:
  name: {{ first . }}
  {{- range rest . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {app.kubernetes.io/name: howdah-operator}
{{- end }}

{{/* What the operator may do wherever it watches. */}}
{{- define "howdah.rules" -}}
rules:
  - {apiGroups: [howdah.dev], resources: [postgresqls], verbs: [get, list, watch]}
  - {apiGroups: [howdah.dev], resources: [postgresqlbackups], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [howdah.dev], resources: [postgresqls/status, postgresqlbackups/status], verbs: [update]}
  # Some API servers ask for delete of whoever changes an object's owner.
  - {apiGroups: [""], resources: [services, secrets, serviceaccounts], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [statefulsets, deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create, patch, delete]}
  # It creates these for restore drills, and while a volume for the WAL is added, when their StatefulSet cannot.
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
  # Only to grant it to the poolers, which take a pod on a lost node out of their Service.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [get, create, patch, delete]}
  - {apiGroups: [monitoring.coreos.com], resources: [podmonitors], verbs: [get, list, watch, create, patch, delete]}
  # For the members' zones, and to see whether there is only one node. A Role cannot give this.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  # To see that a class exists before a member gives up its claims for it. A Role cannot give this either.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # To see whether one accepts a user's Secret.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # It needs update, and the restricted endpoints of OpenShift, only to grant them to the agents.
  - {apiGroups: [""], resources: [configmaps, endpoints], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [""], resources: [endpoints/restricted], verbs: [create]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
{{- end }}
