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

// settingsState keeps settings that PostgreSQL refuses from taking it down. Its methods
// do no I/O. Server.mutex guards it.
type settingsState struct {
	// checked are the last ones that were wanted, and rejected says what is wrong
	// with them, if anything.
	checked  *settings
	rejected string
	// lacksLibrary says that they were rejected for a library, which may yet be installed.
	lacksLibrary bool
	// inUse are in the files, and started are those of the postmaster's start.
	inUse, started settings
	proven         provenSettings
	failedStarts   int
	// applied is the revision that the running server has been given.
	applied string
	// appliedAsPrimary is the role in which that was done. A standby keeps limits as high as
	// its primary's, so the same revision may need a restart once the server is promoted.
	appliedAsPrimary bool
	pendingRestart   []string
}

func newSettingsState(proven provenSettings) settingsState {
	return settingsState{proven: proven, started: proven.Started, inUse: proven.Accepted}
}

// appliedRevision is empty until the server has been given its settings in its present role.
func (st *settingsState) appliedRevision(role assignedRole) string {
	if st.appliedAsPrimary != role.Primary {
		return ""
	}
	return st.applied
}

// accept puts the wanted settings to use.
func (st *settingsState) accept(wanted settings) {
	st.checked = &wanted
	st.inUse = wanted
	st.rejected = ""
	st.lacksLibrary = false
}

// rejectParameters puts the wanted rules to use, with the last parameters that worked.
func (st *settingsState) rejectParameters(wanted settings, complaint string) {
	st.checked = &wanted
	st.inUse = settings{Parameters: st.proven.Accepted.Parameters, HBA: wanted.HBA}
	st.rejected = complaint
}

// sawLibraries takes the complaint about the libraries that sessions are to load, which may be empty.
func (st *settingsState) sawLibraries(wanted settings, complaint string) {
	isKnown := st.lacksLibrary && st.checked != nil && st.checked.equal(wanted)
	switch {
	case complaint != "" && !isKnown:
		st.rejectParameters(wanted, complaint)
	case complaint == "" && st.lacksLibrary:
		st.checked = nil
	}
	st.lacksLibrary = complaint != ""
}

// dropsAllRules reports whether rules are wanted and refused, with no earlier ones to take their place.
func (st *settingsState) dropsAllRules() bool {
	return st.rejected != "" && st.checked != nil && len(st.checked.HBA) > 0 && len(st.inUse.HBA) == 0
}

// rejectRules goes back to the last rules that worked.
func (st *settingsState) rejectRules(complaint string) {
	st.inUse.HBA = st.proven.Accepted.HBA
	st.rejected = complaint
}

func (st *settingsState) starting() { st.started = st.inUse }

// startSucceeded gives the wanted rules another try after a start that did without them. They may not
// have been to blame, and a running server can judge them at no risk.
func (st *settingsState) startSucceeded() {
	st.failedStarts = 0
	if st.checked != nil && strings.HasPrefix(st.rejected, didNotStart) {
		st.inUse.HBA = st.checked.HBA
	}
}

// startFailed tries the settings of the last good start, once a failure has
// recurred. If those fail too, the settings were not to blame.
func (st *settingsState) startFailed() {
	fallback := settings{Parameters: st.proven.Started.Parameters, HBA: st.proven.Accepted.HBA}
	st.failedStarts++
	switch {
	case st.started.equal(fallback):
		st.checked = nil
		st.failedStarts = 0
	case st.failedStarts > 1:
		st.inUse = fallback
		st.rejected = didNotStart
	}
}

const didNotStart = "PostgreSQL did not start with the new parameters or rules"

// explainFailedStart adds PostgreSQL's own line, which is learnt a moment after the failure.
func (st *settingsState) explainFailedStart(cause string) {
	if st.rejected == didNotStart && cause != "" {
		st.rejected += ": " + cause
	}
}

func (st *settingsState) postmasterReplaced() {
	st.applied = ""
	st.pendingRestart = nil
}

// reloadResult is what a running server makes of the settings in use.
type reloadResult struct {
	revision  string
	asPrimary bool
	// faulty are the parameters that it did not take, including those that are pending a restart.
	faulty, pending []string
}

// reloaded notes that the running server has the settings in use. It gives what the volume must keep.
func (st *settingsState) reloaded(result reloadResult) provenSettings {
	invalid := slices.DeleteFunc(result.faulty, func(name string) bool { return slices.Contains(result.pending, name) })
	if len(invalid) > 0 {
		st.rejected = "invalid value for " + strings.Join(invalid, ", ")
	}
	st.applied = result.revision
	st.appliedAsPrimary = result.asPrimary
	st.pendingRestart = result.pending
	st.proven = provenSettings{Format: settingsFormat, Accepted: st.inUse, Started: st.started}
	return st.proven
}

