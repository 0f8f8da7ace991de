package patroni

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// defaultRules admit any user with a password.
var defaultRules = []string{"local all all peer", "host all all all scram-sha-256"}

// SettingsLimit bounds the settings as JSON. A swap carries the old value and the
// new one, and etcd by default takes requests of 1.5 MiB.
const SettingsLimit = 512 << 10

// Settings are the cluster-wide settings, which have the keys of bootstrap.dcs.
type Settings struct {
	state desired.State
	Postgres
	CallsVotersSync bool
	MaxLag          ha.LSN
	// Slots are the physical slots that the primary must have.
	Slots []string
}

// Postgres holds the keys under postgresql that both a file and the settings take.
type Postgres struct {
	Parameters map[string]string
	HBA, Ident []string
	// Callbacks are command lines, by an action such as on_start.
	Callbacks map[string][]string
	Copies    desired.Copies
	// namesMethods is set even if the only one is basebackup.
	namesMethods bool
}

// ReadSettings judges the cluster-wide settings.
func ReadSettings(tree Tree) (Settings, Findings) {
	s := newSection("", tree)
	return readSettings(s), s.findings(withoutParts)
}

func readSettings(s *section) Settings {
	if data, _ := json.Marshal(s.tree); len(data) > SettingsLimit {
		key := cmp.Or(strings.TrimSuffix(s.path, "."), "settings")
		s.found = append(s.found, Finding{Key: key, Verdict: Invalid, Why: "must be at most 512 KiB as JSON"})
	}
	state := desired.State{
		Mode:   ha.ModeQuorum,
		Acks:   max(1, s.integer("synchronous_node_count", 1, 0, 8)),
		Paused: s.boolean("pause", false),
	}
	state.FailureTimeout = s.duration("failure_timeout",
		desired.DefaultFailureTimeout, 500*time.Millisecond, 10*time.Minute)
	shortestLease := 2 * state.FailureTimeout
	state.LeaseDuration = s.duration("lease_duration",
		max(desired.DefaultLeaseDuration, shortestLease), shortestLease, time.Hour)
	strict := s.boolean("synchronous_mode_strict", false)
	// Unlike Patroni's, the default is the mode that loses nothing.
	quorum := !s.has("synchronous_mode") || strings.EqualFold(s.text("synchronous_mode"), "quorum")
	if !quorum && !s.boolean("synchronous_mode", true) {
		state.Mode = ha.ModeAsync
	} else if strict {
		state.Mode = ha.ModeStrict
	}
	state.Source = readStandbyCluster(s.section(StandbyKey))
	state.Upgrade, state.Online = readUpgrade(s)
	settings := Settings{
		state:           state,
		CallsVotersSync: !quorum,
		MaxLag:          api.DefaultMaxLag,
		Slots:           readSlots(s.section("slots")),
	}
	if s.has("maximum_lag_on_failover") {
		lag := s.integer("maximum_lag_on_failover", api.DefaultMaxLag, math.MinInt, math.MaxInt)
		settings.MaxLag = ha.LSN(max(0, lag))
		s.judge("maximum_lag_on_failover", Honoured, "only by /readiness; "+
			"a new leader first gets all the WAL that any standby has")
	}
	s.ignore("failover does not wait for a lease; see failure_timeout and lease_duration",
		"ttl", "loop_wait", "retry_timeout", "primary_start_timeout", "master_start_timeout",
		"primary_stop_timeout", "master_stop_timeout", "primary_race_backoff")
	s.ignore("a commit waits for whichever voters answer first", "maximum_lag_on_syncnode")
	s.ignore("an election always compares timelines", "check_timeline")
	s.ignore("a store outage alone never stops the primary", "failsafe_mode")
	s.ignore("slots that others made are always left alone", "ignore_slots")
	s.ignore("the slot of a member that is away is kept for 30 minutes", "member_slots_ttl")
	s.ignore("the history holds the last 100 elections", "max_timelines_history")

	postgres := s.section("postgresql")
	settings.Postgres = readShared(postgres, false)
	return settings
}

// UpgradeKey holds the order of a major upgrade.
const UpgradeKey = "upgrade"

// readUpgrade leaves the order's From to the member, which knows its data.
func readUpgrade(settings *section) (order desired.Upgrade, online ha.OnlineOrder) {
	if !settings.has(UpgradeKey) {
		return order, online
	}
	s := settings.section(UpgradeKey)
	s.required("to")
	order.To = s.integer("to", 0, 15, 18)
	order.OnlyCheck = s.boolean("only_check", false)
	order.ID = cmp.Or(s.text("id"), fmt.Sprint("to ", order.To))
	if len(order.ID) > 100 {
		s.refuse("id", "must be at most 100 bytes")
	}
	if !s.has("spares") && !s.has("goal") {
		return order, online
	}
	if order.OnlyCheck {
		s.refuse("only_check", "cannot go with spares")
	}
	return desired.Upgrade{}, readOnlineOrder(s, order.UpgradeOrder)
}

