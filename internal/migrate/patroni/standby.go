package patroni

import (
	"cmp"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// StandbyKey is that of the settings which make a standby cluster.
const StandbyKey = "standby_cluster"

// readStandbyCluster gives a source without a Server if an archive is to be followed.
func readStandbyCluster(s *section) *desired.Source {
	if len(s.tree) == 0 {
		return nil
	}
	source := &desired.Source{Standby: true, Delay: readDelay(s)}
	s.unsupported("to follow the archive of another Howdah, use archive: true and the section backup.source",
		"restore_command", "archive_cleanup_command")
	s.ignore("every copy in a standby cluster is made from its source", "create_replica_methods")
	if s.boolean("archive", false) {
		s.unsupported("a standby cluster follows either an archive or a server", "host", "port", "primary_slot_name")
		return source
	}
	source.Server = &desired.Server{
		Host:     s.literal("host"),
		Port:     s.integer("port", 5432, 1, 65535),
		Database: "postgres",
	}
	for _, address := range source.Server.Addresses() {
		host, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); host == "" || number == 0 || err != nil {
			s.refuse("host", "must list the source's hosts, as in pg1,pg2:5433")
			break
		}
	}
	source.Slot = s.text("primary_slot_name")
	if source.Slot != "" && !slotName.MatchString(source.Slot) {
		s.refuse("primary_slot_name", "must be lower-case letters, digits and underscores")
	}
	return source
}

var (
	delayForm  = regexp.MustCompile(`^\s*([0-9]{1,10})\s*(ms|s|min|h|d)?\s*$`)
	delayUnits = map[string]time.Duration{
		"":    time.Millisecond,
		"ms":  time.Millisecond,
		"s":   time.Second,
		"min": time.Minute,
		"h":   time.Hour,
		"d":   24 * time.Hour,
	}
)

// longestDelay is about the most that PostgreSQL takes.
const longestDelay = 24 * 24 * time.Hour

// readDelay takes a time as PostgreSQL spells it.
func readDelay(s *section) time.Duration {
	const key = "recovery_min_apply_delay"
	if !s.has(key) {
		return 0
	}
	if match := delayForm.FindStringSubmatch(s.text(key)); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64)
		if unit := delayUnits[match[2]]; count <= int64(longestDelay/unit) {
			return time.Duration(count) * unit
		}
	}
	s.refuse(key, "must be a time such as 90s, 30min or 4h, of at most 24d, not %q", s.text(key))
	return 0
}

// completeSource adds what only the member's file has: the login, or the place of the archive.
func (f *File) completeSource(source desired.Source) *desired.Source {
	if source.Server == nil {
		if archive := f.Backups.Source; archive != nil {
			source.Storage = archive.Storage
			source.Target.Archive = archive.Target.Archive
		}
		return &source
	}
	server := *source.Server
	server.Login = f.Replication
	server.SSLMode = cmp.Or(f.ReplicationTLS["sslmode"], "prefer")
	if authority, err := readLimited(f.ReplicationTLS["sslrootcert"]); err == nil {
		server.CA = string(authority)
	}
	source.Server = &server
	return &source
}

// Follows reports whether the settings describe a standby cluster.
func (s Settings) Follows() bool { return s.state.Source != nil }

// FollowsArchive reports whether its source is the one of the section backup.source.
func (s Settings) FollowsArchive() bool { return s.Follows() && s.state.Source.Server == nil }

// checkSource refuses a first standby_cluster that does not fit the rest of the file.
func (f *File) checkSource(root *section) {
	settings, _ := ReadSettings(f.Bootstrap.Settings)
	source, backup := f.Backups.Source, root.own("backup")
	switch {
	case source == nil && settings.FollowsArchive():
		backup.refuse("source", "must say where the archive is that standby_cluster is to follow")
	case source == nil:
	case f.Bootstrap.Method != nil || settings.Follows() && !settings.FollowsArchive():
		backup.refuse("source", "does not go with bootstrap.method or a standby_cluster that has a host")
	case settings.Follows() && source.Target != desired.Target{Archive: source.Target.Archive}:
		backup.own("source").refuse("target", "a standby cluster follows to the end")
	}
	if f.Bootstrap.Method != nil && settings.Follows() {
		root.section("bootstrap").ignore("a standby cluster takes its data from its source", "method")
	}
}