func (s *Server) settingsPath() string { return filepath.Join(s.StateDir, "proven.json") }

// readProvenSettings does without a file that cannot be read, since it is only a fallback.
func readProvenSettings(path string) provenSettings {
	data, err := os.ReadFile(path)
	if err != nil {
		return provenSettings{}
	}
	var proven provenSettings
	if json.Unmarshal(data, &proven) != nil || proven.Format != settingsFormat {
		return provenSettings{}
	}
	return proven
}

func (s *Server) wantedSettings() settings {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return settings{Parameters: s.state.Parameters, HBA: s.state.HBA}
}

// checkSettings has PostgreSQL parse new parameters before they are used.
func (s *Server) checkSettings(ctx context.Context, wanted settings) error {
	s.mutex.Lock()
	before := s.settings
	trial := s.configuration()
	s.mutex.Unlock()
	if before.checked != nil && before.checked.equal(wanted) {
		return nil
	}
	if !maps.Equal(wanted.Parameters, before.proven.Accepted.Parameters) {
		const trialFile = "trial.conf"
		trial.settings = wanted
		if _, err := replaceFile(s.runFile(trialFile), trial.render()); err != nil {
			return err
		}
		_, err := s.supervisor().Run(ctx, "postgres", "-C", "port", "--config-file="+s.runFile(trialFile))
		if err != nil && strings.Contains(err.Error(), trialFile) {
			s.update(func() { s.settings.rejectParameters(wanted, complaint(err, wanted.Parameters)) })
			return nil
		}
		if err != nil {
			return err
		}
	}
	s.update(func() { s.settings.accept(wanted) })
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

const (
	faultySettingsQuery = `SELECT coalesce(array_agg(DISTINCT lower(name)), '{}') FROM pg_file_settings
		WHERE error IS NOT NULL AND name IS NOT NULL`
	pendingSettingsQuery = `SELECT coalesce(array_agg(lower(name) ORDER BY name), '{}') FROM pg_settings
		WHERE pending_restart`
	// The rule's own text stays out of the message, since an LDAP rule holds a password.
	faultyRuleQuery = `SELECT format('hba rule %s: %s', line_number - $1, error) FROM pg_hba_file_rules
		WHERE error IS NOT NULL`
)

// applySettings gives a running server what is wanted, and learns what it makes of that.
func (s *Server) applySettings(ctx context.Context, conn *pgx.Conn) error {
	s.mutex.Lock()
	result := reloadResult{revision: s.revision, asPrimary: s.assigned.Primary}
	alreadyApplied := s.revision == s.settings.appliedRevision(s.assigned)
	s.mutex.Unlock()
	wanted := s.wantedSettings()
	lack, err := checkSessionLibraries(ctx, conn, wanted.Parameters)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	s.settings.sawLibraries(wanted, lack)
	s.mutex.Unlock()
	if err := s.checkSettings(ctx, wanted); err != nil {
		return err
	}
	changed, err := s.refreshConfiguration(ctx)
	if err != nil {
		return err
	}
	undone, err := s.undoOverrides(ctx, conn)
	if err != nil {
		return err
	}
	if alreadyApplied && !changed && !undone {
		return nil
	}
	if err := s.checkRules(ctx, conn); err != nil {
		return err
	}
	// Reading the file marks what needs a restart, whether or not the reload has
	// arrived. What else it finds wrong are values that only an extension can judge.
	if err := conn.QueryRow(ctx, faultySettingsQuery).Scan(&result.faulty); err != nil {
		return err
	}
	if err := conn.QueryRow(ctx, pendingSettingsQuery).Scan(&result.pending); err != nil {
		return err
	}
	var proven provenSettings
	s.update(func() { proven = s.settings.reloaded(result) })
	return replaceJSON(s.settingsPath(), proven)
}

// checkRules takes bad rules out of the file again, where they would fail the next start.
func (s *Server) checkRules(ctx context.Context, conn *pgx.Conn) error {
	var fault string
	err := conn.QueryRow(ctx, faultyRuleQuery, ownRules).Scan(&fault)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	s.update(func() { s.settings.rejectRules(fault) })
	_, err = s.refreshConfiguration(ctx)
	return err
}

// refreshConfiguration rewrites what has changed or been edited, and reloads.
func (s *Server) refreshConfiguration(ctx context.Context) (bool, error) {
	s.files.Lock()
	changed, err := s.writeConfiguration()
	s.files.Unlock()
	if changed {
		// This is done even if some file failed. The next write would find the others
		// unchanged, and they would never be loaded.
		err = errors.Join(err, s.supervisor().Signal(ctx, syscall.SIGHUP))
	}
	return changed, err
}
