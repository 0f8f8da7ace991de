package patroni

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/sys/input"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func write(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func judge(t *testing.T, content string) (File, Findings, error) {
	return Source{Path: write(t, t.TempDir(), "member.yml", content)}.Read()
}

func read(t *testing.T, content string) (File, error) {
	file, findings, err := judge(t, content)
	return file, errors.Join(err, findings.Err())
}

func example(t *testing.T) string {
	data, err := os.ReadFile("../../../manifests/examples/member.yml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAFileMeansTheSameHoweverItWasWritten(t *testing.T) {
	clean := example(t)
	want, err := read(t, clean)
	if err != nil || want.Etcd.Prefix != "/service/shop/howdah/" || want.Address.API != "10.0.0.1:8008" {
		t.Fatalf("got %+v, %v", want, err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"CRLF":              replace("\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"empty documents":   "---\n---\n" + clean + "---\n",
		"a repeated key":    "scope: other\n" + clean,
		"a merge":           "base: &base {listen: '0.0.0.0:8008'}\n" + replace("listen: 0.0.0.0:8008", "<<: *base"),
		"an empty merge":    clean + "<<:\n",
		"an alias as a key": "key: &key name\n" + replace("name: shop-1", "*key : shop-1"),
		"etcd":              replace("etcd3:", "etcd:"),
		"hosts as text": replace("[10.0.0.1:2379, 10.0.0.2:2379, 10.0.0.3:2379]",
			"10.0.0.1, http://10.0.0.2:2379/,10.0.0.3:2379"),
		"the old login": replace("authentication: {username: admin, password: change-me-first}",
			"auth: 'admin:change-me-first'"),
		"the old users": replace("  authentication:\n    superuser", "  superuser",
			"    replication", "  replication"),
		"the old name":   replace("name: shop-1\n", "", "  data_dir:", "  name: shop-1\n  data_dir:"),
		"initdb as text": replace("{encoding: UTF8}", "encoding=UTF8, data-checksums"),
		"tags that are off": clean +
			"tags: {nofailover: No, noloadbalance: 'off', nosync: FALSE, clonefrom: false, nostream: 0}\n",
		"empty sections": clean + "tags:\nconsul:\nwatchdog: {mode: off}\n",
	} {
		if got, err := read(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, password := range []string{"0123", "yes", "1e3", "a${b}c"} {
		written := strings.Replace(password, "a${b}c", "'a${b}c'", 1)
		if got, _ := read(t, replace("change-me-too", written)); got.Replication.Password != password {
			t.Errorf("the password %s became %q", password, got.Replication.Password)
		}
	}
}

func TestVariablesAndDirectoriesMeanTheSameAsAFile(t *testing.T) {
	clean := example(t)
	want, _ := read(t, clean)
	dir := t.TempDir()
	write(t, dir, "10-base.yml", strings.Replace(clean, "shop-1", "${HOST}", 1)+"consul: {host: x}\n")
	write(t, dir, "20-empty.yaml", "# nothing\n")
	write(t, dir, "30-host.yaml", "consul:\nrestapi: {connect_address: wrong}\n")
	write(t, dir, "40-ignored.yml.bak", "scope: wrong")
	_, bootstrap, _ := strings.Cut(clean[:strings.Index(clean, "\npostgresql:")], "\nbootstrap:")
	for name, source := range map[string]Source{
		"a directory": {dir, map[string]string{
			"PATRONI_NAME":                    "shop-1",
			"PATRONI_RESTAPI_CONNECT_ADDRESS": "10.0.0.1:8008",
		}},
		"one variable": {"", map[string]string{"PATRONI_CONFIGURATION": clean}},
		"many variables": {write(t, t.TempDir(), "bootstrap.yml", "bootstrap:"+bootstrap), map[string]string{
			"PATRONI_SCOPE":                      "shop",
			"PATRONI_NAME":                       "shop-1",
			"PATRONI_ETCD3_HOSTS":                "'10.0.0.1:2379','10.0.0.2:2379',10.0.0.3:2379",
			"PATRONI_RESTAPI_LISTEN":             "0.0.0.0:8008",
			"PATRONI_RESTAPI_CONNECT_ADDRESS":    "10.0.0.1:8008",
			"PATRONI_RESTAPI_USERNAME":           "admin",
			"PATRONI_RESTAPI_PASSWORD":           "change-me-first",
			"PATRONI_POSTGRESQL_LISTEN":          "0.0.0.0:5432",
			"PATRONI_POSTGRESQL_CONNECT_ADDRESS": "10.0.0.1:5432",
			"PATRONI_POSTGRESQL_DATA_DIR":        "/var/lib/postgresql/shop/",
			"PATRONI_POSTGRESQL_BIN_DIR":         "/usr/lib/postgresql/15/bin",
			"PATRONI_SUPERUSER_PASSWORD":         "change-me",
			"PATRONI_REPLICATION_PASSWORD":       "change-me-too",
			"PATRONI_VERSION":                    "4",
		}},
	} {
		got, findings, err := source.Read()
		if err != nil || findings.Err() != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, %v", name, got, err, findings.Err())
		}
	}
	file, _, _ := Source{Variables: map[string]string{
		"PATRONI_CONFIGURATION": clean,
		"PATRONI_app_PASSWORD":  "x",
		"PATRONI_app_OPTIONS":   "createdb,NOLOGIN",
	}}.Read()
	users := file.Bootstrap.Users
	if len(users) != 1 || users[0].Name != "app" || !users[0].CreateDatabase || users[0].Login {
		t.Errorf("got the users %+v", users)
	}
}

func TestEveryKeyGetsAVerdict(t *testing.T) {
	_, findings, err := judge(t, example(t)+"watchdog: {mode: off}\nttl: 30\ntags:\nconsul: {host: x}\n")
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]Verdict{
		"scope": Honoured,
		"postgresql.authentication.replication.password":      Honoured,
		"bootstrap.dcs.postgresql.parameters.max_connections": Honoured,
		"watchdog.mode": Meaningless,
		"ttl":           Meaningless,
		"tags":          Meaningless,
		"consul":        Unsupported,
		"consul.host":   Unsupported,
	} {
		at := slices.IndexFunc(findings, func(f Finding) bool { return f.Key == key })
		if at < 0 || findings[at].Verdict != want {
			t.Errorf("%s is not %s in %v", key, want, findings)
		}
	}
	if strings.Contains(fmt.Sprint(findings), "change-me") {
		t.Error("a finding holds a password")
	}
}

func TestABadFileIsRefusedByKey(t *testing.T) {
	clean := example(t)
	replace := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	arbiterWith := func(option string) string {
		return replace("change-me-too}", "change-me-too, "+option+"}") + "tags: {arbiter: true}\n"
	}
	hugeNote := "    note: " + strings.Repeat("<", SettingsLimit/6) + "\n"
	for want, content := range map[string]string{
		"name: missing":                            replace("name: shop-1\n", ""),
		"name: invalid: holds a placeholder":       replace("shop-1", "${HOST}"),
		"password: invalid: holds a placeholder":   replace("change-me-too", "'{{ secret }}'"),
		"line 3: a key must be a plain word":       replace("shop-1", "{{ host }}"),
		"etcd3: missing: no store":                 replace("etcd3:", "other:"),
		"consul: unsupported":                      clean + "consul: {host: x}\n",
		"citus: unsupported":                       clean + "citus: {group: 0, database: x}\n",
		"postgresql.pre_promote: unsupported":      clean + "  pre_promote: /bin/fence\n",
		"recovery_min_apply_delay: unsupported":    clean + "  recovery_conf: {recovery_min_apply_delay: 1h}\n",
		"sslmode: unsupported: an arbiter":         arbiterWith("sslmode: require"),
		"sslcert: unsupported: an arbiter":         arbiterWith("sslcert: /c.pem"),
		"pg_ident[0]: invalid":                     clean + "  pg_ident: [a b]\n",
		"on_start: invalid: has a quote":           clean + "  callbacks: {on_start: x \"y}\n",
		"bootstrap.pgbackrest.command: missing":    replace("  initdb:", "  method: pgbackrest\n  initdb:"),
		"etcd3.hosts: invalid: must not hold":      replace("[10.0.0.1", "[http://root:change-me@10.0.0.1"),
		"restapi.certfile: missing":                replace("restapi:", "restapi:\n  certfile: /nonexistent"),
		"a second document":                        clean + "---\n" + clean,
		"restapi.connect_address: missing":         replace("  connect_address: 10.0.0.1:8008\n", ""),
		"postgresql.listen: invalid: must be host": replace("0.0.0.0:5432", "0.0.0.0:99999"),
		"synchronous_mode: invalid: must be true":  replace("synchronous_mode: true", "synchronous_mode: perhaps"),
		"larger than 1 MiB":                        clean + strings.Repeat("#", SizeLimit),
		"bootstrap.dcs: invalid: must be at most":  replace("  dcs:\n", "  dcs:\n"+hugeNote),
		"only mappings can be merged":              clean + "<<: [a]\n",
		"nests more than":                          clean + "a: &a [*a]\n",
	} {
		_, err := read(t, content)
		if said := fmt.Sprint(err); !strings.Contains(said, want) || strings.Contains(said, "change-me") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// stored gives settings as the members get them, through JSON.
func stored(t *testing.T, text string) Settings {
	tree, _, err := parseYAML(input.NewReader(input.Member), []byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	data, _ := json.Marshal(tree)
	var decoded Tree
	if err := DecodeJSON(data, &decoded); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	settings, findings := ReadSettings(decoded)
	if err := findings.Err(); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return settings
}

func TestParametersAreCorrectedAsPatroniDoes(t *testing.T) {
	settings := stored(t, `postgresql: {parameters: {max_connections: 10, max_wal_senders: 0x10,
		wal_level: hot_standby, wal_keep_segments: 30, hot_standby: "on", port: 1, log_file_mode: 0600, jit: off,
		work_mem: , stats_temp_directory: /x, vacuum_cost_limit: 1_000, shared_buffers: 1GB}}`)
	file, err := read(t, example(t)+"  parameters: {max_wal_senders: 5, shared_buffers: 2GB}\n"+
		"  recovery_conf: {restore_command: fetch %f, standby_mode: on}\n")
	want := map[string]string{
		"max_wal_senders":   "16",
		"wal_level":         "replica",
		"wal_keep_size":     "480MB",
		"log_file_mode":     "0600",
		"jit":               "false",
		"vacuum_cost_limit": "1000",
		"shared_buffers":    "2GB",
		"restore_command":   "fetch %f",
	}
	if got := file.State(settings).Parameters; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestARuleReadsOtherFilesOnlyByAbsolutePaths(t *testing.T) {
	for rule, relative := range map[string]string{
		"host all @admins 0.0.0.0/0 md5":                            "admins",
		`host a,@"my dbs" all all md5`:                              "my dbs",
		"include more.conf":                                         "more.conf",
		`include_dir "hba.d"`:                                       "hba.d",
		"include_if_exists ../x":                                    "../x",
		"host all @/etc/admins all md5":                             "",
		`include "/etc/my rules"`:                                   "",
		`host all "@odd",a@b all md5 # ask @ops`:                    "",
		`host all all all ldap ldapsuffix=@corp ldapprefix="a, @b"`: "",
	} {
		list := "  pg_hba: ['" + rule + "']\n"
		_, own := read(t, example(t)+list)
		_, bootstrap := read(t, strings.Replace(example(t), "  initdb:", list+"  initdb:", 1))
		_, settings := ReadSettings(Tree{"postgresql": Tree{"pg_hba": []any{rule}}})
		refusal := fmt.Sprintf("pg_hba[0]: unsupported: the path %q", relative)
		for _, err := range []error{own, bootstrap, settings.Err()} {
			if relative == "" && err != nil || relative != "" && !strings.Contains(fmt.Sprint(err), refusal) {
				t.Errorf("%s: got %v", rule, err)
			}
		}
	}
}

func TestAVerdictStatesItsLimits(t *testing.T) {
	const more = "  pg_hba: [local all all trust]\n  parameters: {shared_bufers: 1GB}\n\u00a0\u00a0pg_ident: []\n"
	_, findings, err := judge(t, example(t)+more)
	for _, want := range []string{
		"postgresql.pg_hba: honoured: but no local rule counts for the superuser",
		"the key holds a no-break space",
		"postgresql.parameters.shared_bufers: honoured: if PostgreSQL knows the name",
	} {
		if err != nil || !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("no %q in %v, %v", want, findings, err)
		}
	}
}

func TestSynchronousModeChoosesTheDurability(t *testing.T) {
	for text, want := range map[string]ha.Mode{
		"ttl: 30":                  ha.ModeQuorum,
		"synchronous_mode: on":     ha.ModeQuorum,
		"synchronous_mode: quorum": ha.ModeQuorum,
		"synchronous_mode: false":  ha.ModeAsync,
		"{synchronous_mode: true, synchronous_mode_strict: true}": ha.ModeStrict,
		"{synchronous_mode: off, synchronous_mode_strict: true}":  ha.ModeAsync,
	} {
		if got := stored(t, text).state.Mode; got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestACommandIsSplitAsAShellWould(t *testing.T) {
	got := newSection("", Tree{"c": `run  'a b' "c \"d\" \e" f\ g '' $HOME`}).command("c")
	if want := []string{"run", "a b", `c "d" \e`, "f g", "", "$HOME"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
