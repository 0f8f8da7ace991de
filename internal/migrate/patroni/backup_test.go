package patroni

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const backupSection = `backup:
  storages:
    - name: main
      s3: {bucket: backups, access_key: 0123, secret_key: never-shown}
      prefix: /db/
  schedules: [{cron: "0 3 * * *", type: Full}]
  retention: {age: 30d, count: "2"}
  source: {storage: main, scope: old, target: {time: 2027-01-31T09:30:00+01:00}}
`

func TestTheSectionForBackupsIsRead(t *testing.T) {
	file, err := read(t, strings.ReplaceAll(example(t)+backupSection, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	b := file.Backups
	if storage := b.State.Storages[0]; storage.Root != "db/service/shop" || storage.S3.AccessKey != "0123" {
		t.Errorf("got %+v", storage)
	}
	if b.State.KeepCount != 2 || b.State.KeepAge != 30*24*time.Hour || len(b.Plan.Schedules) != 1 {
		t.Errorf("got %+v", b)
	}
	at := time.Date(2027, 1, 31, 8, 30, 0, 0, time.UTC)
	if b.Source.Storage.Root != "db/service/old" || !b.Source.Target.Time.Equal(at) {
		t.Errorf("got %+v", b.Source)
	}
}

func TestAMistakeInTheSectionForBackupsIsRefusedByKey(t *testing.T) {
	for want, edit := range map[string][2]string{
		"backup.retension":                   {"retention", "retension"},
		"the section is named backup":        {"backup:", "backups:"},
		"backup.retention.age":               {"30d", "30"},
		"backup.storages[0].s3.bucket":       {"bucket: backups", "bucket: s3://backups"},
		"backup.storages[0].s3.secret_key":   {", secret_key: never-shown", ""},
		"backup.storages[0].s3.secretKey":    {"secret_key", "secretKey"},
		"backup.storages[0].prefix":          {"/db/", "../db"},
		"backup.storages[0].directory":       {"prefix: /db/", "directory: /db"},
		"backup.schedules[0].cron":           {"0 3 * * *", "0 3 * *"},
		"backup.schedules[0].type":           {"Full", "diff"},
		"backup.source.storage":              {"storage: main", "storage: other"},
		"backup.source.target.time":          {"+01:00", ""},
		"backup.source.target.restore_point": {"target: {", "target: {restore_point: x, "},
	} {
		_, err := read(t, example(t)+strings.Replace(backupSection, edit[0], edit[1], 1))
		if said := fmt.Sprint(err); !strings.Contains(said, want) || strings.Contains(said, "never-shown") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMethodsGetPatronisArguments(t *testing.T) {
	file, err := read(t, example(t)+`  create_replica_methods: [wal_e, quiet, basebackup, late]
  wal_e: {command: "restore 'my file'", retries: 2, use_iam: true}
  quiet: {command: delta, no_params: true, keep_data: true}
  late: {command: never}
`)
	methods := file.Own.Copies.Methods
	if err != nil || len(methods) != 2 {
		t.Fatal(err, methods)
	}
	want := []string{"restore", "my file", "--retries=2", "--use_iam=True", "--role=replica"}
	if got := methods[0].With("--role=replica").Command; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := methods[1].With("--role=replica"); len(got.Command) != 1 || !got.KeepsData {
		t.Errorf("got %+v", got)
	}
}

func TestAStoragesDirectoryThatIsNotThereIsNamed(t *testing.T) {
	there := t.TempDir()
	section := fmt.Sprintf("backup: {storages: [{name: a, directory: %s}, {name: b, directory: %[1]s/typo}]}\n", there)
	file, err := read(t, example(t)+section)
	if err != nil {
		t.Fatal(err)
	}
	const key = "backup.storages[1].directory"
	findings := Findings{{Key: key, Verdict: Honoured}}.With(file.Backups.CheckDirectories())
	if len(findings) != 1 || findings[0].Key != key || !strings.Contains(findings[0].Why, there+"/typo") {
		t.Errorf("got %v", findings)
	}
}
