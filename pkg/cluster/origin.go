package cluster

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// The operator remembers which source made a cluster's data: in status, and for a later
// resource on the record's holder. Only the members can see whether their volumes hold
// data, so it is they who refuse to serve what another source made.

// noSource describes a cluster that began empty.
const noSource = "an empty cluster"

// lastOrigin gives the origin that a pass begins with.
func lastOrigin(status *v1.PostgresqlStatus) v1.OriginStatus {
	if status.Origin != nil {
		return *status.Origin
	}
	// The first release kept none. A cluster that ran under it goes on serving.
	return v1.OriginStatus{Accepted: status.Term > 0}
}

// inheritOrigin takes what an earlier resource left, until this one has served the data.
func inheritOrigin(origin v1.OriginStatus, holder client.Object) v1.OriginStatus {
	if !origin.Accepted {
		origin.Source = holder.GetAnnotations()[build.OriginAnnotation]
	}
	return origin
}

// originToCheck tells the members whether they must check their data against the source.
func originToCheck(p *v1.Postgresql, origin v1.OriginStatus) desired.Origin {
	return desired.Origin{Resource: string(p.UID), Unproven: !origin.Accepted && !sourceFits(p, origin)}
}

// sourceFits reports whether a writable cluster with data of that origin is what the spec asks for.
func sourceFits(p *v1.Postgresql, origin v1.OriginStatus) bool {
	source := p.Spec.Source
	return source == nil || !source.Standby && describeSource(p) == origin.Source
}

// advanceOrigin accepts the data once a member leads that has checked it against the
// desired state of the given revision.
func advanceOrigin(p *v1.Postgresql, v *view, origin v1.OriginStatus, revision string) v1.OriginStatus {
	leader := v.leader()
	if leader == nil {
		return origin
	}
	checked := leader.report.Revision == revision && leader.report.Reason != string(ha.ReasonSourceMismatch)
	if !origin.Accepted && !checked {
		return origin
	}
	sourceInUse := p.Spec.Source != nil && (!origin.Accepted || leader.report.Follows)
	if sourceInUse || origin.Source == "" {
		origin.Source = describeSource(p)
	}
	origin.Accepted = true
	return origin
}

// describeSource says what data a source gives. It leaves out credentials and CAs, which
// change while the data stays the same. It is stored and compared, so its words are fixed.
func describeSource(p *v1.Postgresql) string {
	source := cmp.Or(p.Spec.Source, &v1.Source{})
	var from string
	switch {
	case source.Backup != nil:
		return describeBackupSource(source.Backup, p.Name)
	case source.Cluster != "":
		from = "the cluster " + source.Cluster
	case source.Server != nil:
		server := source.Server.WithDefaults()
		from = fmt.Sprintf("the server %s port %d", server.Host, server.Port)
	default:
		return noSource
	}
	if source.Import == nil {
		return "a copy of " + from
	}
	if len(source.Import.Databases) == 0 {
		return "an import from " + from
	}
	return fmt.Sprintf("an import of %q from %s", slices.Sorted(slices.Values(source.Import.Databases)), from)
}

func describeBackupSource(backup *v1.BackupSource, name string) string {
	words := []string{"the backups of", path.Join(backup.Namespace, cmp.Or(backup.Cluster, name))}
	switch {
	case backup.S3 != nil:
		words = append(words, "in the bucket", path.Join(backup.S3.Bucket, backup.Prefix))
		if backup.S3.Endpoint != "" {
			words = append(words, "at", strings.TrimSuffix(backup.S3.Endpoint, "/"))
		}
	case backup.Azure != nil:
		words = append(words, "in Azure's", path.Join(backup.Azure.Account, backup.Azure.Container, backup.Prefix))
	case backup.GCS != nil:
		words = append(words, "in Google's bucket", path.Join(backup.GCS.Bucket, backup.Prefix))
	default:
		words = append(words, "in the claim", path.Join(backup.Volume.ClaimName, backup.Prefix))
	}
	target := backup.Target
	if target.Archive != "" {
		words = append(words, "from the archive", target.Archive)
	}
	switch {
	case target.Time != "":
		words = append(words, "up to", target.ParsedTime().Format(time.RFC3339Nano))
	case target.LSN != "":
		words = append(words, "up to", strings.ToUpper(target.LSN))
	case target.RestorePoint != "":
		words = append(words, "up to the restore point", target.RestorePoint)
	}
	return strings.Join(words, " ")
}

// noticeOfUnusedSource tells of a source that a serving cluster was given too late.
func noticeOfUnusedSource(p *v1.Postgresql, v *view, origin v1.OriginStatus) []report.Notice {
	leader := v.leader()
	if !origin.Accepted || leader == nil || leader.report.Follows || sourceFits(p, origin) || p.Spec.Source.Standby {
		return nil
	}
	message := fmt.Sprintf("spec.source asks for %s, and has no effect until it has standby: true; "+
		"the data began as %s",
		describeSource(p), origin.Source)
	return []report.Notice{{Reason: report.SourceUnused, Message: message}}
}