func readOnlineOrder(s *section, order ha.UpgradeOrder) ha.OnlineOrder {
	online := ha.OnlineOrder{UpgradeOrder: order, Goal: ha.Goal(cmp.Or(s.text("goal"), string(ha.GoalHold)))}
	if !slices.Contains([]ha.Goal{ha.GoalHold, ha.GoalMove, ha.GoalFinish, ha.GoalBack}, online.Goal) {
		s.refuse("goal", "must be hold, move, finish or back")
	}
	online.Spares = slices.Compact(slices.Sorted(slices.Values(s.words("spares"))))
	if len(online.Spares) == 0 {
		s.refuse("spares", "must name the members that are to run the new version")
	}
	return online
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func readSlots(s *section) (names []string) {
	for _, name := range s.keys() {
		switch slot, _ := s.tree[name].(Tree); {
		case !slotName.MatchString(name) || strings.HasPrefix(name, "howdah_"):
			s.refuse(name, "must be lower-case letters, digits and underscores, and not begin with howdah_")
		case slot["type"] == "logical" || slot["database"] != nil:
			s.judge(name, Unsupported, "logical slots are not copied to standbys; "+
				"on PostgreSQL 17 and later, make it yourself with failover => true")
		default:
			s.judge(name, Honoured, "each new primary makes it afresh")
			names = append(names, name)
		}
	}
	return names
}

// Actions of callbacks.
const (
	OnStart      = "on_start"
	OnStop       = "on_stop"
	OnRestart    = "on_restart"
	OnReload     = "on_reload"
	OnRoleChange = "on_role_change"
)

// readShared reads the keys that both a file and the settings take. With own, they are a file's.
func readShared(s *section, own bool) Postgres {
	p := Postgres{
		Parameters: readParameters(s.section("parameters"), own),
		HBA:        s.hba(),
		Ident:      s.mappings(),
		Callbacks:  map[string][]string{},
		Copies:     readBasebackup(s),
	}
	recovery := s.section("recovery_conf")
	for _, key := range recovery.keys() {
		switch key {
		case "restore_command", "archive_cleanup_command", "recovery_end_command":
			p.Parameters[key] = recovery.text(key)
		default:
			recovery.managed(key)
		}
	}
	callbacks := s.section("callbacks")
	for _, action := range []string{OnStart, OnStop, OnRestart, OnReload, OnRoleChange} {
		if command := callbacks.command(action); command != nil {
			p.Callbacks[action] = command
		}
	}
	s.unsupported("no script is waited for in a failover; "+
		"replication fences the old primary, and callbacks run afterwards", "pre_promote", "before_stop")
	s.unsupported("PostgreSQL's programs must have their usual names", "bin_name")
	s.ignore("members always use slots, rewind, and clone again if that cannot work",
		"use_pg_rewind", "use_slots", "rewind",
		"remove_data_directory_on_rewind_failure", "remove_data_directory_on_diverged_timelines")
	s.ignore("passwords are kept in a private run directory", "pgpass")
	s.ignore("the agent always uses a socket of its own", "use_unix_socket", "use_unix_socket_repl", "database")
	s.ignore("pg_ctl is not used", "pg_ctl_timeout")
	s.ignore("members have no keys of Patroni's in which to publish it", "proxy_address")
	for _, key := range []string{"parameters", "pg_hba", "pg_ident"} {
		s.unsupported("a member's settings do not depend on its role",
			key+"_primary", key+"_replica", key+"_standby_leader")
	}
	p.Copies.Methods = readReplicaMethods(s)
	p.namesMethods = s.has("create_replica_methods") || s.has("create_replica_method")
	return p
}

func (s *section) rules(key string) (rules []string) {
	for i, entry := range s.list(key) {
		rule := strings.TrimSpace(s.scalar(item(key, i), entry))
		if strings.ContainsAny(rule, "\r\n") || strings.HasSuffix(rule, `\`) {
			s.refuse(item(key, i), "must be one line")
		}
		rules = append(rules, rule)
	}
	return rules
}

// hbaToken matches a comment, or a word or an element of a list in a rule.
var hbaToken = regexp.MustCompile(`#.*|(?:"[^"]*"|[^\s",#])+`)

// hba reads pg_hba, which the agent writes in its run directory, after rules of its own.
func (s *section) hba() []string {
	const key = "pg_hba"
	rules := s.rules(key)
	for i, rule := range rules {
		tokens := hbaToken.FindAllString(rule, -1)
		for at, token := range tokens {
			path, namesFile := strings.CutPrefix(token, "@")
			isIncluded := at == 1 && strings.HasPrefix(tokens[0], "include")
			path = strings.ReplaceAll(path, `"`, "")
			if (namesFile || isIncluded) && path != "" && !filepath.IsAbs(path) {
				why := fmt.Sprintf("the path %q is relative, "+
					"and the agent keeps pg_hba.conf in a directory of its own; give the whole path", path)
				s.judge(item(key, i), Unsupported, why)
			}
		}
	}
	if slices.ContainsFunc(rules, func(rule string) bool { return hbaToken.FindString(rule) == "local" }) {
		s.judge(key, Honoured, "but no local rule counts for the superuser: "+
			"over a socket, only the agent's system user can log in as it; "+
			`for another, use TCP or add "howdah SYSTEM_USER SUPERUSER" to pg_ident`)
	}
	return rules
}

// mappings reads pg_ident. PostgreSQL drops the whole file for one bad line, and
// with it the line by which the agent logs in.
func (s *section) mappings() []string {
	lines := s.rules("pg_ident")
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		fields := identField.FindAllString(line, -1)
		if len(fields) == 0 {
			continue
		}
		if len(fields) != 3 || strings.Contains(" "+line, " @") {
			s.refuse(item("pg_ident", i), "must be a map, a system user and a role")
		}
		for _, field := range fields {
			if pattern, is := strings.CutPrefix(strings.Trim(field, `"`), "/"); is {
				// Compiling would spell out each repetition, which a short pattern can make huge.
				if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
					s.refuse(item("pg_ident", i), "%v", err)
				}
			}
		}
	}
	return lines
}

var identField = regexp.MustCompile(`(?:"[^"]*"|[^\s"])+`)

// Postgres adds a member's own file to the cluster's settings.
func (f *File) Postgres(settings Settings) Postgres {
	p := Postgres{
		Parameters: map[string]string{},
		Ident:      firstList(f.Own.Ident, settings.Ident),
		Callbacks:  f.Own.Callbacks,
	}
	maps.Copy(p.Parameters, settings.Parameters)
	maps.Copy(p.Parameters, f.Own.Parameters)
	p.HBA = firstList(f.Own.HBA, settings.HBA, f.Bootstrap.HBA, defaultRules)
	p.Copies = desired.Copies{
		InitdbWALDir: f.Bootstrap.WALDir,
		WALDir:       cmp.Or(f.Own.Copies.WALDir, settings.Copies.WALDir),
		MaxRate:      cmp.Or(f.Own.Copies.MaxRate, settings.Copies.MaxRate),
		Tablespaces:  f.Own.Copies.Tablespaces,
	}
	if len(p.Copies.Tablespaces) == 0 {
		p.Copies.Tablespaces = settings.Copies.Tablespaces
	}
	methods := settings.Copies.Methods
	if f.Own.namesMethods {
		methods = f.Own.Copies.Methods
	}
	for _, method := range methods {
		p.Copies.Methods = append(p.Copies.Methods, method.With("--scope="+f.Scope))
	}
	if len(p.Callbacks) == 0 {
		p.Callbacks = settings.Callbacks
	}
	return p
}

func firstList(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// State gives what the member should be.
func (f *File) State(settings Settings) desired.State {
	state, p := settings.state, f.Postgres(settings)
	state.Parameters = p.Parameters
	state.HBA = p.HBA
	state.Ident = p.Ident
	state.Copies = p.Copies
	state.Initdb = f.Bootstrap.Initdb
	state.Priority = f.Priority
	state.NeverLead = f.NeverLead
	state.Arbiter = f.Arbiter
	state.Place = f.Place
	// In async mode no commit waits for a voter.
	state.NeverVote = f.NoSync && state.Mode != ha.ModeAsync
	state.Superuser = f.Superuser.Name
	state.Replication = f.Replication
	state.ReplicationTLS = f.ReplicationTLS
	if !f.Arbiter {
		state.Backup = f.Backups.State
	}
	switch {
	case state.Source == nil && f.Bootstrap.Method != nil:
		state.Source = &desired.Source{Method: new(f.Bootstrap.Method.With("--scope=" + f.Scope))}
	case state.Source == nil:
		state.Source = f.Backups.Source
	default:
		state.Source = f.completeSource(*state.Source)
	}
	return state
}
