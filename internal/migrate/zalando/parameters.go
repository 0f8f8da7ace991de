package zalando

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// parameterTable has lines of a first version, a last one, and the parameters that those have.
//
//go:embed parameters.txt
var parameterTable string

var parameterVersions = sync.OnceValue(func() map[string][2]int32 {
	versions := map[string][2]int32{}
	for line := range strings.Lines(parameterTable) {
		var first, last int32
		_, _ = fmt.Sscan(line, &first, &last)
		for _, name := range strings.Fields(line)[2:] {
			versions[name] = [2]int32{first, last}
		}
	}
	return versions
})

// hasParameter matters because Patroni skips an unknown parameter, and PostgreSQL refuses the whole file.
func hasParameter(version int32, name string) bool {
	versions := parameterVersions()[name]
	return strings.Contains(name, ".") || versions[0] <= version && version <= versions[1]
}

// misfits are the parameters that PostgreSQL would take, but that are about Spilo's image.
var misfits = []struct{ patterns, instead string }{
	{
		"archive_mode archive_command archive_library archive_cleanup_command restore_command recovery_end_command",
		"Howdah archives WAL itself, with spec.backup",
	},
	{"ssl ssl_*_file ssl_crl_dir ssl_passphrase_command*", "TLS is always on, and spec.tls chooses the certificate"},
	{
		"logging_collector log_destination log_directory log_filename log_file_mode log_rotation_* " +
			"log_truncate_on_rotation",
		"PostgreSQL logs to its container's output; collect that",
	},
	{"unix_socket_*", "Howdah chooses the socket; sidecars connect to localhost"},
	{
		"bg_mon.* extwlist.* pg_auth_mon.* set_user.* pg_stat_kcache.*",
		"it is for a library of Spilo's, which the stock image lacks; add it back with a spec.image that has it",
	},
}

// floors are the values below which Patroni ignores a parameter.
var floors = map[string]int{
	"max_connections":           25,
	"max_wal_senders":           3,
	"max_replication_slots":     4,
	"max_locks_per_transaction": 32,
	"max_worker_processes":      2,
}

const preload = "shared_preload_libraries"

func (c *converter) parameters() {
	given, spec := c.spec.get("postgresql").get("parameters"), &c.out.Spec
	spec.Parameters, c.origins["spec.parameters"] = v1.Parameters{}, given
	seen := map[string]bool{}
	for _, entry := range given.entries() {
		name := strings.ToLower(entry.key)
		if seen[name] {
			entry.refuse("is given twice, in different case")
		}
		seen[name] = entry.given()
		if !entry.given() {
			continue
		}
		if instead := c.misfit(name); instead != "" {
			entry.skip("%s", instead)
		} else {
			c.parameter(name, entry)
		}
	}
	if !seen[preload] {
		spec.Parameters[preload] = "pg_stat_statements"
		given.note("of the libraries that Spilo preloads, only pg_stat_statements is in the stock image; " +
			"for timescaledb, pg_cron, pgextwlist, set_user and the others, " +
			"name an image that has them in spec.image, and add them to " + preload)
	}
	if !seen["max_connections"] {
		c.deriveMaxConnections(given)
	}
}

// deriveMaxConnections follows Spilo, which allows a connection for each 30 MB of memory.
func (c *converter) deriveMaxConnections(parameters *value) {
	limit, limited := c.out.Spec.Resources.Limits[corev1.ResourceMemory]
	if !limited {
		parameters.note("max_connections is now 100, where Spilo allows one for each 30 MB of memory, up to 1000; " +
			"set it in spec.parameters if you need more")
		return
	}
	count := int(min(limit.AsApproximateFloat64()/(30<<20), 1000))
	if count > 100 {
		c.out.Spec.Parameters["max_connections"] = v1.ParameterValue(strconv.Itoa(count))
		parameters.note("max_connections is set to %d, which Spilo derives from the memory limit", count)
	}
}

