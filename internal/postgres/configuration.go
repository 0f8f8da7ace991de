package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/clock"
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
	// senderTimeout is how long a WAL sender whose standby has vanished holds the slot.
	senderTimeout = "15s"
)

// defaults are the settings that differ from PostgreSQL's unless a user sets them.
var defaults = map[string]string{
	"max_connections":           "100",
	"max_worker_processes":      "8",
	"max_prepared_transactions": "0",
	"max_locks_per_transaction": "64",
	"max_wal_senders":           "32",
	"max_replication_slots":     "32",
	"log_checkpoints":           "off",
	"log_line_prefix":           logging.PostgresPrefix,
}

// configuration is all that PostgreSQL's configuration files are made from. Its methods do no I/O.
type configuration struct {
	Config
	state    desired.State
	role     assignedRole
	peers    map[string]Peer
	settings settings
	data     dataDirectory
	// slotLimit is what a slot may retain, and limitSlots is as in retainedWAL.
	slotLimit     int64
	limitSlots    bool
	retryInterval string
	// turnedAway, if not empty, is whom pg_hba.conf refuses over the network, other than members.
	turnedAway string
	// These are as given to SetAside and SetImporting.
	aside, importing bool
	// holdsSubscriptions is explained at subscriptionHold.
	holdsSubscriptions bool
}

// configuration gives the inputs as they are at this moment. The caller holds s.mutex.
func (s *Server) configuration() configuration {
	return configuration{
		Config:             s.Config,
		state:              s.state,
		role:               s.assigned,
		peers:              s.peers,
		settings:           s.settings.inUse,
		data:               s.seen.data,
		slotLimit:          max(64<<20, s.volumeBytes()/4),
		limitSlots:         s.retained.limitSlots,
		retryInterval:      s.seen.retryInterval(clock.Now()),
		turnedAway:         s.turnedAway(),
		importing:          s.importing,
		aside:              s.aside,
		holdsSubscriptions: s.hold.wanted && !s.hold.needless,
	}
}

func (s *Server) currentConfiguration() configuration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.configuration()
}

// writeConfiguration brings the files up to date, and reports whether a reload is needed.
// A file that cannot be written holds up none of the others. The caller holds s.files.
func (s *Server) writeConfiguration() (changed bool, err error) {
	if err := s.keepRunDir(); err != nil {
		return false, err
	}
	config := s.currentConfiguration()
	files := config.supportFiles()
	var failures []error

	// Without its credential, a WAL receiver that starts with the old settings
	// cannot log in to the old leader.
	old, _ := filepath.Glob(s.runFile(copyCredential + ".*"))
	for _, path := range old {
		if _, wanted := files[filepath.Base(path)]; !wanted {
			failures = append(failures, os.Remove(path))
		}
	}
	write := func(name, content string) {
		wrote, err := replaceFile(s.runFile(name), content)
		changed = changed || wrote
		failures = append(failures, err)
	}
	for name, content := range files {
		write(name, content)
	}
	// This comes last, so that a reload at any moment finds the files that it names.
	write(configFile, config.render())
	if err := errors.Join(failures...); err != nil {
		return changed, fmt.Errorf("write PostgreSQL's configuration: %w", err)
	}
	return changed, nil
}

// supportFiles gives the rules, certificates and credentials, by their names in the run directory.
func (c configuration) supportFiles() map[string]string {
	files := map[string]string{hbaFile: c.renderHBA(), identFile: c.renderIdent()}
	credential := c.state.Replication.Passfile()
	if c.ownTLS() {
		credential = c.state.Internal.Cert + c.state.Internal.Key
		files["server.pem"] = c.state.Server.Cert + c.state.Server.Key
		files["server-ca.pem"] = c.state.Server.CA
		files["internal-ca.pem"] = c.state.Internal.CA
	}
	files[copyCredential] = credential
	current := termCredential(c.role.Upstream.Term)
	if c.role.ownUpstream().Name != "" {
		files[current] = credential
	}
	if source := c.sourceServer(); source != nil {
		files[current] = source.Login.Passfile()
		files[sourceCA] = source.CA
	}
	return files
}

// ownTLS reports whether Howdah supplies the certificates.
func (c configuration) ownTLS() bool { return c.state.Server.Cert != "" }

// archives reports whether WAL is kept for storages.
func (c configuration) archives() bool { return len(c.state.Backup.Storages) > 0 && !c.aside }

// canSyncSlots reports whether PostgreSQL can copy logical slots to standbys.
func (d dataDirectory) canSyncSlots() bool { return d.major >= 17 }

// syncsSlots reports whether logical slots are to survive a failover.
func (c configuration) syncsSlots(walLevel string) bool {
	return c.data.canSyncSlots() && strings.EqualFold(walLevel, "logical")
}

