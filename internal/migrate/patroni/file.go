// Package patroni reads a member's configuration and a cluster's settings as Patroni does,
// and says of each key what becomes of it.
package patroni

import (
	"cmp"
	"encoding/json"
	"math"
	"net"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// File is one member's configuration.
type File struct {
	Scope, Name string
	// APIListen and PostgresListen are host:port. The latter may list hosts.
	APIListen, PostgresListen string
	Address                   report.Address
	Access                    api.Access
	// Client is how to call the REST APIs of the members.
	Client api.Client `json:"-"`
	Etcd   desired.Etcd
	// KeyPrefix is that of Patroni's own keys in etcd, with a slash at the end.
	KeyPrefix string

	DataDir, BinDir string
	// UpgradeBinDir has the programs of a later major version. They run the data once that is theirs.
	UpgradeBinDir string
	// ConfigDir and BaseConfig are where Patroni has kept PostgreSQL's files.
	ConfigDir, BaseConfig  string
	Superuser, Replication desired.Login
	// ReplicationTLS holds libpq's settings, such as sslmode.
	ReplicationTLS map[string]string
	Bootstrap      Bootstrap
	// Own wins over what the cluster's settings say.
	Own Postgres

	Tags              Tree
	Priority          int
	NeverLead, NoSync bool
	Arbiter           bool
	Place             ha.Place

	// QueriesFile holds the user's SQL metrics. Patroni has no such key.
	QueriesFile string
	Backups     Backups
}

var memberName = regexp.MustCompile(`^[^\x00-\x20/]+$`)

func readRoot(root *section) File {
	postgres := root.section("postgresql")
	f := File{Scope: root.name("scope")}
	if !root.has("name") && postgres.has("name") {
		f.Name = postgres.name("name")
	} else {
		f.Name = root.name("name")
		postgres.ignore("the name at the top counts", "name")
	}
	postgres.ignore("the scope at the top counts", "scope")
	root.unsupported("Citus clusters are not managed", "citus")
	root.ignore("logs are JSON on standard error; see --log-level", "log")
	root.ignore("replication and the supervisor fence an old primary", "watchdog")
	root.ignore("the agent has no pool of threads", "thread_pool_size", "thread_stack_size")

	restAPI := root.section("restapi")
	f.APIListen, f.Address.API = restAPI.addresses(8008)
	f.Access = readAccess(restAPI)
	f.Client = readClient(root.section("ctl"), f.Access)
	namespace := path.Join("/", cmp.Or(root.literal("namespace"), "service"))
	f.KeyPrefix = path.Join(namespace, f.Scope) + "/"
	f.Etcd = readStore(root)
	f.Etcd.Prefix = f.KeyPrefix + "howdah/"
	f.Bootstrap = readBootstrap(root.section("bootstrap"))
	f.readTags(root.section("tags"))
	f.readPostgres(postgres)
	f.readMonitoring(root.section("monitoring"))
	if root.has("backups") && !root.has("backup") && len(root.section("backups").list("storages")) > 0 {
		root.refuse("backups", "the section is named backup")
	}
	f.readBackups(root.own("backup"), namespace)
	f.checkSource(root)
	return f
}

func (s *section) name(key string) string {
	name := s.required(key)
	tooLong := utf8.RuneCountInString(name) > 128
	if tooLong || !memberName.MatchString(name) || name == "." || name == ".." {
		s.refuse(key, "must be at most 128 characters, with no space or slash")
	}
	return name
}

func (f *File) readTags(s *section) {
	f.Priority = s.integer("failover_priority", 1, math.MinInt32, math.MaxInt32)
	f.NeverLead = s.boolean("nofailover", f.Priority <= 0)
	priority := s.integer("sync_priority", 1, math.MinInt32, math.MaxInt32)
	f.NoSync = s.boolean("nosync", priority <= 0)
	if priority > 0 {
		s.ignore("a commit waits for whichever voters answer first; only 0 has an effect", "sync_priority")
	}
	f.Arbiter = s.boolean("arbiter", false)
	f.Place = ha.Place{Node: s.literal("node"), Zone: s.literal("zone")}
	s.only("nostream", false, "every standby streams")
	s.ignore("a clone is always taken from the leader", "clonefrom")
	s.ignore("every standby streams from the leader", "replicatefrom")

	f.Tags = Tree{}
	for _, key := range s.keys() {
		switch value := s.get(key); key {
		case "nofailover", "noloadbalance", "nosync", "nostream", "clonefrom", "arbiter":
			if s.boolean(key, false) {
				f.Tags[key] = true
			}
		case "failover_priority":
			f.Tags[key] = json.Number(strconv.Itoa(f.Priority))
		default:
			if text, isWord := value.(word); isWord {
				value, _ = parseBool(string(text))
			}
			f.Tags[key] = value
		}
	}
}

func (f *File) readPostgres(s *section) {
	f.PostgresListen, f.Address.Postgres = s.addresses(5432)
	s.required("data_dir")
	f.DataDir, f.BinDir = s.absolute("data_dir"), s.absolute("bin_dir")
	f.UpgradeBinDir = s.absolute("upgrade_bin_dir")
	f.ConfigDir = cmp.Or(s.absolute("config_dir"), f.DataDir)
	if s.has("config_dir") {
		s.judge("config_dir", Honoured, "it is read when the member is adopted; "+
			"the agent writes its own files elsewhere")
	}
	f.BaseConfig = s.absolute("custom_conf")
	if f.BaseConfig != "" {
		s.judge("custom_conf", Honoured, "only in a data directory that is adopted")
	}
	f.Own = readShared(s, true)

	// Old files have the logins directly under postgresql.
	logins := s
	if s.has("authentication") || !s.has("replication") && !s.has("superuser") {
		logins = s.section("authentication")
		s.ignore("postgresql.authentication counts", "replication", "superuser")
	}
	superuser, replication := logins.section("superuser"), logins.section("replication")
	if !logins.has("superuser") && s.has("pg_rewind") {
		superuser = s.section("pg_rewind")
	} else {
		s.ignore("pg_rewind logs in as the replication user", "pg_rewind")
	}
	logins.ignore("pg_rewind logs in as the replication user", "rewind")
	f.Superuser, f.Replication = readLogin(superuser, "postgres"), readLogin(replication, "replicator")
	if f.Replication.Password == "" {
		replication.judge("password", Missing, "standbys log in with it")
	} else if strings.ContainsAny(f.Replication.Password, "\r\n") {
		replication.refuse("password", "must be one line")
	}
	f.ReplicationTLS = readReplicationTLS(replication)
	if f.Arbiter {
		// It would vote, and a standby that demands TLS could not fetch its WAL.
		const why = "an arbiter has no certificate outside Kubernetes, so its cluster cannot demand TLS for replication"
		if !slices.Contains([]string{"", "disable", "allow", "prefer"}, f.ReplicationTLS["sslmode"]) {
			replication.unsupported(why, "sslmode")
		}
		replication.unsupported(why, libpqTLS[1:]...)
	}
	superuser.ignore("the agent logs in through a socket of its own", slices.Concat(libpqTLS, libpqOthers)...)
}

var (
	libpqTLS    = []string{"sslmode", "sslrootcert", "sslcert", "sslkey"}
	libpqOthers = []string{"sslpassword", "sslcrl", "sslcrldir", "sslnegotiation", "gssencmode", "channel_binding"}
)

func readReplicationTLS(s *section) map[string]string {
	options := map[string]string{}
	for _, key := range libpqTLS[1:] {
		if s.has(key) {
			options[key] = s.absolute(key)
		}
	}
	if s.has("sslmode") {
		options["sslmode"] = s.oneOf("sslmode", "disable", "allow", "prefer", "require", "verify-ca", "verify-full")
	}
	for _, key := range libpqOthers {
		if slices.Contains([]string{"prefer", "disable", "postgres"}, s.text(key)) && key != "sslpassword" {
			s.ignore("it demands nothing of the connection", key)
		} else {
			s.unsupported("of libpq's settings, standbys take only "+strings.Join(libpqTLS, ", "), key)
		}
	}
	return options
}

// oneOf gives the first choice if the key is absent.
func (s *section) oneOf(key string, choices ...string) string {
	text := cmp.Or(s.text(key), choices[0])
	if !slices.Contains(choices, text) {
		s.refuse(key, "must be one of %s, not %q", strings.Join(choices, ", "), text)
	}
	return text
}

func readLogin(s *section, defaultName string) desired.Login {
	login := desired.Login{Name: cmp.Or(s.literal("username"), defaultName), Password: s.text("password")}
	if len(login.Name) > 63 {
		s.refuse("username", "must be at most 63 bytes")
	}
	if login.Password == placeholder.FindString(login.Password) {
		s.literal("password")
	}
	return login
}

// absolute reads a path, which is relative to the working directory.
func (s *section) absolute(key string) string {
	text := s.literal(key)
	if text == "" {
		return ""
	}
	path, err := filepath.Abs(text)
	if err != nil {
		s.refuse(key, "%v", err)
	}
	return path
}

// file gives the content of the file that a key names.
func (s *section) file(key string) string {
	if s.text(key) == "" {
		return ""
	}
	data, err := readLimited(s.literal(key))
	if os.IsNotExist(err) {
		s.judge(key, Missing, err.Error())
	} else if err != nil {
		s.refuse(key, "%v", err)
	}
	return string(data)
}

// addresses reads listen and connect_address.
func (s *section) addresses(defaultPort int) (listen, connect string) {
	listen = s.hostPort("listen", s.required("listen"), defaultPort)
	hosts, port := SplitListen(listen)
	first, _, _ := strings.Cut(hosts, ",")
	connect = net.JoinHostPort(first, strconv.Itoa(port))
	if s.has("connect_address") {
		connect = s.hostPort("connect_address", s.literal("connect_address"), port)
	}
	host, _ := SplitListen(connect)
	isWildcard := slices.Contains([]string{"", "*", "0.0.0.0", "::"}, host)
	isList := strings.Contains(host, ",")
	if s.has("listen") && (isWildcard || isList) {
		s.judge("connect_address", Missing, "it must give the address at which the other members reach this one")
	}
	return listen, connect
}

// hostPort takes the port from after the last colon, as Patroni does, so that a
// list of hosts may hold IPv6 addresses with or without brackets.
func (s *section) hostPort(key, text string, defaultPort int) string {
	host, port := strings.TrimSpace(text), strconv.Itoa(defaultPort)
	if at := strings.LastIndexByte(host, ':'); at >= 0 && !strings.HasSuffix(host, "]") {
		host, port = host[:at], host[at+1:]
	}
	number, _ := strconv.Atoi(port)
	validPort := 1 <= number && number <= 65535
	strayColon := strings.HasSuffix(host, ":") && !strings.HasSuffix(host, "::")
	if !validPort || strayColon || strings.ContainsAny(host, "/'\"{}$<>@\r\n") {
		// What stands before an @ may be a password, and is not repeated.
		s.refuse(key, "must be host:port, not %q", text[strings.LastIndexByte(text, '@')+1:])
	}
	return net.JoinHostPort(strings.NewReplacer(" ", "", "[", "", "]", "").Replace(host), port)
}

// SplitListen splits an address of a File.
func SplitListen(address string) (hosts string, port int) {
	hosts, text, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(text)
	return hosts, port
}

// words reads a list, or text with commas between its entries.
func (s *section) words(key string) (all []string) {
	for _, value := range asList(s.get(key)) {
		all = append(all, strings.Fields(strings.ReplaceAll(s.scalar(key, value), ",", " "))...)
	}
	return all
}
