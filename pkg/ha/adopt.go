package ha

// Adoption gives the first record of a cluster that another manager has run. Its
// primary holds the given WAL, and may write more before it stops.
//
// With a floor and no voters, an election needs the leader's ballot. So no standby
// can win until the leader has made it a voter.
func Adoption(cluster, systemID string, leader Member, held History, spec Spec) Record {
	return Record{
		Format:        RecordFormat,
		Cluster:       cluster,
		SystemID:      systemID,
		Sequence:      1,
		Term:          1,
		Leader:        leader,
		Members:       []string{leader.Name},
		Timeline:      held.End.Timeline,
		Lineage:       held,
		Floor:         held.End,
		Mode:          spec.Mode,
		WantedAcks:    spec.Acks,
		Quorum:        quorumOf(spec.Mode, spec.Acks, nil),
		LeaseDuration: spec.LeaseDuration,
	}
}
