package postgres

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/monitor"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	configFile = "postgresql.conf"
	hbaFile    = "pg_hba.conf"
	identFile  = "pg_ident.conf"
	// copyCredential is for clones and rewinds. A standby has one for each term.
	copyCredential = "credential"
	// leastSenders serves eight standbys, or a few and a clone.
	leastSenders = 10
	// leastSlots adds those of the storages and of a backup.
	leastSlots = 16
	sourceCA   = "source-ca.pem"
)

// defaults are the settings that differ from PostgreSQL's unless a user sets them.
var defaults = map[string]string{
	"max_connections": "100", "max_worker_processes": "8", "max_prepared_transactions": "0", "max_locks_per_transaction": "64",
	"max_wal_senders": "32", "max_replication_slots": "32",
	"log_checkpoints": "off", "log_line_prefix": logging.PostgresPrefix,
}

// writeConfiguration brings the files up to date, and reports whether a reload
// is needed. The caller holds s.files.
func (s *Server) writeConfiguration() (changed bool, err error) {
	s.mutex.Lock()
	state, posture, settings := s.state, s.posture, s.settings.inUse
	config := s.renderConfig(settings.Parameters)
	s.mutex.Unlock()

	credential := state.Replication.Passfile()
	files := map[string]string{hbaFile: s.renderHBA(state, settings.HBA), identFile: s.renderIdent(state)}
	if state.Server.Cert != "" {
		credential = state.Internal.Cert + state.Internal.Key
		files["server.pem"], files["server-ca.pem"], files["internal-ca.pem"] = state.Server.Cert+state.Server.Key, state.Server.CA, state.Internal.CA
	}
	files[copyCredential] = credential
	current := termCredential(posture.Upstream.Term)
	if posture.Upstream.Name != "" {
		files[current] = credential
	}
	if source := sourceServer(state, posture); source != nil {
		files[current], files[sourceCA] = source.Login.Passfile(), source.CA
	}

	// Without its credential, a WAL receiver that starts with the old settings
	// cannot log in to the old leader.
	old, _ := filepath.Glob(s.runFile(copyCredential + ".*"))
	for _, path := range old {
		if _, wanted := files[filepath.Base(path)]; !wanted {
			err = errors.Join(err, os.Remove(path))
		}
	}
	write := func(name, content string) {
		wrote, writeErr := replaceFile(s.runFile(name), content)
		changed, err = changed || wrote, errors.Join(err, writeErr)
	}
	for name, content := range files {
		write(name, content)
	}
	write(configFile, config)
	if err != nil {
		return changed, fmt.Errorf("write PostgreSQL's configuration: %w", err)
	}
	return changed, nil
}

// sourceServer gives the server that a member of a standby cluster streams from, if any.
func sourceServer(state desired.State, p posture) *desired.Server {
	if p.Upstream.Name != ha.Source || state.Source == nil {
		return nil
	}
	return state.Source.Server
}

func termCredential(term ha.Term) string { return fmt.Sprintf("%s.%d", copyCredential, term) }

// renderConfig gives postgresql.conf. The caller holds s.mutex.
func (s *Server) renderConfig(parameters map[string]string) string {
	values := maps.Clone(defaults)
	// What slots retain must not fill the volume.
	values["max_slot_wal_keep_size"] = fmt.Sprintf("%dMB", s.slotLimit()>>20)
	if s.archives() {
		// This closes a segment that holds anything but commits, which the archiver sees.
		values["archive_timeout"] = "45s"
		if !s.state.Backup.DropWAL && !s.seen.limitSlots {
			values["max_slot_wal_keep_size"] = "-1"
		}
	}
	for name, value := range parameters {
		values[strings.ToLower(name)] = value
	}
	// With fewer, standbys could be shut out, and with them the restart that mends it.
	for name, least := range map[string]int{"max_wal_senders": leastSenders, "max_replication_slots": leastSlots} {
		if count, err := strconv.Atoi(values[name]); err == nil && count < least {
			values[name] = strconv.Itoa(least)
		}
	}
	maps.Copy(values, s.managedSettings(values))

	var text strings.Builder
	text.WriteString("# Written by Howdah, which undoes any edit.\n")
	// initdb chose the locale and the time zone there.
	text.WriteString("include_if_exists " + strings.TrimPrefix(pgtext.Setting("x", s.dataFile(configFile)), "x = ") + "\n")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(pgtext.Setting(name, values[name]) + "\n")
	}
	return text.String()
}

