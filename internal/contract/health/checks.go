package health

// check is one question about a cluster.
type check struct {
	// run gives what is the matter, or nothing.
	run func(*facts) []Finding
	// by says who has the facts to run it.
	by judge
	// affects names the conditions of the resource that its findings can decide.
	affects condition
}

// judge is a set of those who run checks.
type judge uint8

const (
	// operator may read facts.pass. The command line learns its findings from the conditions.
	operator judge = 1 << iota
	// commandLine may read facts.view.
	commandLine
	// both may read neither, so such a check works on and off Kubernetes.
	both = operator | commandLine
)

// condition is a set of the resource's conditions.
type condition uint8

const (
	// A finding makes these false.
	ready condition = 1 << iota
	externalReady
	replicasReady
	archiving
	drillPassed
	// A finding makes these appear. Whatever keeps a cluster from being ready or whole also
	// counts as reconciling.
	reconciling
	stalled

	noCondition condition = 0
)

// checks are run in this order, which puts causes before their effects. A condition gives
// the first finding that affects it. The command line shows all findings, and keeps this
// order among those of one severity.
var checks = []check{
	// The spec cannot be met until a person acts.
	{sourceMismatch, operator, stalled},
	{obstacle, operator, stalled},
	{volumesLost, operator, stalled},
	{initdbHeldBack, operator, stalled},

	// Work that disturbs members on purpose explains whatever else is seen meanwhile.
	{restoring, operator, reconciling},
	{rolloutStep, operator, reconciling},

	// No member leads.
	{hibernationBegun, operator, ready},
	{obstacleBeforePods, operator, ready},
	{copyingSource, operator, ready},
	{leaderless, both, ready},

	// Something is the matter with single members.
	{memberInTrouble, commandLine, noCondition},
	{containerKilledForMemory, commandLine, noCondition},
	{sidecarFailing, commandLine, noCondition},
	{restartPending, commandLine, noCondition},
	{agentNotReachable, commandLine, noCondition},
	{storeUnreachable, commandLine, noCondition},
	{clientsLockedOut, both, ready},
	{settingsRejected, both, stalled},
	{foreignData, operator, stalled},
	{foreignSource, operator, stalled},
	{rolloutStopped, operator, stalled},
	{memberNotices, commandLine, noCondition},
	{sourceFailed, commandLine, noCondition},
	{sourceFailedForAll, operator, stalled},

	// A member leads, and clients cannot use it yet.
	{promotionPending, operator, ready},
	{importing, both, ready},
	{importFailed, operator, stalled},
	{commitsWait, both, ready},
	{notPublished, both, ready},
	{usersNotSynced, operator, ready},
	{passwordMissing, operator, ready},
	{usersFailed, both, ready | stalled},

	// The server runs elsewhere.
	{obstacleBeforeConnecting, operator, externalReady},
	{connectionFailed, operator, externalReady},
	{externalUsersNotSynced, operator, externalReady},

	// The cluster is not whole.
	{statefulSetMissing, operator, replicasReady},
	{hibernated, both, replicasReady},
	{memberNotAtWork, operator, replicasReady},
	{podsNotReady, operator, replicasReady},

	// A change only needs time.
	{demotionPending, operator, reconciling},
	{settingsOnTheirWay, operator, reconciling},
	{objectChanging, operator, reconciling},
	{poolersNotReady, operator, reconciling},
	{changePending, operator, reconciling},

	// The backups cannot be relied on.
	{volumeFilling, both, archiving},
	{storageFailing, both, archiving},
	{nothingArchived, operator, archiving},
	{noBackup, both, archiving},
	{drillNotPassed, operator, drillPassed},

	// The cluster serves, and would not look after itself.
	{paused, commandLine, noCondition},
	{certificateExpiring, commandLine, noCondition},
	{notReporting, commandLine, noCondition},
	{operatorBehind, commandLine, noCondition},
}

// firstCause gives the first finding that affects one of some conditions, in the words of a condition.
func (f *facts) firstCause(conditions condition) Cause {
	for _, c := range checks {
		if c.by&operator == 0 || c.affects&conditions == 0 {
			continue
		}
		if found := c.run(f); len(found) > 0 {
			return found[0].asCause()
		}
	}
	return Cause{}
}

// allFindings runs every check that the command line has the facts for.
func (f *facts) allFindings() findings {
	all := findings{}
	for _, c := range checks {
		if c.by&commandLine == 0 {
			continue
		}
		for _, finding := range c.run(f) {
			all.add(finding)
		}
	}
	return all
}
