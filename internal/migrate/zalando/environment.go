package zalando

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// spiloVariable says what to do in place of some that only Spilo's scripts read.
type spiloVariable struct {
	names   *regexp.Regexp
	instead string
}

var spiloVariables = []spiloVariable{
	{
		regexp.MustCompile(`^(CLONE|STANDBY)_`),
		"Howdah cannot read Spilo's archives; use spec.source, or --follow",
	},
	{
		regexp.MustCompile(`^(WAL[EG]?_|USE_WAL|BACKUP_|AWS_|AZURE_|GOOGLE_APPLICATION_CREDENTIALS|SWIFT_|SSH_)`),
		"Howdah does not run WAL-G; " +
			"spec.backup takes S3, Azure, Google Cloud Storage or a volume, with its credentials and encryption",
	},
	{
		regexp.MustCompile(`^LOGICAL_BACKUP_`),
		"there are no logical backups; use spec.backup, or run pg_dump in a CronJob",
	},
	{
		regexp.MustCompile(`^USE_OLD_LOCALES$`),
		"the image's own C library sorts text; after moving the data, rebuild the indexes on text",
	},
	{
		regexp.MustCompile(`^(SSL_|PGUSER_|PGPASSWORD_|PAM_OAUTH2|HUMAN_ROLE)`),
		"see spec.tls, spec.users and spec.hba",
	},
	{
		regexp.MustCompile(`^(PATRONI|SPILO_|KUBERNETES_|DCS_|ETCD|LOG_|ENABLE_|BGMON_|` +
			`CRONTAB$|SCOPE$|CALLBACK_SCRIPT$|APIPORT$|PG(ROOT|DATA|HOME|PORT|VERSION)$)`),
		"it configures Spilo or Patroni, which do not run; look for its effect in Howdah's spec",
	},
}

// variables are the entries of spec.env that are still to be dealt with, by name.
type variables map[string]*value

// literal gives the first of some variables that has its value in the manifest, or an absent value.
func (vs variables) literal(near *value, names ...string) *value {
	for _, name := range names {
		if item := vs[name]; item != nil && item.get("value").word() != "" {
			delete(vs, name)
			return item.get("value")
		}
	}
	return defaultEntry(near, "")
}

func (c *converter) environment() {
	given, rest := c.spec.get("env"), variables{}
	for _, item := range given.items() {
		name := item.get("name").required().word()
		if earlier := rest[name]; earlier != nil {
			earlier.skip("%s is given again below; keep one", shown(name))
		}
		rest[name] = item
	}
	if allow := rest.literal(given, "ALLOW_NOSSL"); strings.EqualFold(allow.word(), "false") {
		allow.note("clients must now use TLS; " +
			"Spilo took even false for yes, so if some do not, set spec.unsafe.plainConnections")
	} else if allow.given() {
		c.allowNoSSL = allow
	}
	c.backup(given, rest)
	for _, item := range given.items() {
		name := item.get("name").word()
		if rest[name] != item {
			continue
		}
		at := slices.IndexFunc(spiloVariables, func(s spiloVariable) bool { return s.names.MatchString(name) })
		if at >= 0 {
			item.skip("%s: %s", shown(name), spiloVariables[at].instead)
		} else {
			c.out.Spec.Pod.Env = append(c.out.Spec.Pod.Env, decode[corev1.EnvVar](item))
		}
	}
	c.followSecrets(c.out.Spec.Pod.Env)
	c.spec.get("envFrom").skip("its variables cannot be seen here; " +
		"put backups into spec.backup, and any that PostgreSQL itself needs into spec.pod.env")
	if logical := c.spec.get("enableLogicalBackup"); logical.on() {
		logical.skip("there are no logical backups; use spec.backup, or run pg_dump in a CronJob")
	}
	c.spec.get("logicalBackupSchedule").skip("once spec.backup has a storage, put it into spec.backup.schedules")
	c.spec.get("logicalBackupRetention").skip("once spec.backup has a storage, " +
		"put it into spec.backup.retention.age, as in 14d")
}
