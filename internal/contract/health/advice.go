package health

import (
	"cmp"
	"strings"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// advice is the cause of a reason and the next step. In that, {target} names the cluster,
// {namespace} is its flags, {member} the first one concerned and {best} the one to promote.
// {logs} is the way to all logs, and {log} to that member's.
type advice struct{ cause, next string }

const (
	ifLong   = "Wait. If it lasts, read: {log}"
	nothing  = "Nothing: it ends by itself."
	orForce  = "If they are gone for good, accept the loss of commits: howdah failover {target} --force --to {best}"
	describe = "kubectl describe pod {member} {namespace}"
	edit     = "kubectl edit postgresql {target}"
	events   = "kubectl describe statefulset {target}"
)

// ofAgents covers every reason of the protocol.
var ofAgents = map[ha.ReasonCode]advice{
	ha.ReasonInitializing:       {"One member runs initdb or copies the source, and the others wait to clone it.", ifLong},
	ha.ReasonDataElsewhere:      {"The store has no record of this cluster, and a member that is away may have its data. A new, empty cluster would hide that data.", "Start the members that are named. If their data is not wanted, delete their volumes."},
	ha.ReasonForeignData:        {"The volume holds data of another cluster, or data that cannot be read. Such data is never erased automatically.", "Check that the right volume is attached to {member}. If its data is not wanted, move the data directory away, or: howdah reinit {target} --member {member}"},
	ha.ReasonForeignRecord:      {"The store's record and this volume belong to two clusters of the same name.", "Decide which data you want. To keep the volume's, delete the record from the store; to keep the other, delete the volume of {member}."},
	ha.ReasonSourceMismatch:     {"This resource found the volumes of an earlier one. Serving them would ignore its source, so no member serves.", "To serve the kept data and take writes, remove spec.source. To use the source, delete the volumes and the record first."},
	ha.ReasonVolumesLost:        {"The volumes were deleted or replaced, and the record was not. An empty cluster would hide that the data is gone.", "Bring a volume back if you can. Otherwise restore a backup, or delete the record from the store and start the members again."},
	ha.ReasonStoreLost:          {"The store was emptied or restored. Only all members together know where the last commits are.", "Bring back the members that are named. " + orForce},
	ha.ReasonWaitingForStore:    {"Elections and changes of voters need a write to the store, which is the Kubernetes API or etcd.", "Mend the store, or the member's way to it. The error is in: {log}"},
	ha.ReasonElecting:           {"The leader was lost or is handing over, and the members are comparing their WAL.", ifLong},
	ha.ReasonWaitingForVoters:   {"Too few voters are here to prove that one of them has every acknowledged commit, so nobody is promoted.", "Bring back one of the members that are named. " + orForce},
	ha.ReasonWaitingForLease:    {"The old leader cannot be reached and may still take writes until its lease ends.", "Wait for the lease, which is 10 s by default."},
	ha.ReasonNoCandidate:        {"The members that have every commit are away or may not lead.", "Bring one back, or take neverLead (nofailover) off one that is here. " + orForce},
	ha.ReasonFetching:           {"The preferred member lacks some WAL, and streams it from another before it leads.", ifLong},
	ha.ReasonPromoting:          {"The member has won, and replays the WAL that it has received before it takes writes.", "Wait: this takes as long as its replay lag. Progress is in: {log}"},
	ha.ReasonSwitchingOver:      {"The leader makes a checkpoint and shuts down cleanly, so that a standby can take over.", ifLong},
	ha.ReasonWaitingForStandbys: {"Each commit needs acknowledgements from standbys, and too few are connected.", "Bring a standby back. In quorum mode the leader goes on alone once the store takes a write; in strict mode only if you change the mode."},
	ha.ReasonStalled:            {"Reads of the volume or questions to the postmaster hang.", "Check the storage and load of the host of {member}. If it leads: howdah switchover {target}"},
	ha.ReasonLowDisk:            {"Data or retained WAL has nearly filled the volume. A full one stops PostgreSQL.", "Grow the volume. Look for a failing backup storage or an idle replication slot, and never delete WAL by hand."},
	ha.ReasonConnecting:         {"The standby runs but receives no WAL yet.", "If it lasts, check the network to PostgreSQL's port and the certificates. The error is in: {log}"},
	ha.ReasonCutOff:             {"The network between this member and the leader is broken, while the leader is well.", "Check the network and firewall between {member} and the leader."},
	ha.ReasonWaitingForLeader:   {"The member must be cloned or rewound, and its data is touched only once a healthy leader exists.", "Mend the leader first: see the other findings."},
	ha.ReasonCloning:            {"The member is new, or its data could not be used, so it copies all of the leader's.", "Wait: this takes as long as the data is large. If it starts over, read: {log}"},
	ha.ReasonRewinding:          {"The member has WAL past the point where the new leader took over, which is set aside.", ifLong},
	ha.ReasonRecovering:         {"PostgreSQL has started and replays WAL before it takes connections.", "Wait. If it starts over, read: {log}\nA standby with damaged data is mended by: howdah reinit {target} --member {member}"},
	ha.ReasonRestoring:          {"A restore in place was asked for. One member restores and takes over, and the others then copy it.", "Wait, and follow it with: howdah status {target} --watch"},
	ha.ReasonPaused:             {"Someone has paused the cluster, so there are no failovers, repairs or rollouts.", "When the maintenance is over: howdah resume {target}"},
	ha.ReasonStopping:           {"The member was told to stop, as in a drain or a rollout.", ifLong},
}

// ofOthers covers the reasons of the operator's conditions, and this package's own.
var ofOthers = map[string]advice{
	"NoLeader":            {"No member serves as the primary, and none has said why yet.", "Ask again in a few seconds. If it lasts, read: {logs}"},
	"NotHeard":            {"The member's host or agent is down, or cut off from the others. It cannot vote meanwhile.", "Check the host and agent of {member}. If its data is gone for good, and another member leads: howdah reinit {target} --member {member}"},
	"NotReachable":        {"The other members hear this one, but this command does not.", "Check the way from here, or from the API server, to the agent's port of {member}."},
	"StoreUnreachable":    {"The store, which is the Kubernetes API or etcd, is down or out of reach. A member cannot take over without it.", "Mend the store, or the way to it from {member}. Leave the leader running meanwhile."},
	"NotStreaming":        {"A standby becomes a voter once it streams and has caught up.", ifLong},
	"OldTerm":             {"The member is cut off and has not heard of the election. It stops itself within the lease.", "Mend the network of {member}, and keep clients away from it until then."},
	"PendingRestart":      {"A changed parameter takes effect only when PostgreSQL starts.", "The operator does that within a maintenance window. Elsewhere, or to do it now: howdah restart {target}"},
	"CertificateExpiring": {"The certificate has not been renewed. Clients and standbys refuse one that has ended.", "Check that the operator runs, and renew any certificate that you or cert-manager supply."},
	"OperatorBehind":      {"The operator is down or has not caught up. Failover works without it; edits, requests, schedules and the standbys' Service wait.", "If it lasts, check that the operator runs and watches this namespace: kubectl get pods --all-namespaces -l app.kubernetes.io/name=howdah-operator"},

	"Hibernated":          {"The members have been stopped on request. Their volumes are kept.", `kubectl patch postgresql {target} --type merge -p '{"spec": {"hibernate": false}}'`},
	"NotPublished":        {"The leader writes its own address into the Service's EndpointSlice, and has not managed to.", "Check that the leader reaches the API server. The error is in: howdah logs {target} --container agent"},
	"SyncingUsers":        {"The declared users and databases have changed, and are being applied.", "Wait. If it lasts, look for a session that holds a lock on them."},
	"UsersFailed":         {"PostgreSQL refused a declared user or database. The other entries are in place.", "Mend the entry, or what is in its way in the database. It is tried again every 30 s."},
	"SettingsRejected":    {"A parameter or the hba rules were refused. The last good ones stay in force.", "Correct the setting that is named, or add the rule that is given."},
	"ApplyingSettings":    {"A change of the spec is on its way to the members.", "Wait. If it lasts, check that the member reaches the API server."},
	"CopyingSource":       {"A new cluster gets its data from spec.source before it serves.", "Wait, and follow it with: howdah status {target} --watch"},
	"SourceFailed":        {"The data of spec.source could not be had. It is tried again.", "Mend the source, its credentials or the target: " + edit},
	"SourceUnused":        {"A source is used only while a cluster has no data, or is a standby cluster.", "Take spec.source out, or apply it under another name. To go back in time, use spec.restore."},
	"ConnectionFailed":    {"The operator cannot log in to the server of spec.external.", "Check its host, port, login and CA, and the way there from the operator's pod."},
	"ServerShared":        {"This resource is a copy, and spec.external names the server that its original manages. Both would set the same passwords.", "Point it at another server, or follow the message if the original is gone: " + edit},
	"InvalidSpec":         {"The spec cannot be acted on. Any pods keep running as they were.", "Correct the field that is named: " + edit},
	"KubeletTooOld":       {"A kubelet older than 1.32 does not restart the agent with its new image. The pod is left running with the old agent, and the rollout waits.", "Upgrade the node to Kubernetes 1.32 or later, or delete the pod that is named."},
	"InvalidSecret":       {"A Secret that the cluster needs has content that cannot be used.", "Correct the Secret that is named. The operator notices by itself."},
	"WaitingForSecret":    {"The spec names a Secret, ConfigMap or key that does not exist.", "Create it in the cluster's namespace, or correct the name: " + edit},
	"WaitingForNamespace": {"A user's Secret is to be copied to a namespace that is missing or has not agreed.", "Have that namespace's owner add this one to its annotation howdah.dev/accept-secrets-from."},
	"CertManagerMissing":  {"spec.tls.issuer is set, and cert-manager's resources do not exist.", "Install cert-manager, or take the issuer out: " + edit},
	"Conflict":            {"An object with a name or labels that the cluster needs belongs to someone else, and is left alone.", "Remove or rename the object that is named."},
	"Refused":             {"The API server refused an object, as a quota, an admission policy or a missing right makes it do.", "Lift what the message names, or change the spec to suit it."},
	"StatefulSetMissing":  {"The operator has not made the StatefulSet, or it was deleted.", "Mend any other finding: the operator then makes it."},
	"PodMissing":          {"The StatefulSet has not made the pod, as when a quota or Pod Security forbids it.", "If it lasts, read the events: " + events},
	"PodTerminating":      {"The pod is being deleted. On a lost node that never ends by itself.", "Wait. If the node is gone for good, delete the Node; if its volume is too: howdah reinit {target} --member {member}"},
	"PodStarting":         {"The pod exists, and its agent has not reported yet.", "Wait. If it lasts: " + describe},
	"PodNotReady":         {"The pod's node is lost, or one of its containers is starting or failing.", describe},
	"PodsNotReady":        {"Not every pod has passed its readiness probe yet.", "Wait. If it lasts, look for a failing sidecar: " + events},
	"Unschedulable":       {"No node has room for the pod, suits its constraints, or can reach its volume.", "Add room, a StorageClass or a volume, as the message says. If the volume's node is gone for good: howdah reinit {target} --member {member}"},
	"ContainerWaiting":    {"A container cannot start: its image cannot be pulled, it lacks something, or it keeps exiting.", describe},
	"Resizing":            {"A claim is being grown.", "Wait. If it lasts, check that its StorageClass allows expansion, and read the claim's events."},
	"Terminating":         {"An object of the cluster is being deleted, and is made again afterwards.", "If it lasts, look at the object's finalizers."},
	"ScalingDown":         {"There are to be fewer members. The last ones stop leading and voting before they go.", nothing},
	"ReplacingPod":        {"The pods' spec has changed, so they are replaced one at a time.", nothing},
	"ReplacingAgent":      {"The operator has a new agent image, which is put in without a restart of PostgreSQL.", nothing},
	"Restarting":          {"PostgreSQL is restarted in place, standbys first.", nothing},
	"WaitingForMember":    {"A rollout takes its next step only while every other member is well.", "Mend the member that is named, or revert the change that broke it."},
	"WaitingForWindow":    {"A restart or a new pod is held back until a maintenance window.", "Wait, or change spec.maintenanceWindows: " + edit},
	"WaitingForPoolers":   {"Not every pooler is up to date and ready. The cluster's own Services are not affected.", "Wait. If it lasts, read the events and logs of the Deployment that is named."},
	"ArbiterWaiting":      {"The arbiter's copy of a commit counts only if every data member could be completed from it.", "Wait. If it lasts, bring back the data member that is away."},
	"ArbiterFull":         {"A data member has been away so long that the arbiter has no room for the WAL that it lacks.", "Bring that member back, or grow the arbiter's volume."},
	"IntroducingCA":       {"A new CA is handed out some time before its certificates are used.", "Have clients reread ca.crt before the time that is named."},

	"AlterSystemUndone":        {"ALTER SYSTEM changed a declared parameter, or one on which durability or failover rests.", "Declare the value in the cluster's configuration instead. The notice goes after 15 minutes."},
	"WritesNotDurable":         {"A declared parameter or an included file has turned off what makes data outlast a crash.", "Find it with: SELECT * FROM pg_file_settings. Take it out, and run sync on the host of {member}."},
	"SynchronousCommitLowered": {"A declared parameter or an included file lets commits return before they are safe.", "Find it with: SELECT * FROM pg_file_settings. Take it out, unless that loss is acceptable."},
	"SessionDefaultsLowered":   {"ALTER ROLE or ALTER DATABASE lets those sessions' commits return before they are safe.", "Unless that is meant, RESET synchronous_commit for what is named, and for a role's twin."},
	"CollationMismatch":        {"The member's C library or ICU is not the one that built the indexes, so they may give wrong answers there.", "Go back to the old image or packages. Or switch over to {member} by name, REINDEX, and refresh the collation versions."},
	"UnloggedTables":           {"PostgreSQL does not replicate unlogged tables, so they are empty on the next leader.", "If their rows matter: ALTER TABLE ... SET LOGGED"},

	"SupervisorOutdated": {"The member still runs the supervisor of an earlier release, which cannot stop a deposed primary whose agent is down.", "Nothing is urgent. To end it sooner, replace the pods one at a time, the primary last. Outside Kubernetes, stop each member and start it again."},
	"SupervisorBlind":    {"PostgreSQL refuses the supervisor's login to the database postgres, so it cannot see whether the primary has been deposed.", "Lift what the log of the container postgres names, such as a closed database or no free connection. The supervisor tries again by itself."},

	"NotDropped":          {"An entry with ensure: absent has acted already, or came with the resource, and something of its name exists.", "To keep it, take the entry out. To drop it, take the entry out, wait for this notice to go, and put the entry back."},
	"OpenDatabases":       {"These databases were not made closed, so every role can enter them and read their definitions.", "List who needs each in its users, and then: REVOKE CONNECT ON DATABASE ... FROM PUBLIC"},
	"UndeclaredLogins":    {"These roles were made by hand, came with the data, or left the spec before an upgrade. Howdah leaves them alone.", "Declare each in spec.users, or if it is not needed: ALTER ROLE ... NOLOGIN"},
	"UsersLockedOut":      {"A user that is taken out of the spec keeps its role and objects, and loses its login.", "Put the entry back to restore the login, or put it back with ensure: absent to drop the role."},
	"LockedOutSessions":   {"Sessions that were open when their user was taken out of the spec go on.", "To end them: SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = ..."},
	"DefaultRightsAbsent": {"Default roles get their rights on each object once, and these objects lack some.", "If that is not meant, GRANT the rights by hand."},
	"UsersNotSynced":      {"The leader's spec is older than one that was acted on, or the ledger of users is too large or from a later Howdah.", "Check that the operator runs and that {member} reaches the API server. If the resource was rolled back with Kubernetes itself, delete the key users from the store."},
	"ServerNotVerified":   {"Without a CA, the operator cannot tell the external server from someone who intercepts the connection.", "Set spec.external.ca: " + edit},

	"BackupsFound":      {"The cluster has no data and no source, and its storage holds backups under its name.", "Add spec.source.backup to restore them, or spec.source: {empty: true} to start empty."},
	"StorageUnreadable": {"The cluster has no data and no source, and a storage that might hold its backups cannot be read.", "Mend the bucket or its Secret, or add spec.source: {empty: true} to start empty."},
	"SourceChanged":     {"The source was written to while it was imported, so this cluster may lack data.", "Stop the source's writers and import into a new cluster, or take spec.source out to accept this one."},
	"SourceUnchecked":   {"The import could not tell whether its source was written to meanwhile.", "Compare the data with the source, and then take spec.source out."},

	"StorageFailing": {"WAL cannot be written to the storage. It piles up on every member, and recent commits are in no backup.", "Mend the storage or its credentials. The WAL is then sent by itself."},
	"VolumeFilling":  {"WAL that waits for a storage takes a tenth of the volume. A full volume stops the cluster.", "Act now: mend the storage, grow spec.storage.size, or take the storage out of the spec."},
	"NoBackup":       {"Nothing can be restored to the present until a backup has ended.", "The operator takes one by itself. See how it goes: kubectl get postgresqlbackups -o wide {namespace}"},
	"NoPrimary":      {"WAL is archived only while there is a primary.", "Mend the leader first: see the other findings."},
	"DrillFailed":    {"The last restore drill failed, so the backups may be of no use.", "Mend what the message names, and take a new backup: howdah backup {target}"},
	"NotRunYet":      {"The first restore drill has not ended.", "Wait for the time in spec.backup.drill.cron."},
}

// withoutResource replaces the next steps that need kubectl or the operator.
var withoutResource = map[string]string{
	"ForeignData":  "Check that {member} has the right data directory. If its data is not wanted, stop its agent, move the directory away and start the agent again.",
	"NotHeard":     "Check the host and agent of {member}. If its data is gone for good, and another member leads, start its agent with an empty data directory.",
	"SourceFailed": "Mend the source or its credentials. The error is in: {log}",
	"NoBackup":     "The operator takes one by itself. If it lasts, read: {logs}",
}

func lookUp(reason string) advice {
	return cmp.Or(ofAgents[ha.ReasonCode(reason)], ofOthers[reason])
}

func advise(v *View, s *Status, f Finding) (cause, next string) {
	member := "MEMBER"
	if len(f.Members) > 0 {
		member = f.Members[0]
	}
	a := cmp.Or(lookUp(f.Reason), advice{"This version of howdah does not know the reason.", "Use the howdah of the cluster's version, or read: {logs}"})
	if v.Resource == nil {
		a.next = cmp.Or(withoutResource[f.Reason], a.next)
		// An agent refuses reinit in a standby cluster.
		if s.Follows && f.Reason == string(ha.ReasonRecovering) {
			a.next = ifLong
		}
	}
	logs := "howdah logs " + v.Target
	log := logs + " --member " + member
	if v.NoLogs {
		logs, log = "the agents' standard error, on their hosts", "the agent's standard error, on the host of "+member
	}
	return a.cause, strings.NewReplacer("{target}", v.Target, "{member}", member, "{best}", cmp.Or(s.Successor().Name, "MEMBER"),
		"{namespace}", strings.TrimPrefix(v.Target, v.Name+" "), "{logs}", logs, "{log}", log).Replace(a.next)
}