// managedSettings are those that users cannot set, given those that they can.
func (s *Server) managedSettings(values map[string]string) map[string]string {
	p := s.posture
	managed := map[string]string{
		"listen_addresses": s.ListenHosts, "port": strconv.Itoa(s.Port),
		"data_directory": s.DataDir, "hba_file": s.runFile(hbaFile), "ident_file": s.runFile(identFile),
		"unix_socket_directories": strings.TrimSuffix(pgtext.Identifier(s.RunDir)+","+values["unix_socket_directories"], ","),
		"hot_standby":             "on", "restart_after_crash": "off",
		"synchronous_standby_names":    p.standbyNames(),
		"wal_receiver_status_interval": ha.ReplyInterval.String(),
		"wal_retrieve_retry_interval":  s.seen.retryInterval(),
	}
	if s.state.Server.Cert != "" {
		managed["ssl"], managed["ssl_ca_file"] = "on", s.runFile("internal-ca.pem")
		managed["ssl_cert_file"], managed["ssl_key_file"] = s.runFile("server.pem"), s.runFile("server.pem")
	}
	if p.Upstream.Name == "" {
		// A fenced standby takes no WAL from an archive either.
		managed["restore_command"] = ""
		// A file that came with adopted or copied data may name a primary.
		managed["primary_conninfo"] = ""
	}
	logical := s.seen.major >= 17 && strings.EqualFold(values["wal_level"], "logical")
	if p.Primary {
		// A query must not hold up the replay that comes before the promotion.
		managed["max_standby_streaming_delay"], managed["max_standby_archive_delay"] = "0", "0"
		if logical {
			managed["synchronized_standby_slots"] = s.voterSlots()
		}
		return managed
	}
	for name, least := range s.seen.control.Limits {
		if wanted, err := strconv.Atoi(values[name]); err == nil && wanted < least {
			managed[name] = strconv.Itoa(least)
		}
	}
	if p.Upstream.Name == ha.Source {
		// Each look for WAL is logged.
		managed["wal_retrieve_retry_interval"] = "2s"
		if source := sourceServer(s.state, p); source != nil {
			conninfo := source.Conninfo(s.runFile(termCredential(p.Upstream.Term)), s.runFile(sourceCA), s.state.Version)
			conninfo["application_name"] = "howdah " + s.Name
			managed["primary_conninfo"] = pgtext.Conninfo(conninfo)
		}
	} else if p.Upstream.Name != "" {
		conninfo := s.conninfo(s.state, p.Address, termCredential(p.Upstream.Term))
		conninfo["application_name"] = StandbyName(p.Self)
		// A sender whose standby vanished holds the slot for this long.
		conninfo["options"] = "-c wal_sender_timeout=15s"
		managed["primary_conninfo"], managed["primary_slot_name"] = pgtext.Conninfo(conninfo), SlotName(s.Name)
		if logical {
			managed["sync_replication_slots"], managed["hot_standby_feedback"] = "on", "on"
		}
	}
	return managed
}

// voterSlots holds logical consumers back until every voter has what they get.
func (s *Server) voterSlots() string {
	var slots []string
	for name, peer := range s.peers {
		if peer.Voter {
			slots = append(slots, SlotName(name))
		}
	}
	slices.Sort(slots)
	return strings.Join(slots, ",")
}

// conninfo logs in to another member with a credential from the run directory.
func (s *Server) conninfo(state desired.State, address, credential string) map[string]string {
	host, port, _ := net.SplitHostPort(address)
	conninfo := map[string]string{
		"host": host, "port": port, "user": state.Replication.Name, "dbname": "postgres", "passfile": s.runFile(credential),
		"connect_timeout": "5", "keepalives_idle": "5", "keepalives_interval": "1", "tcp_user_timeout": "10000", "gssencmode": "disable",
	}
	maps.Copy(conninfo, state.ReplicationTLS)
	if state.Server.Cert != "" {
		conninfo["passfile"] = s.runFile("no-password")
		// The CA may be one that signs for others too, so the name counts.
		conninfo["host"], conninfo["hostaddr"] = state.ServerName, host
		conninfo["sslmode"], conninfo["sslrootcert"] = "verify-full", s.runFile("server-ca.pem")
		conninfo["sslcert"], conninfo["sslkey"] = s.runFile(credential), s.runFile(credential)
	}
	return conninfo
}

// renderHBA puts Howdah's rules first, so that no rule of a user's can lock the
// agent or a standby out.
func (s *Server) renderHBA(state desired.State, rules []string) string {
	local, kind, method := "trust", "host", "scram-sha-256"
	if s.OSUser != "" {
		local = "peer map=howdah"
	}
	if state.Server.Cert != "" {
		kind, method = "hostssl", "cert"
	}
	replicator := pgtext.HBAName(state.Replication.Name)
	return strings.Join(slices.Concat([]string{
		"local all,replication " + pgtext.HBAName(state.Superuser) + " " + local,
		kind + " replication " + replicator + " all " + method,
		kind + " postgres " + replicator + " all " + method,
		"local all " + monitor.Role + " " + local,
		"host all " + monitor.Role + " all reject",
	}, rules), "\n") + "\n"
}

func (s *Server) renderIdent(state desired.State) string {
	if s.OSUser == "" {
		return ""
	}
	own := "howdah " + pgtext.HBAName(s.OSUser) + " "
	return strings.Join(append([]string{own + pgtext.HBAName(state.Superuser), own + monitor.Role}, state.Ident...), "\n") + "\n"
}