// sourceServer gives the server that a member of a standby cluster streams from, if any.
func (c configuration) sourceServer() *desired.Server {
	source := c.state.SourceToFollow()
	if c.role.Upstream.Name != ha.Source || source == nil || source.Server == nil {
		return nil
	}
	addresses := source.Server.Addresses()
	if slices.Contains(addresses, c.role.Address) {
		return new(source.Server.At(c.role.Address))
	}
	return new(source.Server.At(addresses[0]))
}

func termCredential(term ha.Term) string { return fmt.Sprintf("%s.%d", copyCredential, term) }

// keepsUnarchivedWAL says that the slots of storages have no limit.
func (c configuration) keepsUnarchivedWAL() bool { return c.archives() && !c.state.Backup.DropWAL }

// render gives postgresql.conf.
func (c configuration) render() string {
	values := maps.Clone(defaults)
	// What slots retain must not fill the volume.
	values["max_slot_wal_keep_size"] = fmt.Sprintf("%dMB", c.slotLimit>>20)
	if c.archives() {
		// This closes a segment that holds anything but commits, which the archiver sees.
		values["archive_timeout"] = "45s"
	}
	if c.keepsUnarchivedWAL() && !c.limitSlots {
		values["max_slot_wal_keep_size"] = "-1"
	}
	for name, value := range c.settings.Parameters {
		values[strings.ToLower(name)] = value
	}
	// With fewer, standbys could be shut out, and with them the restart that mends it.
	for name, least := range map[string]int{"max_wal_senders": leastSenders, "max_replication_slots": leastSlots} {
		if count, err := strconv.Atoi(values[name]); err == nil && count < least {
			values[name] = strconv.Itoa(least)
		}
	}
	maps.Copy(values, c.managedSettings(values))

	var text strings.Builder
	text.WriteString("# Written by Howdah, which undoes any edit.\n")
	// initdb chose the locale and the time zone there.
	quotedPath := strings.TrimPrefix(pgtext.Setting("x", c.dataFile(configFile)), "x = ")
	text.WriteString("include_if_exists " + quotedPath + "\n")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(pgtext.Setting(name, values[name]) + "\n")
	}
	return text.String()
}

// managedSettings are those that users cannot set, given those that they can.
func (c configuration) managedSettings(values map[string]string) map[string]string {
	sockets := pgtext.Identifier(c.RunDir) + "," + values["unix_socket_directories"]
	managed := map[string]string{
		"listen_addresses":             c.ListenHosts,
		"port":                         strconv.Itoa(c.Port),
		"data_directory":               c.DataDir,
		"hba_file":                     c.runFile(hbaFile),
		"ident_file":                   c.runFile(identFile),
		"unix_socket_directories":      strings.TrimSuffix(sockets, ","),
		"hot_standby":                  "on",
		"restart_after_crash":          "off",
		"synchronous_standby_names":    c.role.standbyNames(),
		"wal_receiver_status_interval": ha.ReplyInterval.String(),
		"wal_retrieve_retry_interval":  c.retryInterval,
		sitesSetting:                   "on",
	}
	if c.holdsSubscriptions {
		managed["max_logical_replication_workers"] = "0"
	}
	if c.ownTLS() {
		managed["ssl"] = "on"
		managed["ssl_ca_file"] = c.runFile("internal-ca.pem")
		managed["ssl_cert_file"] = c.runFile("server.pem")
		managed["ssl_key_file"] = c.runFile("server.pem")
	}
	if c.role.ownUpstream().Name == "" {
		// A standby that is fenced, or has a stand-in, takes no WAL from an archive either.
		managed["restore_command"] = ""
		// A file that came with adopted or copied data may name a primary.
		managed["primary_conninfo"] = ""
	}
	if c.role.Primary {
		c.addPrimarySettings(managed, values)
	} else {
		c.addStandbySettings(managed, values)
	}
	return managed
}

func (c configuration) addPrimarySettings(managed, values map[string]string) {
	// A query must not hold up the replay that comes before the promotion. One that does so
	// already is ended by endConflicts.
	managed["max_standby_streaming_delay"] = "0"
	managed["max_standby_archive_delay"] = "0"
	if c.syncsSlots(values["wal_level"]) {
		managed["synchronized_standby_slots"] = c.voterSlots()
	}
	if c.role.Aside || c.importing {
		// Nothing but the subscriptions may write, and a job must not run on both sides.
		managed["default_transaction_read_only"] = "on"
		managed["cron.launch_active_jobs"] = "off"
		// This is also how soon a subscription that has failed is started again.
		managed["wal_retrieve_retry_interval"] = "500ms"
	}
	if c.role.Aside {
		managed["max_logical_replication_workers"] = values["max_worker_processes"]
	}
}

