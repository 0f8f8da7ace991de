package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

const settingsFormat = 1

// settings are a user's parameters and rules.
type settings struct {
	Parameters map[string]string `json:"parameters,omitempty"`
	HBA        []string          `json:"hba,omitempty"`
}

func (a settings) equal(b settings) bool {
	return maps.Equal(a.Parameters, b.Parameters) && slices.Equal(a.HBA, b.HBA)
}

// provenSettings are those to fall back on, which the volume keeps.
type provenSettings struct {
	Format int `json:"format"`
	// Accepted were last taken by a reload, and Started by a start.
	Accepted settings `json:"accepted"`
	Started  settings `json:"started"`
}

// settingsState keeps settings that PostgreSQL refuses from taking it down.
type settingsState struct {
	// judged are the last ones that were wanted, and rejected says what is wrong
	// with them, if anything.
	judged   *settings
	rejected string
	// inUse are in the files, and started are those of the postmaster's start.
	inUse, started settings
	proven         provenSettings
	// stopping is set when an exit is asked for, and so says nothing of them.
	stopping     bool
	failedStarts int
	// applied is the revision that the running server has been given.
	applied string
	// appliedAsPrimary is the role in which that was done. A standby keeps limits as high as
	// its primary's, so the same revision may need a restart once the server is promoted.
	appliedAsPrimary bool
	pendingRestart   []string
}

// appliedRevision is empty until the server has been given its settings in its present
// role. The caller holds s.mutex.
func (s *Server) appliedRevision() string {
	if s.settings.appliedAsPrimary != s.posture.Primary {
		return ""
	}
	return s.settings.applied
}

func (s *Server) settingsPath() string { return filepath.Join(s.StateDir, "proven.json") }

func (s *Server) loadSettings() {
	st := &s.settings
	if data, err := os.ReadFile(s.settingsPath()); err == nil {
		// They are only a fallback, so a file that cannot be read is done without.
		if json.Unmarshal(data, &st.proven) != nil || st.proven.Format != settingsFormat {
			st.proven = provenSettings{}
		}
	}
	st.started, st.inUse = st.proven.Started, st.proven.Accepted
}

// judgeSettings has PostgreSQL parse new parameters before they are used.
func (s *Server) judgeSettings(ctx context.Context) error {
	s.mutex.Lock()
	wanted, was := settings{s.state.Parameters, s.state.HBA}, s.settings
	config := s.renderConfig(wanted.Parameters)
	s.mutex.Unlock()
	if was.judged != nil && was.judged.equal(wanted) {
		return nil
	}
	next, rejected := wanted, ""
	if !maps.Equal(wanted.Parameters, was.proven.Accepted.Parameters) {
		trial := s.runFile("trial.conf")
		if _, err := replaceFile(trial, config); err != nil {
			return err
		}
		if _, err := s.supervisor.Run(ctx, "postgres", "-C", "port", "--config-file="+trial); err != nil {
			if !strings.Contains(err.Error(), "trial.conf") {
				return err
			}
			next.Parameters, rejected = was.proven.Accepted.Parameters, complaint(err, wanted.Parameters)
		}
	}
	s.update(func() { s.settings.judged, s.settings.inUse, s.settings.rejected = &wanted, next, rejected })
	return nil
}

// complaint keeps what PostgreSQL said of the parameters, less times and paths,
// and less their values, which may be secret.
func complaint(err error, parameters map[string]string) string {
	text := err.Error()
	for _, value := range parameters {
		text = strings.ReplaceAll(text, `: "`+value+`"`, "")
	}
	var causes []string
	for line := range strings.Lines(text) {
		if _, cause, found := strings.Cut(line, ":  "); found && !strings.HasPrefix(cause, "configuration file") {
			cause, _, _ = strings.Cut(cause, " in file ")
			causes = append(causes, strings.TrimSpace(cause))
		}
	}
	return strings.Join(causes, "; ")
}

// startFailed tries the settings of the last good start, once a failure has
// recurred. If those fail too, the settings were not to blame. The caller holds s.mutex.
func (st *settingsState) startFailed() {
	fallback := settings{st.proven.Started.Parameters, st.proven.Accepted.HBA}
	switch st.failedStarts++; {
	case st.started.equal(fallback):
		st.judged, st.failedStarts = nil, 0
	case st.failedStarts > 1:
		st.inUse, st.rejected = fallback, "PostgreSQL did not start with the new parameters or rules; its log says why"
	}
}

// applySettings gives a running server what is wanted, and learns what it makes of that.
func (s *Server) applySettings(ctx context.Context, conn *pgx.Conn) error {
	s.mutex.Lock()
	revision, applied, asPrimary := s.revision, s.appliedRevision(), s.posture.Primary
	s.mutex.Unlock()
	if err := s.judgeSettings(ctx); err != nil {
		return err
	}
	changed, err := s.refreshConfiguration(ctx)
	if err != nil {
		return err
	}
	undone, err := s.undoOverrides(ctx, conn)
	if err != nil || !changed && !undone && revision == applied {
		return err
	}
	if err := s.checkRules(ctx, conn); err != nil {
		return err
	}
	// Reading the file marks what needs a restart, whether or not the reload has
	// arrived. What else it finds wrong are values that only an extension can judge.
	var faulty, pending []string
	err = conn.QueryRow(ctx, `SELECT coalesce(array_agg(DISTINCT lower(name)), '{}') FROM pg_file_settings WHERE error IS NOT NULL AND name IS NOT NULL`).Scan(&faulty)
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT coalesce(array_agg(lower(name) ORDER BY name), '{}') FROM pg_settings WHERE pending_restart`).Scan(&pending)
	}
	if err != nil {
		return err
	}
	faulty = slices.DeleteFunc(faulty, func(name string) bool { return slices.Contains(pending, name) })
	var proven provenSettings
	s.update(func() {
		st := &s.settings
		if len(faulty) > 0 {
			st.rejected = "invalid value for " + strings.Join(faulty, ", ")
		}
		proven = provenSettings{settingsFormat, st.inUse, st.started}
		st.applied, st.pendingRestart, st.proven = revision, pending, proven
		st.appliedAsPrimary = asPrimary
	})
	data, err := json.Marshal(proven)
	if err == nil {
		_, err = replaceFile(s.settingsPath(), string(data))
	}
	return err
}

// checkRules takes bad rules out of the file again, where they would fail the next start.
func (s *Server) checkRules(ctx context.Context, conn *pgx.Conn) error {
	// Lines stay out of the message: an LDAP rule holds a password.
	var fault string
	err := conn.QueryRow(ctx, `SELECT format('hba rule %s: %s', line_number - 5, error) FROM pg_hba_file_rules WHERE error IS NOT NULL`).Scan(&fault)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	s.update(func() { s.settings.inUse.HBA, s.settings.rejected = s.settings.proven.Accepted.HBA, fault })
	_, err = s.refreshConfiguration(ctx)
	return err
}

// refreshConfiguration rewrites what has changed or been edited, and reloads.
func (s *Server) refreshConfiguration(ctx context.Context) (bool, error) {
	s.files.Lock()
	changed, err := s.writeConfiguration()
	s.files.Unlock()
	if changed {
		err = errors.Join(err, s.supervisor.Signal(ctx, syscall.SIGHUP))
	}
	return changed, err
}
