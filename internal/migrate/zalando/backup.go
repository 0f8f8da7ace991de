package zalando

import (
	"cmp"
	"regexp"
	"strings"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

var (
	bucketForm   = regexp.MustCompile(`^(?:s3://)?([A-Za-z0-9][-._A-Za-z0-9]{2,62})(/.*)?$`)
	endpointForm = regexp.MustCompile(`^https?://[^\s/@]+/?$`)
)

// backup carries an S3 archive over, to a prefix of its own.
func (c *converter) backup(env *value, vs variables) {
	place := vs.literal(env, "WALG_S3_PREFIX", "WALE_S3_PREFIX", "WAL_S3_BUCKET")
	if !place.given() {
		return
	}
	bucket := bucketForm.FindStringSubmatch(place.word())
	if bucket == nil {
		place.skip("it does not name a bucket; add spec.backup yourself")
		return
	}
	if vs["AWS_ENDPOINT"] != nil && !endpointForm.MatchString(vs["AWS_ENDPOINT"].get("value").word()) {
		place.skip("the manifest does not give AWS_ENDPOINT as a URL without a path; add spec.backup yourself")
		return
	}
	region := vs.literal(env, "AWS_REGION")
	if len(region.word()) > 64 {
		region.refuse("must be at most 64 characters")
	}
	s3 := &v1.S3{
		Bucket:            bucket[1],
		Endpoint:          vs.literal(env, "AWS_ENDPOINT").word(),
		Region:            region.word(),
		PathStyle:         vs.literal(env, "AWS_S3_FORCE_PATH_STYLE").on(),
		CredentialsSecret: c.backupCredentials(place, vs),
	}
	schedule := vs.literal(env, "BACKUP_SCHEDULE")
	if len(schedule.word()) > 256 {
		schedule.refuse("must be at most 256 characters")
	}
	c.out.Spec.Backup = &v1.Backup{
		Storages: []v1.BackupStorage{{Name: "s3", Location: v1.Location{S3: s3, Prefix: "howdah"}}},
		// The defaults are Spilo's.
		Schedules: []v1.BackupSchedule{{Cron: v1.Cron(cmp.Or(sundayAsZero(schedule.word()), "0 1 * * *"))}},
		Retention: v1.Retention{Count: cmp.Or(int32(vs.literal(env, "BACKUP_NUM_TO_RETAIN").integer(1, 10000)), 5)},
	}
	c.origins["spec.backup"], c.origins["spec.backup.schedules"] = place, schedule
	place.note("backups go to the same bucket under howdah/, unencrypted unless you add an encryptionSecret; " +
		"the old ones stay, and only WAL-G reads them; check the condition Archiving")
}

// sundayAsZero respells the day 7, which cron takes and spec.backup does not.
func sundayAsZero(schedule string) string {
	at := strings.LastIndexAny(schedule, " \t") + 1
	days := strings.Split(schedule[at:], ",")
	for i, day := range days {
		first, toSunday := strings.CutSuffix(day, "-7")
		if day == "7" || day == "7-7" {
			days[i] = "0"
		} else if toSunday {
			days[i] = first + "-6,0"
		}
	}
	return schedule[:at] + strings.Join(days, ",")
}

// backupCredentials names a Secret that has, or is to get, the keys that Howdah reads.
func (c *converter) backupCredentials(place *value, vs variables) string {
	var secrets []string
	keys := []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
	if vs[keys[0]] == nil && vs[keys[1]] == nil {
		place.note("the manifest has no credentials for it; "+
			"annotate the ServiceAccount %s with a role, or set the storage's credentialsSecret", shown(c.out.Name))
		return ""
	}
	for _, key := range keys {
		if item := vs[key]; item != nil {
			if from := item.get("valueFrom").get("secretKeyRef"); from.get("key").word() == key {
				secrets = append(secrets, from.get("name").name())
			}
			// Both ways of giving the credential count as read, so that neither is named as an unknown field.
			item.get("value")
			item.get("valueFrom").handled = true
			delete(vs, key)
		}
	}
	if len(secrets) == 2 && secrets[0] == secrets[1] {
		return secrets[0]
	}
	place.note("its credentials are not carried over; make the Secret %s-s3, with the keys %s",
		shown(c.out.Name), strings.Join(keys, " and "))
	return c.out.Name + "-s3"
}
