package cluster

import (
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// In two cases the members refuse to serve until a person has chosen which data is wanted.
// The members give the reason, and the operator spells the choices out, since they name its objects.

// sourceMismatch gives the choices while members withhold data that spec.source did not make.
func sourceMismatch(p *v1.Postgresql, v *view, origin v1.OriginStatus) health.Cause {
	withholds := func(m *member) bool { return m.gives(health.ReasonSourceMismatch) }
	// A member's report lags behind a spec that has just been mended.
	if sourceFits(p, origin) || !slices.ContainsFunc(v.all(), withholds) {
		return health.Cause{}
	}
	asked := describeSource(p)
	if p.Spec.Source.Standby {
		asked = "a standby cluster, made from " + asked
	}
	found := "data of unknown origin"
	if origin.Source != "" {
		found = "data that began as " + origin.Source
	}
	const choices = "spec.source asks for %s, but the volumes that were kept hold %s, so no member serves. " +
		"To serve that data and take writes, remove spec.source; spec.restore can then take it back in time. " +
		"To discard it and use the source, delete this resource, its volumes and %s, and apply it again. " +
		"To keep both, apply this resource under another name, and if its source is a backup, " +
		"have spec.source.backup.cluster name the cluster that made that."
	return health.ReasonSourceMismatch.Becausef(choices, asked, found, recordObjects(p))
}

// volumesLost gives the choices while the record stands and no member has data.
func volumesLost(p *v1.Postgresql, v *view, restore *v1.RestoreStatus) health.Cause {
	if !slices.ContainsFunc(v.all(), seesNoData) || restoring(restore).Found() {
		return health.Cause{}
	}
	const choices = "the record of an earlier cluster was kept, but every volume is empty, " +
		"so neither initdb nor spec.source is used. " +
		"If the volumes cannot be brought back, take the latest backup with howdah restore %s --latest. " +
		"To begin anew or from spec.source, delete this resource and %s, and apply it again."
	return health.ReasonVolumesLost.Becausef(choices, p.Name, recordObjects(p))
}

func seesNoData(m *member) bool { return m.gives(health.ReasonVolumesLost) }

// recordObjects names what must be deleted for a new cluster to be made under the resource's name.
func recordObjects(p *v1.Postgresql) string {
	objects := fmt.Sprintf("ConfigMaps %s and %s", layout.Record(p.Name), layout.Members(p.Name))
	if p.Spec.Store.Etcd != nil {
		objects += ", and the keys under " + build.EtcdPrefix(p) + " in etcd"
	}
	return objects
}
