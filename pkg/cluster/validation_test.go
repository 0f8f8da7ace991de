package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// badSpec is refused with some words.
type badSpec struct{ spec, words string }

// refusedBySchema are those that the API server can tell.
var refusedBySchema = []badSpec{
	{"version: 14", "greater than or equal to 15"},
	{"instances: 0", "greater than or equal to 1"},
	{"durability: {mode: fast}", `Unsupported value: "fast"`},
	{"instances: 2, durability: {mode: strict, acks: 2}", "must be less than spec.instances"},
	{"durability: {acks: 3}", "must be less than spec.instances"},
	{"instances: 2, durability: {acks: 2}", "must be less than spec.instances"},
	{"instances: 1, durability: {mode: strict}", "must be less than spec.instances"},
	{"pod: {terminationGracePeriodSeconds: 0}", "greater than or equal to 30"},
	{"storage: {size: 10}", "give a unit"},
	{"storage: {emptyDir: {}}", "needs spec.unsafe.emptyDir"},
	{"storage: {hostPath: {path: /data}}", "needs spec.unsafe.hostPath"},
	{"failover: {failureTimeout: 8s}", "at least twice failureTimeout"},
	{"users: [{name: pg_app}]", "is reserved"},
	{"users: [{name: a, ensure: gone}]", `Unsupported value: "gone"`},
	{"users: [{name: a, passwordSecret: {name: s}, rotation: {}}]", "cannot be combined with passwordSecret"},
	{"tls: {serverSecret: s, issuer: {name: i}}", "only one of serverSecret and issuer"},
	{"external: {host: h, username: {}, password: {}}", "must have one of secretKeyRef and configMapKeyRef"},
	{"users: [{name: a, rotation: {every: monthly}}]", "spec.users[0].rotation.every"},
	{"users: [{name: a}, {name: a}]", "Duplicate value"},
	{"instances: 1, members: [{ordinal: 0, neverLead: true}]", "at least one member must be allowed to lead"},
	{"backup: {storages: [{name: a}]}", "must have one of s3, azure, gcs and volume"},
	{"pooler: {drainTimeout: 1m}", "must be between 500ms and 15s"},
	{"source: {standby: true}", "must have one of backup, cluster and server"},
	{
		"source: {backup: {volume: {claimName: c}, target: {lsn: 0/1, restorePoint: a}}}",
		"only one of time, lsn and restorePoint",
	},
}

// refusedByOperator are those that get past the API server.
var refusedByOperator = []badSpec{
	{
		"external: {host: /tmp, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}}",
		"spec.external.host",
	},
	{
		"external: {host: h, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}}, " +
			"patroniMetrics: true",
		"spec.patroniMetrics",
	},
	{"monitoring: {queries: [{configMapKeyRef: {name: a, key: a/b}}]}", "spec.monitoring.queries[0].configMapKeyRef"},
	{"users: [{name: a, parameters: {synchronous_commit: off}}]", "needs spec.unsafe.nonDurableParameters"},
	{"users: [{name: shop_reader}], databases: [{name: shop, defaultRoles: true}]", "spec.databases[0].defaultRoles"},
	{"databases: [{name: postgres, ensure: absent}]", "is reserved for Howdah's own sessions"},
	{"parameters: {synchronous_standby_names: x}", "is managed by Howdah"},
	{"parameters: {fsync: off}", "needs spec.unsafe.nonDurableParameters"},
	{"parameters: {search_path: [a, b]}", "parameters[search_path] must be a string"},
	{"hba: [host all all all trust]", "needs spec.unsafe.trustAuthentication"},
	{"users: [{name: " + strings.Repeat("é", 32) + "}]", "spec.users[0].name"},
	{"pod: {sidecars: [{name: x, imagee: y}]}", `unknown field "spec.pod.sidecars[0].imagee"`},
	{"pooler: {pod: {labels: {howdah.dev/pool: replicas}}}", "is set by Howdah"},
	{"backup: {storages: [{name: a, volume: {claimName: c}, prefix: ../x}]}", "spec.backup.storages[0].prefix"},
	{"backup: {storages: [{name: a, s3: {bucket: 's3://b'}}]}", "a path goes in prefix"},
	{"backup: {storages: [{name: a, volume: {claimName: c}}, {name: b, volume: {claimName: c}}]}", "same place"},
	{
		"backup: {storages: [{name: a, volume: {claimName: c}}], schedules: [{cron: '0 0 3 * * *'}]}",
		"spec.backup.schedules[0].cron",
	},
	{"backup: {storages: [{name: a, volume: {claimName: c}}], schedules: [{cron: TZ=UTC}]}", "only a time zone"},
	{"backup: {storages: [{name: a, volume: {claimName: c}}], drill: {cron: '0 0 30 2 *'}}", "never comes"},
	{
		"backup: {storages: [{name: a, volume: {claimName: c}}]}, parameters: {max_slot_wal_keep_size: 1GB}",
		"dropUnarchivedWAL",
	},
	{"pooler: {parameters: {auth_type: trust}}", "spec.pooler.parameters[auth_type]"},
	{"pooler: {replicas: {parameters: {default_pool_size: many}}}", "must be a whole number"},
	{"instances: 1, arbiter: {}", "needs at least 2 instances"},
	{"arbiter: {pod: {affinity: {nodeAfinity: {}}}}", `unknown field "spec.arbiter.pod.affinity.nodeAfinity"`},
	{"restore: {sequence: 1}", "spec.restore.storage"},
	{"source: {cluster: a, standby: true, import: {}}", "spec.source.import"},
	{"source: {backup: {volume: {claimName: c}, target: {time: '2027-01-31 09:30'}}}", "with its zone"},
	{"maintenanceWindows: [{start: '02:00', duration: 1h, timeZone: Mars}]", "Europe/Berlin"},
}

func TestValidationRefusesBadSpecs(t *testing.T) {
	b := &bench{t: t}
	for _, bad := range slices.Concat(refusedBySchema, refusedByOperator) {
		_, err := decode(b.object(resourceOf("shop", bad.spec)))
		if !strings.Contains(fmt.Sprint(err), bad.words) {
			t.Errorf("%s: Validate gives %v", bad.spec, err)
		}
	}
}

func badResourcesAreRefused(b *bench) {
	b.start()
	for _, bad := range refusedBySchema {
		err := b.Client.Create(b.t.Context(), b.object(resourceOf("bad", bad.spec)))
		if !strings.Contains(fmt.Sprint(err), bad.words) {
			b.t.Errorf("%s: the API server gives %v", bad.spec, err)
		}
	}
	for i, bad := range refusedByOperator {
		b.create(resourceOf(fmt.Sprint("bad", i), bad.spec))
	}
	for i, bad := range refusedByOperator {
		b.awaitStalled(fmt.Sprint("bad", i), bad.words)
	}
	if shape := b.shape(); len(shape) > 0 {
		b.t.Errorf("bad resources made %v", shape)
	}
	b.create(resourceOf("shop", ""))
	b.awaitSeen()
}

func immutableFieldsAreRefused(b *bench) {
	b.create(resourceOf("shop", ""))
	for spec, words := range map[string]string{
		"storage: {emptyDir: {}}, unsafe: {emptyDir: true}": "would not move",
		"store: {etcd: {endpoints: ['http://etcd:2379']}}":  "two leaders",
	} {
		if err := b.setSpec(spec); !strings.Contains(fmt.Sprint(err), words) {
			b.t.Errorf("%s: got %v", spec, err)
		}
	}
}
