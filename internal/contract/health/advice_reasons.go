package health

// adviceOnReasons covers the reasons that reasons.go spells.
var adviceOnReasons = map[Reason]advice{
	ReasonNotHeard: {
		cause: "The member's host or agent is down, or cut off from the others. It cannot vote meanwhile.",
		next: "Check the host and agent of {member}. If its data is gone for good, and another member leads: " +
			"howdah reinit {target} --member {member}",
		nextOnHosts: "Check the host and agent of {member}. " +
			"If its data is gone for good, and another member leads, start its agent with an empty data directory.",
	},
	ReasonNotReachable: {
		cause: "The other members hear this one, but this command does not.",
		next:  "Check the way from here, or from the API server, to the agent's port of {member}.",
	},
	ReasonNotStreaming: {
		cause: "A standby becomes a voter once it streams and has caught up.",
		next:  ifLong,
	},
	ReasonOldTerm: {
		cause: "The member is cut off and has not heard of the election. It stops itself within the lease.",
		next:  "Mend the network of {member}, and keep clients away from it until then.",
	},
	ReasonPendingRestart: {
		cause: "A changed parameter takes effect only when PostgreSQL starts.",
		next: "The operator does that within a maintenance window. Elsewhere, or to do it now: " +
			"howdah restart {target}",
	},
	ReasonStoreUnreachable: {
		cause: "The store, which is the Kubernetes API or etcd, is down or out of reach. " +
			"A member cannot take over without it.",
		next: "Mend the store, or the way to it from {member}. Leave the leader running meanwhile.",
	},
	ReasonPodMissing: {
		cause: "The StatefulSet has not made the pod, as when a quota or Pod Security forbids it.",
		next:  "If it lasts, read the events: " + events,
	},
	ReasonPodTerminating: {
		cause: "The pod is being deleted. On a lost node that never ends by itself.",
		next: "Wait. If the node is gone for good, delete the Node; if its volume is too: " +
			"howdah reinit {target} --member {member}",
	},
	ReasonPodStarting: {
		cause: "The pod exists, and its agent has not reported yet.",
		next:  "Wait. If it lasts: " + describe,
	},
	ReasonPodNotReady: {
		cause: "One of the pod's containers is starting or failing, or its node is lost.",
		next:  describe,
	},
	ReasonUnschedulable: {
		cause: "No node has room for the pod, suits its constraints, or can reach its volume.",
		next: "Add room, a StorageClass or a volume, as the message says, or revert the change that asks for more. " +
			"If the volume's node is gone for good: howdah reinit {target} --member {member}",
	},
	ReasonContainerWaiting: {
		cause: "The kubelet cannot start a container, as when a Secret, a volume or a program is missing.",
		next:  "Supply what the message names, or take it out of the spec: " + edit + "\nMore is in: " + describe,
	},
	ReasonImageUnavailable: {
		cause: "The image does not exist, or the node cannot reach its registry or log in to it.",
		next: "Correct the image's name, or add spec.pod.imagePullSecrets: " + edit +
			"\nThe image of the containers install and agent is the operator's --agent-image.",
	},
	ReasonContainerCrashing: {
		cause: "A container keeps exiting, and the kubelet waits longer before each try.",
		next: "Read why, and mend it or revert the change that broke it: " +
			"kubectl logs {member} {namespace} --all-containers --tail=20",
	},
	ReasonSidecarFailing: {
		cause: "A container of spec.pod.sidecars does not run. That keeps the pod out of the standbys' Service.",
		next:  "Mend the sidecar, or take it out: " + edit,
	},
	ReasonKilledForMemory: {
		cause: "A container went over its memory limit, or its host ran out of memory. " +
			"The finding goes after 15 minutes without a kill, or with the pod.",
		next: "Raise the limit, which for PostgreSQL is spec.resources.limits.memory, " +
			"or lower shared_buffers, work_mem or max_connections: " + edit,
		nextOnHosts: "Give {member} more memory, or lower shared_buffers, work_mem or max_connections.",
	},
	ReasonMemoryOvercommitted: {
		cause: "The cluster had these settings before they were refused. It is killed if it comes to use them in full.",
		next:  "Raise the limit, or lower the parameter that is named: " + edit,
	},
	ReasonNodeLost: {
		cause: "The node is down, or cut off from the API server.",
		next: "Bring the node back. If it is gone for good with its volume, and another member leads: " +
			"howdah reinit {target} --member {member}",
	},
	ReasonNotReporting: {
		cause: "The agent cannot write to the ConfigMap of reports, from which the operator makes the status.",
		next: "Lift what keeps {member} from writing, such as a network or admission policy. " +
			"If the ConfigMap is at fault, have it made anew: kubectl delete configmap {name}-reports {namespace}",
	},

	ReasonHibernated: {
		cause: "The members have been stopped on request. Their volumes are kept.",
		next:  `kubectl patch postgresql {target} --type merge -p '{"spec": {"hibernate": false}}'`,
	},
	ReasonNoLeader: {
		cause: "No member serves as the primary, and none has said why yet.",
		next:  "Ask again in a few seconds. If it lasts, read: {logs}",
	},
	ReasonNotPublished: {
		cause: "The leader writes its own address into the Service's EndpointSlice, and has not managed to.",
		next: "Check that the leader reaches the API server. The error is in: " +
			"howdah logs {target} --container agent",
	},
	ReasonCopyingSource: {
		cause: "A new cluster gets its data from spec.source before it serves.",
		next:  "Wait, and follow it with: howdah status {target} --watch",
	},
	ReasonSourceFailed: {
		cause:       "The data of spec.source could not be had. It is tried again.",
		next:        "Mend the source, its credentials or the target: " + edit,
		nextOnHosts: "Mend the source or its credentials. The error is in: {log}",
	},
	ReasonSyncingUsers: {
		cause: "The declared users and databases have changed, and are being applied.",
		next:  "Wait. If it lasts, look for a session that holds a lock on them.",
	},
	ReasonUsersFailed: {
		cause: "PostgreSQL refused a declared user or database. The other entries are in place.",
		next:  "Mend the entry, or what is in its way in the database. It is tried again every 30 s.",
	},
	ReasonConnectionFailed: {
		cause: "The operator cannot log in to the server of spec.external.",
		next:  "Check its host, port, login and CA, and the way there from the operator's pod.",
	},
	ReasonStatefulSetMissing: {
		cause: "The operator has not made the StatefulSet, or it was deleted.",
		next:  "Mend any other finding: the operator then makes it.",
	},
	ReasonPodsNotReady: {
		cause: "Not every pod has passed its readiness probe yet.",
		next:  "Wait. If it lasts, look for a failing sidecar: " + events,
	},
	ReasonCertificateExpiring: {
		cause: "The certificate has not been renewed. Clients and standbys refuse one that has ended.",
		next:  "Check that the operator runs, and renew any certificate that you or cert-manager supply.",
	},
	ReasonOperatorBehind: {
		cause: "The operator is down or has not caught up. Failover works without it; " +
			"edits, requests, schedules and the standbys' Service wait.",
		next: "If it lasts, check that the operator runs and watches this namespace: " +
			"kubectl get pods --all-namespaces -l app.kubernetes.io/name=howdah-operator",
	},

	ReasonInvalidSpec: {
		cause: "The spec cannot be acted on. Any pods keep running as they were, and rollouts wait. " +
			"Certificates and backups go on under the last valid spec, if the operator has one.",
		next: "Do as the message says, or correct the field that is named: " + edit,
	},
	ReasonInvalidSecret: {
		cause: "A Secret that the cluster needs has content that cannot be used.",
		next:  "Correct the Secret that is named. The operator notices by itself.",
	},
	ReasonWaitingForSecret: {
		cause: "The spec names a Secret, ConfigMap or key that does not exist.",
		next:  "Create it in the cluster's namespace, or correct the name: " + edit,
	},
	ReasonWaitingForNamespace: {
		cause: "A user's Secret is to be copied to a namespace that is missing or has not agreed.",
		next:  "Have that namespace's owner add this one to its annotation howdah.dev/accept-secrets-from.",
	},
	ReasonCertManagerMissing: {
		cause: "spec.tls.issuer is set, and cert-manager's resources do not exist.",
		next:  "Install cert-manager, or take the issuer out: " + edit,
	},
	ReasonSettingsRejected: {
		cause: "A parameter or the hba rules were refused. The last good ones stay in force, and a new cluster " +
			"has none: it runs without your parameters, or without your rules.",
		next: "Correct the setting that is named, or add the rule that is given.",
	},
	ReasonServerShared: {
		cause: "This resource is a copy, and spec.external names the server that its original manages. " +
			"Both would set the same passwords.",
		next: "Point it at another server, or follow the message if the original is gone: " + edit,
	},
	ReasonConflict: {
		cause: "An object with a name or labels that the cluster needs belongs to someone else, and is left alone.",
		next:  "Remove or rename the object that is named.",
	},
	ReasonKubeletTooOld: {
		cause: "A kubelet older than 1.32 does not restart the agent with its new image. " +
			"The pod is left running with the old agent, and the rollout waits.",
		next: "Upgrade the node to Kubernetes 1.32 or later, or delete the pod that is named.",
	},
	ReasonRolloutStopped: {
		cause: "A member crashed after it was changed, so the others are left as they were.",
		next: "Revert or correct the change: " + edit +
			"\nIf the change is not to blame, delete the pod of the member that crashed, and the rollout goes on.",
	},
	ReasonRefused: {
		cause: "The API server refused an object, as a quota, an admission policy or a missing right makes it do.",
		next: "Lift what the message names, or change the spec to suit it. " +
			"If a claim cannot grow, take the size back, or give a className whose volumes can be that large.",
	},

	ReasonScalingDown: {
		cause: "There are to be fewer members. The last ones stop leading and voting before they go.",
		next:  nothing,
	},
	ReasonReplacingPod: {
		cause: "The pods' spec has changed, so they are replaced one at a time.",
		next:  nothing,
	},
	ReasonReplacingStorage: {
		cause: "spec.storage asks for claims that cannot be made of the present ones, " +
			"so the members are cloned onto new ones, one at a time.",
		next: "Wait: this takes as long as the data is large. To stop it, take the edit back.",
	},
	ReasonImporting: {
		cause: "The dumps of an online import are being brought up to date. The source serves meanwhile.",
		next:  "Wait. If the message gives an error, mend that.",
	},
	ReasonWaitingForCutOver: {
		cause: "The source still takes the writes. The standbys of this cluster serve reads.",
		next:  "When the application can pause, set spec.source.import.cutOver to true: " + edit,
	},
	ReasonImportFailed: {
		cause: "The copy lacks something that the source has. The source serves as before, and keeps no slot for it.",
		next: "Set spec.deletionPolicy to Delete, so that the copy and its record go too. " +
			"Then delete this resource, and apply it again.",
	},
	ReasonUpgradeCheckFailed: {
		cause: "The upgrade was rehearsed on a copy of the schema, and the cluster itself has not been touched.",
		next: "Mend what is named. The check is repeated after any edit, and every 5 minutes. " +
			"Or set spec.version back: " + edit,
	},
	ReasonUpgradeNeedsMethod: {
		cause: "The check has ruled an online upgrade out. One in place pauses writes, and so is never done unasked.",
		next:  "Mend what is named, or set spec.upgrade.method to InPlace, or spec.version back: " + edit,
	},
	ReasonUpgradeFailed: {
		cause: "The old version serves, and has every commit. The upgrade is not tried again by itself.",
		next: "Set spec.version back. Or mend what is named, and give the annotation howdah.dev/check-upgrade " +
			"a new value to try again: " + edit,
	},
	ReasonVersionTooOld: {
		cause: "PostgreSQL cannot read the data of a later major version. " +
			"The members go on with the one that they have.",
		next: "Set spec.version to that of the data. To go back, restore a backup from before the upgrade " +
			"into a new cluster: " + edit,
	},
	ReasonClassMissing: {
		cause: "A member would give up its claims, and get no volume in their place.",
		next:  "Correct className, or make that class, even for volumes that you provide yourself: " + edit,
	},
	ReasonDataDoesNotFit: {
		cause: "The data may take 70% of a new claim, which leaves room for the WAL.",
		next:  "Raise spec.storage.size as the message says, or remove data: " + edit,
	},
	ReasonReplacingAgent: {
		cause: "The operator has a new agent image, which is put in without a restart of PostgreSQL.",
		next:  nothing,
	},
	ReasonRestarting: {
		cause: "PostgreSQL is restarted in place, standbys first.",
		next:  nothing,
	},
	ReasonWaitingForMember: {
		cause: "A rollout takes its next step only while every other member is well.",
		next:  "Mend the member that is named, or revert the change that broke it.",
	},
	ReasonProvingMember: {
		cause: "A member that was changed must run well for spec.rollout.provingTime before the next is taken.",
		next:  nothing,
	},
	ReasonWaitingForWindow: {
		cause: "A restart or a new pod is held back until a maintenance window.",
		next:  "Wait, or change spec.maintenanceWindows: " + edit,
	},
	ReasonWaitingForPoolers: {
		cause: "Not every pooler is up to date and ready. The cluster's own Services are not affected.",
		next: "Mend what the message names in spec.pooler, or else wait. " +
			"If it lasts, read the events and logs of the Deployment that is named.",
	},
	ReasonApplyingSettings: {
		cause: "A change of the spec is on its way to the members.",
		next:  "Wait. If it lasts, check that the member reaches the API server.",
	},
	ReasonIntroducingCA: {
		cause: "A new CA is handed out some time before its certificates are used.",
		next:  "Have clients reread ca.crt before the time that is named.",
	},
	ReasonResizing: {
		cause: "A claim is being grown.",
		next:  "Wait. If it lasts, check that its StorageClass allows expansion, and read the claim's events.",
	},
	ReasonTerminating: {
		cause: "An object of the cluster is being deleted, and is made again afterwards.",
		next:  "If it lasts, look at the object's finalizers.",
	},

	ReasonStorageFailing: {
		cause: "WAL cannot be written to the storage. " +
			"It piles up on every member, and recent commits are in no backup.",
		next: "Mend the storage or its credentials. The WAL is then sent by itself.",
	},
	ReasonVolumeFilling: {
		cause:       "WAL that waits for a storage takes a tenth of the volume. A full volume stops the cluster.",
		next:        "Act now: mend the storage, grow spec.storage.size, or take the storage out of the spec.",
		nextOnHosts: "Act now: mend the storage, grow the volume, or take the storage out of the configuration.",
	},
	ReasonNoBackup: {
		cause: "Nothing can be restored to the present until a backup has ended.",
		next: "The operator takes one by itself. See how it goes: " +
			"kubectl get postgresqlbackups -o wide {namespace}",
		nextOnHosts: "The leader has one taken by itself. If it lasts, read: {logs}",
	},
	ReasonNoPrimary: {
		cause: "WAL is archived only while there is a primary.",
		next:  "Mend the leader first: see the other findings.",
	},
	ReasonDrillFailed: {
		cause: "The last restore drill failed, so the backups may be of no use.",
		next:  "Mend what the message names, and take a new backup: howdah backup {target}",
	},
	ReasonNotRunYet: {
		cause: "The first restore drill has not ended.",
		next:  "Wait for the time in spec.backup.drill.cron.",
	},
}
