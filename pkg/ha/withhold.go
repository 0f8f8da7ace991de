package ha

// withhold keeps a member out of the cluster, because its data is not what the user asked
// for. It starts nothing, writes nothing to the store, and leaves the data as it is.
func (m *Machine) withhold() {
	m.explain(ReasonSourceMismatch)
	m.plan.Kill = m.pg.Role.writes()
	if m.leaving != 0 {
		m.depart()
		return
	}
	m.cancel()
}
