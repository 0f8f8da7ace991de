package local

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// queriesInterval is how often the files of spec.monitoring.queries are looked at.
const queriesInterval = 2 * time.Second

// followQueries passes the user's SQL metrics on to the members, and each edit of them, until ctx ends.
func (d *directory) followQueries(ctx context.Context, resource *v1.Postgresql, members []*member) {
	paths := d.queryPaths(resource)
	if len(paths) == 0 {
		return
	}
	var files standalone.QueryFiles
	var last desired.Monitoring
	retry.Forever(ctx, retry.Every(queriesInterval), func() {
		next := files.Read(paths...)
		if reflect.DeepEqual(next, last) {
			return
		}
		last = next
		if next.Refusal != "" {
			logrus.Warn(report.QueriesNotice(next.Refusal).Message)
		}
		for _, m := range members {
			m.setMonitoring(next)
		}
	})
}

func (d *directory) queryPaths(resource *v1.Postgresql) (paths []string) {
	for _, source := range resource.Spec.QuerySources() {
		folder, from := folderOf(source)
		paths = append(paths, d.file(folder, from.Name, cmp.Or(from.Key, v1.QueriesKey)))
	}
	return paths
}
