package health

import (
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// adviceOnProtocol covers the reasons that a member gives for what it does or waits for.
var adviceOnProtocol = map[ha.ReasonCode]advice{
	report.ReasonAdopting: {
		cause: "The member is being taken over from Patroni. " +
			"That begins once an agent answers on every member's port, and nothing fails over until it has ended.",
		next: "On each host that still runs Patroni, stop it and start the agent. If it lasts, read: {log}",
	},
	report.ReasonCannotStart: {
		cause: "PostgreSQL exits at each start, or soon after. The agent goes on trying.",
		next: "Mend what its line names. The rest is in: {log}\n" +
			"Only if the line tells of damaged data, and another member leads: " +
			"howdah reinit {target} --member {member}",
	},
	report.ReasonCannotObserve: {
		cause: "The agent's session as the superuser is refused or gets no answer, so nothing is known of " +
			"this member's replication. A leader in this state changes no voters and repairs no member.",
		next: "Undo what the message names, such as a superuser that was renamed or a session that holds a lock. " +
			"If no superuser can log in, pause the cluster and use postgres --single on the primary.",
	},
	report.ReasonReplayPaused: {
		cause: "Someone has called pg_wal_replay_pause(), or the standby must restart and the cluster is paused. " +
			"It still takes WAL and votes.",
		next: "On {member}: SELECT pg_wal_replay_resume(). If it waits for a restart: " +
			"howdah restart {target} --member {member}",
	},
	report.ReasonFarBehind: {
		cause: "The standby replays more slowly than the primary writes, or a query holds replay up.",
		next:  "End long queries on {member}, or lower max_standby_streaming_delay. Otherwise give it a faster disk.",
	},
	ha.ReasonInitializing: {
		cause: "One member runs initdb or copies the source, and the others wait to clone it.",
		next:  ifLong,
	},
	ha.ReasonDataElsewhere: {
		cause: "The store has no record of this cluster, and a member that is away may have its data. " +
			"A new, empty cluster would hide that data.",
		next: "Start the members that are named. If their data is not wanted, delete their volumes.",
	},
	ha.ReasonForeignData: {
		cause: "The volume holds data of another cluster, or data that cannot be read. " +
			"Such data is never erased automatically.",
		next: "Check that the right volume is attached to {member}. " +
			"If its data is not wanted, move the data directory away, or: howdah reinit {target} --member {member}",
		nextOnHosts: "Check that {member} has the right data directory. " +
			"If its data is not wanted, stop its agent, move the directory away and start the agent again. " +
			"If you have restored it for a new cluster, stop the agents and run there: agent bootstrap FILE",
	},
	ha.ReasonForeignRecord: {
		cause: "The store's record and this volume belong to two clusters of the same name.",
		next: "Decide which data you want. To keep the volume's, delete the record from the store; " +
			"to keep the other, delete the volume of {member}.",
	},
	ha.ReasonSourceMismatch: {
		cause: "This resource found the volumes of an earlier one. " +
			"Serving them would ignore its source, so no member serves.",
		next: "To serve the kept data and take writes, remove spec.source. " +
			"To use the source, delete the volumes and the record first.",
	},
	ha.ReasonVolumesLost: {
		cause: "The volumes were deleted or replaced, and the record was not. " +
			"An empty cluster would hide that the data is gone.",
		next: "Bring a volume back if you can. " +
			"Otherwise restore a backup, or delete the record from the store and start the members again.",
	},
	ha.ReasonStoreLost: {
		cause: "The store was emptied or restored. Only all members together know where the last commits are.",
		next:  "Bring back the members that are named. " + orForce,
	},
	ha.ReasonWaitingForStore: {
		cause: "Elections and changes of voters need a write to the store, which is the Kubernetes API or etcd.",
		next:  "Mend the store, or the member's way to it. The error is in: {log}",
	},
	ha.ReasonElecting: {
		cause: "The leader was lost or is handing over, and the members are comparing their WAL.",
		next:  ifLong,
	},
	ha.ReasonWaitingForVoters: {
		cause: "Too few voters are here to prove that one of them has every acknowledged commit, " +
			"so nobody is promoted.",
		next: "Bring back one of the members that are named. " + orForce,
	},
	ha.ReasonWaitingForLease: {
		cause: "The old leader cannot be reached and may still take writes until its lease ends.",
		next:  "Wait for the lease, which is 10 s by default.",
	},
	ha.ReasonNoCandidate: {
		cause: "The members that have every commit are away or may not lead.",
		next:  "Bring one back, or take neverLead (nofailover) off one that is here. " + orForce,
	},
	ha.ReasonFetching: {
		cause: "The preferred member lacks some WAL, and streams it from another before it leads.",
		next:  ifLong,
	},
	ha.ReasonPromoting: {
		cause: "The member has won, and replays the WAL that it has received before it takes writes.",
		next:  "Wait: this takes as long as its replay lag. Progress is in: {log}",
	},
	ha.ReasonSwitchingOver: {
		cause: "The leader makes a checkpoint while it serves, and then stops, so that a standby can take over.",
		next:  ifLong,
	},
	ha.ReasonWaitingForCandidate: {
		cause: "The standby that is to lead has WAL left to replay, which clients would have to wait for. " +
			"The primary serves until that is done.",
		next: "Wait while the standby's lag shrinks, or switch over to another.",
	},
	ha.ReasonCandidateUnready: {
		cause: "The standby that is to lead replays no faster than the primary writes, " +
			"or its replay is paused, or its disk is slow.",
		next: "Switch over to another standby, or again when there are fewer writes.",
	},
	ha.ReasonNotOpen: {
		cause: "PostgreSQL is recovering from a crash, or has started while a transaction with over 64 " +
			"subtransactions is open on the primary. Its agent acknowledges commits meanwhile, and it can take over.",
		next: "Wait for the recovery, or for that transaction to end. Progress is in: {log}",
	},
	ha.ReasonUnreachable: {
		cause: "Something drops or refuses the connections to PostgreSQL's port on {member}. " +
			"It stays the leader while clients still commit, or while no standby's port answers either.",
		next: "Check the firewall of its host, and any network policy.",
	},
	ha.ReasonWaitingForStandbys: {
		cause: "Each commit needs acknowledgements from standbys, and too few are connected.",
		next: "Bring a standby back. In quorum mode the leader goes on alone once the store takes a write; " +
			"in strict mode only if you change the mode.",
	},
	ha.ReasonStalled: {
		cause: "Reads of the volume or questions to the postmaster hang.",
		next:  "Check the storage and load of the host of {member}. If it leads: howdah switchover {target}",
	},
	ha.ReasonLowDisk: {
		cause: "Data or retained WAL has nearly filled the volume. A full one stops PostgreSQL.",
		next: "Grow the volume. Look for a failing backup storage or an idle replication slot, " +
			"and never delete WAL by hand.",
	},
	ha.ReasonConnecting: {
		cause: "The standby runs but receives no WAL yet.",
		next:  "If it lasts, check the network to PostgreSQL's port and the certificates. The error is in: {log}",
	},
	ha.ReasonCutOff: {
		cause: "The network between this member and the leader is broken, while the leader is well.",
		next:  "Check the network and firewall between {member} and the leader.",
	},
	ha.ReasonWaitingForLeader: {
		cause: "The member must be cloned or rewound, and its data is touched only once a healthy leader exists.",
		next:  "Mend the leader first: see the other findings.",
	},
	ha.ReasonCloning: {
		cause: "The member is new, or its data could not be used, so it copies all of the leader's.",
		next: "If the message gives an error, mend that. Otherwise wait: this takes as long as the data is large. " +
			"If it starts over, read: {log}",
	},
	ha.ReasonCatchingUp: {
		cause: "The member was away for so long that the leader has dropped its next WAL.",
		next: "Wait: this takes as long as that WAL takes to replay. If the archive lacks it, the member is cloned." +
			"\nTo clone it now: howdah reinit {target} --member {member}",
	},
	ha.ReasonRewinding: {
		cause: "The member has WAL past the point where the new leader took over, which is set aside.",
		next:  ifLong,
	},
	ha.ReasonRecovering: {
		cause: "PostgreSQL has started and replays WAL before it takes connections.",
		next: "Wait. If it starts over, read: {log}\nA standby with damaged data is mended by: " +
			"howdah reinit {target} --member {member}",
	},
	ha.ReasonRestoring: {
		cause: "A restore in place was asked for. One member restores and takes over, and the others then copy it.",
		next:  "Wait, and follow it with: howdah status {target} --watch",
	},
	ha.ReasonWaitingForCopies: {
		cause: "Copies of volumes have no vote. The cluster starts by itself once every member is on one.",
		next: "Restore the claims of the members that are named; set spec.hibernate meanwhile, or empty ones are " +
			"made in their place. To go on from {best}, which has the most WAL " +
			"of those that are here: howdah failover {target} --force --to {best}",
	},
	ha.ReasonCopiesHaveNoVote: {
		cause: "A copy may be older than its volume was, so it cannot vouch for the last commits.",
		next: "Give the members that are named their own volumes back, or restore the others' too. To go on from " +
			"{best}, which has the most WAL: howdah failover {target} --force --to {best}",
	},
	ha.ReasonCopiesUnusable: {
		cause: "A member's data and WAL were copied at different moments, or while the member was being cloned.",
		next:  "Restore other copies, or a backup: howdah restore {target} --latest",
	},
	ha.ReasonReplayingArchive: {
		cause: "The archive may have commits from after the copies were taken.",
		next: "Wait. If the message gives an error, mend that, or take the latest backup: " +
			"howdah restore {target} --latest" +
			"\nTo go back to the moment of the copies, set spec.backup.replayOntoCopies to false.",
		nextOnHosts: "Wait. If the message gives an error, mend that, or go on without that WAL: " +
			"howdah failover {target} --force --to {best}",
	},
	ha.ReasonUpgrading: {
		cause: "The cluster is moving to a later major version. If that fails before the new version has served, " +
			"the old one goes on by itself.",
		next: ifLong,
	},
	ha.ReasonUpgradeWaits: {
		cause: "A standby that is away or behind would need a whole new copy after the upgrade, " +
			"or would make its pause longer.",
		next: "Bring the named members back. On hosts, each needs postgresql.upgrade_bin_dir in its file.",
	},
	ha.ReasonKeepingOldData: {
		cause: "This member has the copy to which the cluster goes back if the new version fails.",
		next:  ifLong,
	},
	ha.ReasonStandingBy: {
		cause: "The member is set aside for an online upgrade, and has no copy to follow yet.",
		next:  ifLong,
	},
	ha.ReasonConvertingCopy: {
		cause: "The member runs pg_upgrade on a copy, while the cluster serves.",
		next:  ifLong,
	},
	ha.ReasonMovingWriters: {
		cause: "Writers pause while the other version takes the last changes. If it does not, this one goes on.",
		next:  ifLong,
	},
	ha.ReasonArchivingLastWAL: {
		cause: "The old version's archive must end where the writers moved, so the way back waits for that.",
		next:  ifLong,
	},
	ha.ReasonDemoting: {
		cause: "The cluster has been told to follow its source. The primary makes a checkpoint while it serves, " +
			"marks the end of its WAL for the other site, and stops.",
		next: ifLong,
	},
	ha.ReasonWaitingForHandover: {
		cause: "The source may still take writes, or its last WAL has not arrived. A promotion now could lose commits.",
		next: "Make the source a standby cluster. If it is lost, and cannot come back as a writer: " +
			"howdah promote {target} --force" +
			"\nIf it was this cluster that was demoted last, promote the other one, and then swap back.",
	},
	ha.ReasonTakingLastWAL: {
		cause: "The promotion needs no proof, since it was forced or the source cannot give one.",
		next:  "Wait: this ends when the source has no more WAL, or sends none.",
	},
	ha.ReasonWaitingForSource: {
		cause: "The member is to be rewound or copied anew, and its data is touched only while the source answers.",
		next:  "Mend the source, or the way to it. The error is in: {log}",
	},
	ha.ReasonForeignSource: {
		cause: "The source has another system identifier, so neither of the two was copied from the other.",
		next:  "Correct the source's address or storage. To follow that database, make a new standby cluster of it.",
	},
	ha.ReasonSourceIsOlder: {
		cause: "The source may be a deposed primary, or a site that was put back to an earlier state.",
		next: "Check that the source's address leads to the site that takes writes. " +
			"If its data is to count: howdah reinit {target} --member {member}",
	},
	ha.ReasonDiverged: {
		cause: "The source was promoted, or has failed over, without some WAL that this member has. " +
			"Members rejoin one at a time.",
		next: "If the message gives an error, mend that. Otherwise wait.",
	},
	ha.ReasonLeftBehind: {
		cause: "This cluster was out of reach for longer than the source keeps WAL. Members are copied one at a time.",
		next:  "Wait. If the source is not Howdah, have it keep more WAL, with wal_keep_size.",
	},
	ha.ReasonPaused: {
		cause: "Someone has paused the cluster, so there are no failovers, repairs or rollouts.",
		next:  "When the maintenance is over: howdah resume {target}",
	},
	ha.ReasonStopping: {
		cause: "The member was told to stop, as in a drain or a rollout.",
		next:  ifLong,
	},
	ha.ReasonArbiterWaiting: {
		cause: "The arbiter's copy of a commit counts only if every data member could be completed from it.",
		next:  "Wait. If it lasts, bring back the data member that is away.",
	},
	ha.ReasonArbiterFull: {
		cause: "A data member has been away so long that the arbiter has no room for the WAL that it lacks.",
		next:  "Bring that member back, or grow the arbiter's volume.",
	},
}
