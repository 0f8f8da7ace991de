package zalando

import (
	"slices"
	"strings"
)

// homes lists, for each part of a manifest, the keys that people put elsewhere.
var homes = []struct{ path, keys string }{
	{"metadata", "name namespace labels annotations"},
	{"spec", `teamId numberOfInstances postgresql volume users databases preparedDatabases resources patroni dockerImage allowedSourceRanges
		enableConnectionPooler enableReplicaConnectionPooler connectionPooler enableLogicalBackup logicalBackupSchedule logicalBackupRetention
		nodeAffinity tolerations topologySpreadConstraints sidecars initContainers env additionalVolumes tls standby clone maintenanceWindows
		enableMasterLoadBalancer enableReplicaLoadBalancer enableMasterPoolerLoadBalancer enableReplicaPoolerLoadBalancer podAnnotations
		serviceAnnotations masterServiceAnnotations replicaServiceAnnotations podPriorityClassName spiloRunAsUser spiloRunAsGroup spiloFSGroup`},
	{"spec.postgresql", "version parameters"},
	{"spec.volume", "size storageClass"},
	{"spec.resources", "requests limits"},
	{"spec.patroni", "pg_hba initdb slots synchronous_mode synchronous_mode_strict synchronous_node_count"},
	{"spec.connectionPooler", "mode maxDBConnections"},
	{"spec.preparedDatabases.NAME", "extensions schemas defaultUsers"},
}

// folded is the same for a key in any case, with or without underscores.
func folded(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// noteUnread names every key that the conversion has not looked at.
func noteUnread(v *value) {
	if v.settled {
		return
	}
	for _, child := range v.children {
		switch {
		case child.read:
			noteUnread(child)
		case placeholder.MatchString(child.key):
			child.refuse(unrendered)
		default:
			child.note("not carried over: the Zalando operator has no such field here, so it had no effect; %s", advice(child.key))
		}
	}
}

func advice(key string) string {
	for _, home := range homes {
		keys := strings.Fields(home.keys)
		if at := slices.IndexFunc(keys, func(known string) bool { return folded(known) == folded(key) }); at >= 0 {
			return "if " + home.path + "." + keys[at] + " is meant, write that and import again"
		}
	}
	return "check its spelling and indentation, or take it out"
}
