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
	storage := desired.Storage{Name: name, Root: strings.TrimPrefix(root, "/")}
	if s3 := location.S3; s3 != nil {
		storage.S3 = &desired.S3{
			Endpoint:  cmp.Or(s3.Endpoint, "https://s3.amazonaws.com"),
			Region:    s3.Region,
			Bucket:    s3.Bucket,
			PathStyle: s3.PathStyle,
		}
	} else {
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