func (c configuration) addStandbySettings(managed, values map[string]string) {
	// A standby stops replaying, or does not start, with less than its primary has.
	for name, least := range c.data.control.Limits {
		if wanted, err := strconv.Atoi(values[name]); err == nil && wanted < least {
			managed[name] = strconv.Itoa(least)
		}
	}
	if c.state.WantsStandby() && c.state.Source.Delay > 0 {
		// This does not depend on the role, so that a fence does not let replay run ahead.
		managed["recovery_min_apply_delay"] = fmt.Sprintf("%dms", c.state.Source.Delay.Milliseconds())
	}
	credential := termCredential(c.role.Upstream.Term)
	switch c.role.ownUpstream().Name {
	case "":
		if c.role.StandIn {
			// This is how often it looks for what the agent has written, and each look is logged.
			managed["wal_retrieve_retry_interval"] = "100ms"
		}
	case ha.Source:
		if source := c.sourceServer(); source != nil {
			conninfo := source.Conninfo(c.runFile(credential), c.runFile(sourceCA), c.state.Version)
			conninfo["application_name"] = "howdah " + c.Name
			if c.role.Slot != "" {
				conninfo["options"] = "-c wal_sender_timeout=" + senderTimeout
			}
			managed["primary_conninfo"] = pgtext.Conninfo(conninfo)
			managed["primary_slot_name"] = c.role.Slot
		}
	default:
		conninfo := c.conninfo(c.state, c.role.Address, credential)
		conninfo["application_name"] = StandbyName(c.role.Self)
		conninfo["options"] = "-c wal_sender_timeout=" + senderTimeout
		managed["primary_conninfo"] = pgtext.Conninfo(conninfo)
		managed["primary_slot_name"] = SlotName(c.Name)
		// PostgreSQL syncs slots only from a primary.
		if c.syncsSlots(values["wal_level"]) && !c.role.Follows {
			managed["sync_replication_slots"] = "on"
			managed["hot_standby_feedback"] = "on"
		}
	}
	if c.role.Follows && (c.role.Upstream.Name == ha.Source || c.role.StandIn) {
		// Each look for WAL is logged, so they come quickly only while a promotion waits for them.
		managed["wal_retrieve_retry_interval"] = "2s"
		if c.awaitsFarewell() {
			managed["wal_retrieve_retry_interval"] = "100ms"
		}
	}
}

// voterSlots holds logical consumers back until every voter has what they get.
func (c configuration) voterSlots() string {
	var slots []string
	for name, peer := range c.peers {
		if peer.Voter {
			slots = append(slots, SlotName(name))
		}
	}
	slices.Sort(slots)
	return strings.Join(slots, ",")
}

// conninfo logs in to another member with a credential from the run directory.
func (c Config) conninfo(state desired.State, address, credential string) map[string]string {
	host, port, _ := net.SplitHostPort(address)
	conninfo := map[string]string{
		"host":                host,
		"port":                port,
		"user":                state.Replication.Name,
		"dbname":              OwnDatabase,
		"passfile":            c.runFile(credential),
		"connect_timeout":     "5",
		"keepalives_idle":     "5",
		"keepalives_interval": "1",
		"tcp_user_timeout":    "10000",
		"gssencmode":          "disable",
	}
	maps.Copy(conninfo, state.ReplicationTLS)
	if state.Server.Cert != "" {
		conninfo["passfile"] = c.runFile("no-password")
		// The CA may be one that signs for others too, so the name counts.
		conninfo["host"] = state.ServerName
		conninfo["hostaddr"] = host
		conninfo["sslmode"] = "verify-full"
		conninfo["sslrootcert"] = c.runFile("server-ca.pem")
		conninfo["sslcert"] = c.runFile(credential)
		conninfo["sslkey"] = c.runFile(credential)
	}
	return conninfo
}

// ownRules is the number of lines that renderHBA puts before the user's.
const ownRules = 5

// renderHBA puts Howdah's rules first, so that no rule of a user's can lock the
// agent or a standby out.
func (c configuration) renderHBA() string {
	local := "trust"
	if c.OSUser != "" {
		local = "peer map=howdah"
	}
	kind, method := "host", "scram-sha-256"
	if c.ownTLS() {
		kind, method = "hostssl", "cert"
	}
	replicator := pgtext.HBAName(c.state.Replication.Name)
	own := [ownRules]string{
		"local all,replication " + pgtext.HBAName(c.state.Superuser) + " " + local,
		kind + " replication " + replicator + " all " + method,
		kind + " " + OwnDatabase + " " + replicator + " all " + method,
		"local all " + monitor.Role + " " + local,
		"host all " + cmp.Or(c.turnedAway, monitor.Role) + " all reject",
	}
	return strings.Join(slices.Concat(own[:], c.settings.HBA), "\n") + "\n"
}

func (c configuration) renderIdent() string {
	if c.OSUser == "" {
		return ""
	}
	prefix := "howdah " + pgtext.HBAName(c.OSUser) + " "
	own := []string{prefix + pgtext.HBAName(c.state.Superuser), prefix + monitor.Role}
	return strings.Join(slices.Concat(own, c.state.Ident), "\n") + "\n"
}
