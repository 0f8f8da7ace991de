package health

import "github.com/howdah-pg/howdah/internal/contract/report"

// adviceOnNotices covers the reasons of notices.
var adviceOnNotices = map[report.NoticeReason]advice{
	report.CannotTakeOver: {
		cause: "Each member rehearses what a restart and a promotion need. The running server does without it so far.",
		next:  "Mend what the message names on {member}, and restart nothing until then.",
	},
	report.CannotRepair: {
		cause: "Each member rehearses a login to the others, and what a rewind and a clone need. " +
			"After a failover this one could not rejoin.",
		next: "Mend what the message names. For a refused login, compare the members' replication passwords " +
			"and certificates, and check the firewalls between all of them.",
	},
	report.StoreRefusesWrites: {
		cause: "The store is full, or this member has lost its right to write. The primary goes on, " +
			"and no other member could take over.",
		next: "For a full etcd: etcdctl compact, etcdctl defrag, and etcdctl alarm disarm. " +
			"Otherwise lift the policy or give back the right that the message names.",
	},
	report.MaintenanceFails: {
		cause: "Every few seconds the agent applies settings, keeps slots for the other members, " +
			"and puts back its own roles. That keeps failing.",
		next: "Mend what the message names on {member}. The agent tries again by itself.",
	},
	report.SurveyIncomplete: {
		cause: "Status may lack a collation mismatch or an unlogged table for as long as this lasts.",
		next:  "Free a connection, or end the session that holds a lock on the catalogs.",
	},
	report.PutBack: {
		cause: "Failover and repair need the database postgres, the superuser's login and the role of the standbys.",
		next: "Leave them in place, and keep others out with hba rules. " +
			"The notice goes after 15 minutes.",
		nextOnHosts: "Leave them in place, and keep others out with hba rules. " +
			"Change the replication password in the members' files. The notice goes after 15 minutes.",
	},
	report.SharedNode: {
		cause: "Members were put on one node when no other had room, and stay there with their volumes.",
		next: "Cordon that node, and make room on another. Then, for the member that the message names: " +
			"howdah reinit {target} --member MEMBER\nUncordon the node afterwards. " +
			"To keep members apart from then on, set spec.pod.spread to Nodes.",
		nextOnHosts: "Start a member on another node and stop the one that is named, or correct the tag node.",
	},
	report.SpreadNotMet: {
		cause: "The scheduler lets a pod onto any node without a zone, and moves none when a label changes.",
		next: "Give each node the label topology.kubernetes.io/zone, and let the operator read nodes. " +
			"To move a member, once another zone has room: howdah reinit {target} --member MEMBER" +
			"\nWith too few zones, set spec.pod.spread to Nodes.",
	},
	report.SingleNode: {
		cause: "The members get over the loss of a pod or a process, and share everything else.",
		next:  "Nothing, unless this is production. Then add nodes, and status says what to move.",
	},
	report.SlowTakeover: {
		cause: "A standby must replay all its WAL before it takes writes, and each is far behind.",
		next:  "End long queries on the standbys, resume any paused replay, or give them faster disks.",
	},
	report.TablespaceLost: {
		cause: "The tablespace's volume was unmounted, or its files were removed. The member still votes.",
		next: "Mount the volume again. A standby has replayed WAL without it, and then needs a new copy: " +
			"howdah reinit {target} --member {member}",
	},
	report.TablespaceUnsupported: {
		cause: "A pod has no volume for a tablespace. A standby that lacks its directory stops, " +
			"and data outside the volumes goes with the pod.",
		next: "Move the data back with ALTER TABLE ALL IN TABLESPACE ... SET TABLESPACE pg_default, " +
			"and DROP TABLESPACE. Then, for each standby that has stopped: howdah reinit {target} --member MEMBER",
	},
	report.SourceUnused: {
		cause: "A source is used only while a cluster has no data, or is a standby cluster.",
		next: "If it names the site to follow after a swap, nothing. " +
			"Otherwise take spec.source out, or apply it under another name. To go back in time, use spec.restore.",
	},
	report.LostCommitsKept: {
		cause: "The other site was promoted by force, and this one had commits that never reached it. " +
			"This site's last archive has them too, if it has backups.",
		next: "To get their rows, find that archive with howdah backups, and use howdah dump --archive ID --latest. " +
			"Or copy the directory away from {member}, and give its files to pg_waldump. " +
			"The notice goes when you remove the directory.",
	},
	report.NoSuccessor: {
		cause: "This cluster has stopped taking writes, and the other site is not promoted, or cannot be reached.",
		next: "Promote the other site, and then swap back if you like. " +
			"If there is none: howdah promote {target} --force",
	},
	report.VolumeAtLimit: {
		cause: "The claims have grown as far as the spec allows. A full volume stops PostgreSQL.",
		next:  "Raise growTo, or remove data. Look for a failing backup storage or an idle replication slot too.",
	},
	report.SubscriptionsDisabled: {
		cause: "They would take changes from the slots of the original, which would then miss those.",
		next: "To use one here, give it a slot with ALTER SUBSCRIPTION ... SET (slot_name = ...), and ENABLE it. " +
			"The notice goes after 15 minutes.",
	},
	report.ScalingWaits: {
		cause: "An online upgrade has a spare for each member that the cluster had when it began.",
		next:  "Wait, or end the way back early by setting spec.upgrade.wayBack to 0s: " + edit,
	},
	report.CannotUpgrade: {
		cause: "The member runs as before, and a major upgrade would wait for it.",
		next:  "Correct postgresql.upgrade_bin_dir in its file, and send its agent SIGHUP.",
	},
	report.CannotRewind: {
		cause: "A rewind reads the source's files through SQL, which a login for replication alone may not do.",
		next:  "At the source, give that user memberOf: [howdah_replication], and let it into the database postgres.",
		nextOnHosts: "Let the replication user into the database postgres in the source's pg_hba, " +
			"from this site's addresses.",
	},
	report.StrictPending: {
		cause: "Three or more members are strict by default, which would stop all commits while too few standbys vote.",
		next:  "Wait for the standbys, or set spec.durability.mode to strict to have commits wait at once.",
	},
	report.AlterSystemUndone: {
		cause: "ALTER SYSTEM changed a declared parameter, or one on which durability or failover rests.",
		next:  "Declare the value in the cluster's configuration instead. The notice goes after 15 minutes.",
	},
	report.WritesNotDurable: {
		cause: "A declared parameter or an included file has turned off what makes data outlast a crash.",
		next:  "Find it with: SELECT * FROM pg_file_settings. Take it out, and run sync on the host of {member}.",
	},
	report.SynchronousCommitLowered: {
		cause: "A declared parameter or an included file lets commits return before they are safe.",
		next:  "Find it with: SELECT * FROM pg_file_settings. Take it out, unless that loss is acceptable.",
	},
	report.SessionDefaultsLowered: {
		cause: "ALTER ROLE or ALTER DATABASE lets those sessions' commits return before they are safe.",
		next:  "Unless that is meant, RESET synchronous_commit for what is named, and for a role's twin.",
	},
	report.CollationMismatch: {
		cause: "The member's C library or ICU is not the one that built the indexes, " +
			"so they may give wrong answers there.",
		next: "Go back to the old image or packages. " +
			"Or switch over to {member} by name, REINDEX, and refresh the collation versions.",
	},
	report.UnloggedTables: {
		cause: "PostgreSQL does not replicate unlogged tables, so they are empty on the next leader.",
		next:  "If their rows matter: ALTER TABLE ... SET LOGGED",
	},
	report.SupervisorOutdated: {
		cause: "The member still runs the supervisor of an earlier release, " +
			"which cannot stop a deposed primary whose agent is down.",
		next: "Nothing is urgent. To end it sooner, replace the pods one at a time, the primary last. " +
			"Outside Kubernetes, stop each member and start it again.",
	},
	report.SupervisorBlind: {
		cause: "PostgreSQL refuses the supervisor's login to the database postgres, " +
			"so it cannot see whether the primary has been deposed.",
		next: "Lift what the log of the container postgres names, " +
			"such as a closed database or no free connection. The supervisor tries again by itself.",
	},
	report.NotDropped: {
		cause: "An entry with ensure: absent has acted already, or came with the resource, " +
			"and something of its name exists.",
		next: "To keep it, take the entry out. " +
			"To drop it, take the entry out, wait for this notice to go, and put the entry back.",
	},
	report.OpenDatabases: {
		cause: "These databases were not made closed, so every role can enter them and read their definitions.",
		next:  "List who needs each in its users, and then: REVOKE CONNECT ON DATABASE ... FROM PUBLIC",
	},
	report.UndeclaredLogins: {
		cause: "These roles were made by hand, came with the data, or left the spec before an upgrade. " +
			"Howdah leaves them alone.",
		next: "Declare each in spec.users, or if it is not needed: ALTER ROLE ... NOLOGIN",
	},
	report.UsersLockedOut: {
		cause: "A user that is taken out of the spec keeps its role and objects, and loses its login.",
		next:  "Put the entry back to restore the login, or put it back with ensure: absent to drop the role.",
	},
	report.LockedOutSessions: {
		cause: "Sessions that were open when their user was taken out of the spec go on.",
		next:  "To end them: SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = ...",
	},
	report.DefaultRightsAbsent: {
		cause: "Default roles get their rights on each object once, and these objects lack some.",
		next:  "If that is not meant, GRANT the rights by hand.",
	},
	report.UsersNotSynced: {
		cause: "PostgreSQL refuses the agent's session, the leader's spec is older than one that was acted on, " +
			"or the ledger of users is too large or from a later Howdah.",
		next: "Mend what the message names. For an old spec, check that the operator runs " +
			"and that {member} reaches the API server. " +
			"If the resource was rolled back with Kubernetes itself, delete the key users from the store.",
	},
	report.QueriesRefused: {
		cause: "A file with your SQL metrics is missing or has a fault. Nothing else waits for it.",
		next:  "Mend what is named. The members take it up without a restart.",
	},
	report.ServerNotVerified: {
		cause: "Without a CA, the operator cannot tell the external server from someone who intercepts the " +
			"connection.",
		next: "Set spec.external.ca: " + edit,
	},
	report.BackupsFound: {
		cause:       "The cluster has no data and no source, and its storage holds backups under its name.",
		next:        "Add spec.source.backup to restore them, or spec.source: {empty: true} to start empty.",
		nextOnHosts: "Give the configuration a source that restores them, or one that is empty, as the message says.",
	},
	report.StoragesDiffer: {
		cause: "A member lacks a storage that another has. While it leads, that storage gets no WAL and no backup.",
		next:  "Give every member's file the same section backup, and send each agent SIGHUP.",
	},
	report.LastBackupFailed: {
		cause: "The last backup failed. The earlier ones can still be restored.",
		next:  "Mend what the message names, and take another: howdah backup {target}",
	},
	report.StorageUnreadable: {
		cause: "The cluster has no data and no source, and a storage that might hold its backups cannot be read.",
		next:  "Mend the bucket or its Secret, or add spec.source: {empty: true} to start empty.",
	},
	report.SourceChanged: {
		cause: "The source was written to while it was imported, so this cluster may lack data.",
		next: "Stop the source's writers and import into a new cluster, " +
			"or take spec.source out to accept this one.",
	},
	report.SourceUnchecked: {
		cause: "The import could not tell whether its source was written to meanwhile.",
		next:  "Compare the data with the source, and then take spec.source out.",
	},
}
