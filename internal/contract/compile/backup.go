package compile

import (
	"cmp"
	"path"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Storage gives the place of a cluster's archives, less what Secrets hold.
func Storage(name string, location v1.Location, namespace, cluster string) desired.Storage {
	root := path.Join(location.Prefix, namespace, cluster)
	storage := desired.Storage{Name: name, Root: strings.TrimPrefix(root, "/"), Workers: int(location.Workers)}
	switch {
	case location.S3 != nil:
		s3 := location.S3
		storage.S3 = &desired.S3{
			Endpoint:   cmp.Or(s3.Endpoint, "https://s3.amazonaws.com"),
			Region:     s3.Region,
			Bucket:     s3.Bucket,
			PathStyle:  s3.PathStyle,
			Encryption: desired.Encryption(s3.ServerSideEncryption),
			KMSKeyID:   s3.KMSKeyID,
		}
	case location.Azure != nil:
		azure := location.Azure
		storage.Azure = &desired.Azure{
			Endpoint:  cmp.Or(azure.Endpoint, "https://"+azure.Account+".blob.core.windows.net"),
			Account:   azure.Account,
			Container: azure.Container,
		}
	case location.GCS != nil:
		storage.GCS = &desired.GCS{Endpoint: location.GCS.Endpoint, Bucket: location.GCS.Bucket}
	default:
		storage.Dir = path.Join(layout.StorageDir, location.Volume.ClaimName)
	}
	return storage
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
