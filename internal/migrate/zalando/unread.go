package zalando

import (
	"slices"
	"strings"
)

// properPlaces lists, for each part of a manifest, its keys that people often put elsewhere.
var properPlaces = []struct{ path, keys string }{
	{"metadata", "name namespace labels annotations"},
	{"spec", `teamId numberOfInstances postgresql volume users databases preparedDatabases resources patroni
		dockerImage allowedSourceRanges enableConnectionPooler enableReplicaConnectionPooler connectionPooler
		enableLogicalBackup logicalBackupSchedule logicalBackupRetention nodeAffinity tolerations
		topologySpreadConstraints sidecars initContainers env additionalVolumes tls standby clone maintenanceWindows
		enableMasterLoadBalancer enableReplicaLoadBalancer enableMasterPoolerLoadBalancer
		enableReplicaPoolerLoadBalancer podAnnotations serviceAnnotations masterServiceAnnotations
		replicaServiceAnnotations podPriorityClassName spiloRunAsUser spiloRunAsGroup spiloFSGroup`},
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
	if v.handled {
		return
	}
	for _, child := range v.children {
		switch {
		case child.read:
			noteUnread(child)
		case placeholder.MatchString(child.key):
			child.refuse(unrendered)
		default:
			child.note("not carried over: the Zalando operator has no such field here, so it had no effect; %s",
				advice(child.key))
		}
	}
}

func advice(key string) string {
	isMeant := func(known string) bool { return folded(known) == folded(key) }
	for _, place := range properPlaces {
		keys := strings.Fields(place.keys)
		if at := slices.IndexFunc(keys, isMeant); at >= 0 {
			return "if " + place.path + "." + keys[at] + " is meant, write that and import again"
		}
	}
	return "check its spelling and indentation, or take it out"
}
