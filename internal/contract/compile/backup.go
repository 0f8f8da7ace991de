package compile

import (
	"cmp"
	"path"

	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/period"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Storage gives the place of a cluster's archives, less what Secrets hold.
func Storage(name string, location v1.Location, namespace, cluster string) desired.Storage {
	storage := desired.Storage{Name: name, Root: location.Prefix, Workers: int(location.Workers)}
	switch {
	case location.S3 != nil:
		s3 := location.S3
		storage.S3 = &desired.S3{
			Endpoint:   cmp.Or(s3.Endpoint, desired.DefaultS3Endpoint),
			Region:     s3.Region,
			Bucket:     s3.Bucket,
			PathStyle:  s3.PathStyle,
			Encryption: desired.Encryption(s3.ServerSideEncryption),
			KMSKeyID:   s3.KMSKeyID,
		}
	case location.Azure != nil:
		azure := location.Azure
		storage.Azure = &desired.Azure{
			Endpoint:  cmp.Or(azure.Endpoint, desired.DefaultAzureEndpoint(azure.Account)),
			Account:   azure.Account,
			Container: azure.Container,
		}
	case location.GCS != nil:
		storage.GCS = &desired.GCS{Endpoint: location.GCS.Endpoint, Bucket: location.GCS.Bucket}
	default:
		storage.Dir = path.Join(layout.StorageDir, location.Volume.ClaimName)
	}
	return storage.Within(namespace, cluster)
}

// Target gives the point that a restore goes to. The target must be valid.
func Target(target v1.Target) desired.Target {
	lsn, _ := pgtext.ParseLSN(target.LSN) // only an empty one fails, which gives zero
	return desired.Target{
		Archive: target.Archive,
		Time:    target.ParsedTime(),
		LSN:     ha.LSN(lsn),
		Name:    target.RestorePoint,
	}
}

// Plan gives a resource's schedules and drill, or nil if it has no backups.
func Plan(spec *v1.PostgresqlSpec) *book.Plan {
	if spec.Backup == nil {
		return nil
	}
	plan := &book.Plan{}
	for _, s := range spec.Backup.Schedules {
		schedule := book.Schedule{Cron: period.Cron(s.Cron), Storage: s.Storage, Type: operation.BackupType(s.Type)}
		plan.Schedules = append(plan.Schedules, schedule)
	}
	if drill := spec.Backup.Drill; drill != nil {
		firstDatabase := "postgres"
		if len(spec.Databases) > 0 {
			firstDatabase = spec.Databases[0].Name
		}
		plan.Drill = &book.DrillPlan{
			Cron:     period.Cron(drill.Cron),
			Storage:  spec.Backup.StorageName(drill.Storage),
			Database: cmp.Or(drill.Database, firstDatabase),
			Query:    drill.Query,
		}
	}
	return plan
}
