package patroni

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

var (
	// floors are the values below which Patroni takes its default.
	floors = map[string]int{
		"max_connections": 25, "max_wal_senders": 3, "max_replication_slots": 4, "max_locks_per_transaction": 32,
		"max_worker_processes": 2, "max_prepared_transactions": 0,
	}
	// clusterWide must be alike on all members, as must those with floors.
	clusterWide = []string{"wal_level", "wal_log_hints", "track_commit_timestamp", "wal_keep_size", "wal_keep_segments"}
	// removed had gone by PostgreSQL 15. Patroni drops what the server does not know.
	removed = []string{
		"checkpoint_segments", "stats_temp_directory", "operator_precedence_warning",
		"vacuum_cleanup_index_scale_factor", "replacement_sort_tuples", "min_parallel_relation_size",
		"sql_inheritance", "default_with_oids", "ssl_renegotiation_limit",
	}
	groupedDigits = regexp.MustCompile(`^[0-9]+(_[0-9]{3})+$`)
)

// readParameters makes the corrections that Patroni makes, and notes each.
func readParameters(s *section, own bool) map[string]string {
	parameters := map[string]string{}
	for _, key := range s.keys() {
		name, value := strings.ToLower(key), s.text(key)
		if groupedDigits.MatchString(value) && !strings.Contains(name, ".") {
			value = strings.ReplaceAll(value, "_", "")
		}
		number, numeric := parseInteger(value)
		floor, hasFloor := floors[name]
		switch {
		case !s.has(key):
		case own && (hasFloor || slices.Contains(clusterWide, name)):
			s.ignore("it counts only in the cluster's settings, as with Patroni", key)
		case hasFloor && (!numeric || number < floor):
			s.ignore(fmt.Sprintf("it is not a number from %d up, so the default counts, as with Patroni", floor), key)
		case name == "wal_level" && !slices.Contains([]string{"replica", "logical"}, strings.ToLower(value)):
			parameters[name] = "replica"
			s.judge(key, Honoured, "as replica")
		case name == "wal_keep_segments" && numeric && !s.has("wal_keep_size"):
			parameters["wal_keep_size"] = strconv.Itoa(16*number) + "MB"
			s.judge(key, Honoured, "as wal_keep_size, at 16MB each")
		case name == "wal_keep_segments" || slices.Contains(removed, name):
			s.ignore("PostgreSQL no longer has it", key)
		case pgtext.Managed(name):
			s.managed(key)
		default:
			if err := pgtext.CheckParameter(name, value); err != nil {
				s.refuse(key, "%v", err)
			} else if !hasFloor && !slices.Contains(clusterWide, name) && !strings.Contains(name, ".") {
				// Part keeps this out of the log. A running agent asks PostgreSQL for the name, and warns.
				const why = "if PostgreSQL knows the name, which is not checked here"
				s.found = append(s.found, Finding{Key: s.path + key, Verdict: Honoured, Why: why, Part: true})
			}
			if hasFloor {
				value = strconv.Itoa(number)
			}
			parameters[name] = value
		}
	}
	return parameters
}

// managed judges a setting that only the agent makes. It is refused if doing
// without would change who can log in, or what a standby holds.
func (s *section) managed(key string) {
	name, value := strings.ToLower(key), s.text(key)
	isTarget := strings.HasPrefix(name, "recovery_target") && name != "recovery_target_action"
	switch {
	case name == "hba_file" || name == "ident_file":
		s.unsupported("the agent writes this file; give its lines in postgresql.pg_hba or postgresql.pg_ident", key)
	case name == "recovery_min_apply_delay" && strings.Trim(value, "0 minshd") != "":
		s.unsupported("every standby replays at once", key)
	case isTarget && value != "" && value != "latest":
		s.unsupported("every standby replays all of the leader's WAL", key)
	case name == "synchronous_standby_names" && value != "":
		s.unsupported("the agent chooses the standbys; set synchronous_mode", key)
	default:
		s.ignore("the agent sets this itself", key)
	}
}