// misfit says what to do in place of a parameter that cannot be carried over.
func (c *converter) misfit(name string) string {
	for _, m := range misfits {
		for pattern := range strings.FieldsSeq(m.patterns) {
			if matched, _ := path.Match(pattern, name); matched {
				return m.instead
			}
		}
	}
	switch version := c.out.Spec.Version; {
	case pgtext.Managed(name):
		return "Howdah manages it; see spec.durability, spec.services and spec.source"
	case name == "max_slot_wal_keep_size" && c.out.Spec.Backup != nil:
		return "it could drop WAL that is not archived yet; to accept that, set it with spec.unsafe.dropUnarchivedWAL"
	case pgtext.CheckParameterName(name) != nil || !hasParameter(version, name) && name != "wal_keep_segments":
		return fmt.Sprintf("PostgreSQL %d has no such parameter; "+
			"check its spelling, or look for its successor in the release notes", version)
	}
	return ""
}

func (c *converter) parameter(name string, entry *value) {
	text, spec := entry.text(), &c.out.Spec
	number, err := strconv.Atoi(strings.TrimSpace(text))
	belowFloor := err == nil && max(number, 0) < floors[name]
	switch lower := strings.ToLower(entry.word()); {
	case belowFloor:
		entry.skip("Patroni ignores a value below %d, so the default applied; "+
			"to have it after all, set it in spec.parameters", floors[name])
		return
	case name == "wal_level" && lower == "minimal":
		entry.skip("standbys need replica, which is the default")
		return
	case name == "wal_level" && (lower == "hot_standby" || lower == "archive"):
		text = "replica"
	case name == "wal_keep_segments":
		if _, set := entry.parent.byKey["wal_keep_size"]; set {
			entry.skip("wal_keep_size has taken its place")
			return
		}
		name, text = "wal_keep_size", fmt.Sprintf("%dMB", 16*entry.integer(0, 1<<26))
		entry.note("it becomes wal_keep_size")
	case strings.HasSuffix(name, "_preload_libraries"):
		text = stockLibraries(entry)
	}
	spec.Parameters[name] = v1.ParameterValue(text)
	c.origins["spec.parameters["+name+"]"] = entry
	if endangersData(name, text) {
		spec.Unsafe.NonDurableParameters = true
		entry.note("this value can lose committed data, so spec.unsafe.nonDurableParameters is set; " +
			"take both out unless you mean it")
	}
}

// endangersData asks the resource's own validation whether a parameter needs the opt-in.
func endangersData(name, text string) bool {
	probe := v1.Postgresql{Spec: v1.PostgresqlSpec{Parameters: v1.Parameters{name: v1.ParameterValue(text)}}}
	probe.Default()
	without := len(probe.Validate())
	probe.Spec.Unsafe.NonDurableParameters = true
	return len(probe.Validate()) < without
}

// modules are the libraries that come with PostgreSQL, beside those of extensions.
var modules = []string{
	"auto_explain", "auth_delay", "passwordcheck", "basebackup_to_shell", "pgoutput", "test_decoding",
}

// stockLibraries leaves out those whose absence would keep PostgreSQL from starting.
func stockLibraries(entry *value) string {
	var kept, lacking []string
	for item := range strings.SplitSeq(entry.text(), ",") {
		name := strings.Trim(item, " \t\n\"'")
		name = strings.TrimSuffix(strings.TrimPrefix(name, "$libdir/"), ".so")
		switch {
		case name == "":
		case slices.Contains(contrib, name) || slices.Contains(modules, name):
			kept = append(kept, name)
		default:
			lacking = append(lacking, shown(name))
		}
	}
	if len(lacking) > 0 {
		entry.note("not carried over, since the stock image lacks them: %s; "+
			"for those that your data needs, name an image that has them in spec.image, and add them back",
			strings.Join(lacking, ", "))
	}
	return strings.Join(kept, ",")
}
