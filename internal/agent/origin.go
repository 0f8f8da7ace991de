package agent

import "github.com/howdah-pg/howdah/pkg/ha"

// noteOrigin remembers the resource under which this member's data is being made.
func (a *Agent) noteOrigin(record *ha.Record) {
	if record.SystemID == "" {
		a.madeUnder = a.state.Origin.Resource
	}
}

// withheld reports whether serving this member's data would ignore the resource's source.
func (a *Agent) withheld(record *ha.Record) bool {
	origin, source := a.state.Origin, a.state.Source
	if !origin.Unproven || a.madeUnder == origin.Resource {
		return false
	}
	// A standby cluster that is asked to stay one follows the source that is now given. A writable
	// one is demoted, once that source is seen to be the same database.
	goesOnFollowing := source != nil && source.Standby && (record.Standby || a.source.systemID == record.SystemID)
	return !goesOnFollowing
}
