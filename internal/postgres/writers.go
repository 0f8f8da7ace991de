package postgres

import "context"

// A client that takes a standby for the primary gets an error at its first write, which
// applications do not retry. So a standby that such clients may reach lets nobody log in.

func (s *Server) expectsWriters() bool { return s.ExpectsWriters != nil && s.ExpectsWriters() }

// turnedAway gives "all" while no client may log in, and otherwise nothing. The caller holds s.mutex.
func (s *Server) turnedAway() string {
	if s.assigned.Aside || s.importing && s.assigned.Primary {
		return "all"
	}
	startsAsPrimary := s.seen.process.PID == 0
	writable := s.assigned.Primary && (s.seen.sample.primary || startsAsPrimary)
	// Whoever connects to a standby cluster knows that it takes no writes.
	if writable || s.assigned.Follows || !s.expectsWriters() {
		return ""
	}
	return "all"
}

// admitWriters lets clients in after a promotion, before anybody is told of it.
func (s *Server) admitWriters(ctx context.Context) error {
	if !s.expectsWriters() {
		return nil
	}
	return s.assignRoleAndReload(ctx, s.assignedRole())
}
