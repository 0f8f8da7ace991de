package v1

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// refusedFields gives the fields that Validate refuses in a spec, which is YAML without its outer braces.
func refusedFields(t *testing.T, name, spec string) string {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("spec: {" + spec + "}"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := Decode(data)
	if err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	p.Name = name
	var fields []string
	for _, problem := range p.Validate() {
		fields = append(fields, strings.TrimPrefix(problem.Field, "spec."))
	}
	return strings.Join(fields, " ")
}

func TestValidateNamesTheFieldsThatItRefuses(t *testing.T) {
	const (
		volume   = "volume: {claimName: c}"
		storages = "storages: [{name: a, " + volume + "}]"
		backup   = "backup: {" + storages + "}"
		login    = "host: db, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}"
	)
	for _, test := range []struct{ spec, refused string }{
		{"", ""},
		{"instances: 1", ""},
		{"instances: 1, durability: {mode: strict}", "durability.acks"},
		{"durability: {acks: 3}", "durability.acks"},
		{"instances: 1, arbiter: {}", "arbiter"},
		{"failover: {failureTimeout: 1ms}", "failover.failureTimeout"},
		{"failover: {leaseDuration: 3s}", "failover.leaseDuration"},

		{"storage: {emptyDir: {}}", "storage.emptyDir"},
		{"storage: {emptyDir: {}, className: c}, unsafe: {emptyDir: true}", "storage"},
		{"storage: {emptyDir: {}}, unsafe: {emptyDir: true}, hibernate: true", "hibernate"},
		{"storage: {hostPath: {path: here}}", "storage.hostPath storage.hostPath.path"},

		{"parameters: {fsync: on}", ""},
		{"parameters: {fsync: off}", "parameters[fsync]"},
		{"parameters: {fsync: off}, unsafe: {nonDurableParameters: true}", ""},
		{"hba: [host all all all md5, local all all md5]", "hba[1]"},
		{"hba: [hostnossl all all all md5, host all all all trust]", "hba[0] hba[1]"},

		{backup, ""},
		{"backup: {storages: []}", "backup.storages"},
		{"backup: {storages: [{name: A}]}", "backup.storages[0].name backup.storages[0]"},
		{"backup: {storages: [{name: a, " + volume + "}, {name: b, " + volume + "}]}", "backup.storages[1]"},
		{"backup: {storages: [{name: a, prefix: x/../y, " + volume + "}]}", "backup.storages[0].prefix"},
		{
			"backup: {" + storages + ", schedules: [{cron: never, storage: b}]}",
			"backup.schedules[0].cron backup.schedules[0].storage",
		},
		{"backup: {" + storages + ", drill: {cron: 0 0 30 2 *, storage: b}}", "backup.drill.cron backup.drill.storage"},
		{backup + ", parameters: {max_slot_wal_keep_size: 1GB}", "parameters[max_slot_wal_keep_size]"},
		{"restore: {sequence: 1}", "restore.storage"},
		{backup + ", restore: {sequence: 1, target: {lsn: 1/0, restorePoint: p}}", "restore.target"},
		{backup + ", restore: {sequence: 1}, source: {cluster: other, standby: true}", "restore"},

		{"source: {}", "source"},
		{"source: {empty: true, cluster: other}", "source"},
		{"source: {empty: true, standby: true}", "source.standby"},
		{"source: {cluster: shop}", "source.cluster"},
		{"source: {server: {" + login + ", sslMode: verify-ca}}", "source.server.ca"},
		{"source: {standby: true, backup: {" + volume + ", target: {archive: a}}}", ""},
		{"source: {standby: true, backup: {" + volume + ", target: {lsn: 1/0}}}", "source.backup.target"},

		{"external: {" + login + "}", ""},
		{"external: {" + login + "}, hibernate: true", "hibernate"},
		{"external: {host: db, username: {}, password: {secretKeyRef: {name: s}}}", "external.username"},

		{"users: [{name: pg_x}, {name: a}, {name: a}]", "users[0].name users[2].name"},
		{"users: [{name: a, login: false, rotation: {}}]", "users[0].login"},
		{"users: [{name: a, rotation: {every: 1h, overlap: 2h}}]", "users[0].rotation.overlap"},
		{"databases: [{name: postgres}]", ""},
		{"databases: [{name: postgres, owner: a}]", "databases[0].name"},
		{"databases: [{name: d, schemas: [{name: pg_s}]}]", "databases[0].schemas[0].name"},
		{"databases: [{name: d, extensions: [{name: e}, {name: e}]}]", "databases[0].extensions[1].name"},
		{
			"users: [{name: d_s_owner}], databases: [{name: d, schemas: [{name: s, defaultRoles: true}]}]",
			"databases[0].schemas[0].defaultRoles",
		},

		{"pod: {labels: {" + LabelRole + ": x}}", "pod.labels[" + LabelRole + "]"},
		{"pooler: {parameters: {listen_port: 1}}", "pooler.parameters[listen_port]"},
	} {
		if got := refusedFields(t, "shop", test.spec); got != test.refused {
			t.Errorf("{%s}: refused %q, want %q", test.spec, got, test.refused)
		}
	}
}

func TestAnArbiterNeedsRoomInTheName(t *testing.T) {
	for length, want := range map[int]string{44: "", 45: "arbiter"} {
		if got := refusedFields(t, strings.Repeat("a", length), "arbiter: {}"); got != want {
			t.Errorf("with %d characters, refused %q, want %q", length, got, want)
		}
	}
}
