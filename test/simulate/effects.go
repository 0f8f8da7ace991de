package simulate

// Effect is a hardship that a run has really brought about. A fault that has none tests nothing.
type Effect int

// The effects. Their names are in effectNames.
const (
	staleEnd Effect = iota
	staleRole
	lateAnswer
	silentStream
	walFromArchive
	endInsideRecord
	unflushedWAL
	unreplayedWAL
	receiverAwaitsReplay
	lostWAL
	catchingUp
	stalledPastLease
	lowDisk
	crashOnFullDisk
	damagedFence
	foreignCluster
	foreignHistory
	recycledWAL
	standInAcknowledges
	spoolAcknowledges
	fetchFromAgent
	fetchFromSpool
	unreachablePrimary
	sitesSwapped
	divergedWALKept
	rewoundToOtherSite
	noDataLeft
	effectKinds
)

var effectNames = [effectKinds]string{
	staleEnd:             "an agent sees an end of the WAL that is out of date",
	staleRole:            "an agent sees a server run that has exited",
	lateAnswer:           "an agent takes an old answer for a new one",
	walFromArchive:       "a standby takes WAL from the archive",
	silentStream:         "a standby shows as streaming over a link that is cut",
	endInsideRecord:      "an agent sees an end of the WAL that is inside a record",
	unflushedWAL:         "a fence finds WAL that was not flushed",
	unreplayedWAL:        "a fence finds WAL that was not replayed",
	receiverAwaitsReplay: "a standby cannot connect until it has replayed its own WAL",
	lostWAL:              "a crash loses WAL that was not flushed",
	catchingUp:           "an agent sees a standby that has not caught up",
	stalledPastLease:     "an agent sees its primary hang for longer than the lease",
	lowDisk:              "an agent sees that its disk is nearly full",
	crashOnFullDisk:      "a full disk crashes a server",
	damagedFence:         "a fence finds damaged WAL",
	foreignCluster:       "an agent sees another cluster's data",
	foreignHistory:       "a fence finds a timeline that the cluster never had",
	recycledWAL:          "a standby asks for WAL that has been removed",
	standInAcknowledges:  "an agent takes WAL for a server that has not replayed its own",
	spoolAcknowledges:    "a primary waits for the spool of a member under repair",
	fetchFromAgent:       "a candidate fetches WAL from a member whose server could not give it",
	fetchFromSpool:       "a candidate fetches WAL from a spool",
	unreachablePrimary:   "a leader hands over because its port is closed",
	sitesSwapped:         "two sites swap with proof",
	divergedWALKept:      "a demoted site keeps commits that the other lacks",
	rewoundToOtherSite:   "a member is rewound to the other site",
	noDataLeft:           "the world has destroyed every copy that could lead",
}

func (e Effect) String() string { return effectNames[e] }

// count notes an effect if it has come about.
func (w *world) count(effect Effect, happened bool) {
	if happened {
		w.result.Effects[effect]++
	}
}
