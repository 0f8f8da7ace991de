package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// ALTER SYSTEM writes postgresql.auto.conf, which PostgreSQL reads after Howdah's
// file. This file takes out of it what must not win, and leaves the rest.

const (
	autoConfFile = "postgresql.auto.conf"
)

// override is one line of postgresql.auto.conf.
type override struct {
	// name is in lower case, and value is without its quotes.
	name, value string
	// offset is where the line begins.
	offset int64
}

// overrideLine also takes what a person may write by hand: no equals sign, or no quotes.
var overrideLine = regexp.MustCompile(`^\s*([A-Za-z_][\w.]*)\s*=?\s*(?:'((?:[^'\\]|\\.|'')*)'|([^\s#]*))`)

var overrideUnescaper = strings.NewReplacer(`''`, `'`, `\\`, `\`)

func parseOverrides(content []byte) (overrides []override) {
	var offset int64
	for line := range bytes.Lines(content) {
		if parts := overrideLine.FindStringSubmatch(string(line)); parts != nil {
			value := overrideUnescaper.Replace(parts[2]) + parts[3]
			overrides = append(overrides, override{strings.ToLower(parts[1]), value, offset})
		}
		offset += int64(len(line))
	}
	return overrides
}

// overridePolicy says which overrides may not stand.
type overridePolicy struct {
	// declared are the user's parameters, by their names in lower case.
	declared map[string]string
	// floors are the least values of some numbers.
	floors map[string]int
	// ownTLS is set if Howdah supplies the certificates, archives if it ships WAL to a
	// storage, and syncsSlots if logical slots are to survive a failover.
	ownTLS, archives, syncsSlots bool
}

func (s *Server) overridePolicy() overridePolicy {
	// The assigned role cannot tell: before a start it is still that of the last postmaster.
	_, err := os.Stat(s.dataFile(standbySignal))
	standby := err == nil
	return s.currentConfiguration().overridePolicy(standby)
}

func (c configuration) overridePolicy(standby bool) overridePolicy {
	policy := overridePolicy{
		declared: map[string]string{},
		floors:   map[string]int{},
		ownTLS:   c.ownTLS(),
		archives: c.archives(),
	}
	for name, value := range c.settings.Parameters {
		if !slices.Contains(c.state.Derived, name) {
			policy.declared[strings.ToLower(name)] = value
		}
	}
	policy.syncsSlots = c.syncsSlots(policy.declared["wal_level"])
	if standby {
		// A standby stops replaying, or does not start, with less than its primary has.
		maps.Copy(policy.floors, c.data.control.Limits)
	}
	policy.floors["max_wal_senders"] = max(policy.floors["max_wal_senders"], leastSenders)
	policy.floors["max_replication_slots"] = leastSlots
	return policy
}

func (p overridePolicy) forbids(o override) bool {
	if pgtext.Managed(o.name) || p.setByHowdah(o.name) {
		return true
	}
	if number, err := strconv.Atoi(o.value); err == nil && p.floors[o.name] > max(number, 0) {
		return true
	}
	if declared, isDeclared := p.declared[o.name]; isDeclared {
		return declared != o.value
	}
	switch o.name {
	case "fsync", "full_page_writes":
		return !isOn(o.value)
	case "data_sync_retry":
		return isOn(o.value)
	case "synchronous_commit":
		// The mode can change at any time, so the strictest one counts.
		return lowersCommit(o.value, ha.ModeStrict)
	case "wal_level":
		return strings.EqualFold(o.value, "minimal")
	case "max_slot_wal_keep_size", "archive_timeout":
		// They decide whether the archive gets all WAL, and how soon.
		return p.archives
	}
	return false
}

// setByHowdah covers the parameters that a user may declare, but which managedSettings
// adds to or replaces at some time, such as during a fence or a promotion.
func (p overridePolicy) setByHowdah(name string) bool {
	switch name {
	case "unix_socket_directories", "restore_command", "max_standby_streaming_delay", "max_standby_archive_delay":
		return true
	case "ssl", "ssl_ca_file", "ssl_cert_file", "ssl_key_file":
		return p.ownTLS
	case "sync_replication_slots", "hot_standby_feedback":
		return p.syncsSlots
	}
	return false
}

func (p overridePolicy) forbidden(content []byte) []override {
	return slices.DeleteFunc(parseOverrides(content), func(o override) bool { return !p.forbids(o) })
}

// undoOverrides takes out of a running server what may not stand.
func (s *Server) undoOverrides(ctx context.Context, conn *pgx.Conn) (changed bool, err error) {
	reset, resetErr := s.resetOverrides(ctx, conn)
	scrubbed, scrubErr := s.scrubAutoConf()
	err = errors.Join(resetErr, scrubErr)
	if !reset && !scrubbed {
		return false, err
	}
	return true, errors.Join(err, s.reload(ctx, conn))
}

// reload returns once the session has the new values, so that the old ones are not
// reported as being in force.
func (s *Server) reload(ctx context.Context, conn *pgx.Conn) error {
	var asked time.Time
	if err := conn.QueryRow(ctx, "SELECT clock_timestamp()").Scan(&asked); err != nil {
		return err
	}
	if err := s.supervisor().Signal(ctx, syscall.SIGHUP); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maintenanceInterval)
	defer cancel()
	return await(ctx, func() (reloaded bool, err error) {
		err = conn.QueryRow(ctx, "SELECT pg_conf_load_time() >= $1", asked).Scan(&reloaded)
		return reloaded, err
	})
}

// resetOverrides has a running server undo what may not stand. It does so under
// PostgreSQL's own lock, so that no other ALTER SYSTEM is lost or brings a line back.
func (s *Server) resetOverrides(ctx context.Context, conn *pgx.Conn) (changed bool, err error) {
	content, err := os.ReadFile(s.dataFile(autoConfFile))
	if err != nil {
		return false, ignoreAbsent(err)
	}
	var undone []string
	defer func() { s.noteUndone(undone) }()
	for _, o := range s.overridePolicy().forbidden(content) {
		_, err := conn.Exec(ctx, "ALTER SYSTEM RESET "+pgtext.Identifier(o.name))
		if _, refused := errors.AsType[*pgconn.PgError](err); refused {
			// The volume is full, allow_alter_system is off, or the line was written by
			// hand. None of that stops scrubAutoConf.
			continue
		}
		if err != nil {
			return len(undone) > 0, fmt.Errorf("undo ALTER SYSTEM for %s: %w", o.name, err)
		}
		undone = append(undone, o.name)
	}
	return len(undone) > 0, nil
}

// scrubAutoConf undoes what may not stand without the server's help, by writing # over
// the first byte of each such line. Replacing the file could lose an ALTER SYSTEM that
// runs at the same time, and a write in place cannot.
func (s *Server) scrubAutoConf() (changed bool, err error) {
	path, policy := s.dataFile(autoConfFile), s.overridePolicy()
	// A file that has been made read-only is no obstacle while all is well with it.
	content, err := os.ReadFile(path)
	if err != nil || len(policy.forbidden(content)) == 0 {
		return false, ignoreAbsent(err)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false, fmt.Errorf("undo ALTER SYSTEM: %w", err)
	}
	defer file.Close()
	// The offsets must be those of the file that is open, which may be a newer one.
	content, err = io.ReadAll(file)
	if err != nil {
		return false, fmt.Errorf("undo ALTER SYSTEM: %w", err)
	}
	var undone []string
	defer func() { s.noteUndone(undone) }()
	for _, o := range policy.forbidden(content) {
		if _, err := file.WriteAt([]byte("#"), o.offset); err != nil {
			return len(undone) > 0, fmt.Errorf("undo ALTER SYSTEM for %s: %w", o.name, err)
		}
		undone = append(undone, o.name)
	}
	return len(undone) > 0, file.Sync()
}

func (s *Server) noteUndone(names []string) {
	if len(names) == 0 {
		return
	}
	s.undoneOverrides.note(time.Now(), names...)
	wake.Up(s.changed)
}
