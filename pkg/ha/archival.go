package ha

// Archival is a member's work of archiving the history that a restore in place leaves.
type Archival struct {
	// End is where that history ends. It is zero if the member has no such work.
	End     Position `json:"end,omitzero"`
	Done    bool     `json:"done,omitempty"`
	Failure string   `json:"failure,omitempty"`
}

// Pending reports whether the WAL up to End is to be archived now.
func (a Archival) Pending() bool { return a.End != (Position{}) && !a.Done && a.Failure == "" }

// restoreState is what a member knows of a restore in place whose data it has staged.
type restoreState struct {
	// holding is set while this member keeps an election open, so that the last
	// WAL can be archived.
	holding bool
	// progressAt is when it began to hold, or last saw a member archiving.
	progressAt Instant
	// failure says why the restore was given up.
	failure string
}

// Archival gives this member's work. While that is pending, the caller sends the
// member's WAL up to its End to every storage, and then calls Archived.
func (m *Machine) Archival() Archival { return m.term.archival }

// Archived ends the pending Archival of a term. The failure is empty if every
// storage now has the WAL up to end.
func (m *Machine) Archived(term Term, end Position, failure string) {
	if term == m.record.Term && end == m.term.archival.End {
		m.term.archival = Archival{End: end, Done: failure == "", Failure: failure}
	}
}

// HoldsRestore reports whether the data that was staged for a restore is still in
// use. If it is not, and the restore has not failed, the data must be staged again.
func (m *Machine) HoldsRestore(sequence uint64) bool {
	return m.staged == sequence || m.volume.Restore == sequence
}
