package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// fullestAfterMove is the share of a new claim, in percent, that the data may take. The rest is for
// the WAL, and keeps the claim from growing again at once.
const fullestAfterMove = 70

// storagePlan is what a pass has decided about the members' claims.
type storagePlan struct {
	// measures says that the data is to move to less room. held says why no member moves yet.
	measures bool
	held     health.Cause
	// borrows says that a cluster of one has a second member for now.
	borrows bool
}

// planStorage comes before all else that goes by spec.instances, which it may raise for this pass.
// It is given a class that the spec names and that does not exist, if there is one.
func (p *pass) planStorage(absentClass string) {
	plan := &p.findings.storage
	plan.measures = slices.ContainsFunc(p.view.wanted(p.Postgresql), p.getsLessRoom)
	if absentClass != "" {
		const why = "no volume is replaced, since there is no StorageClass "
		plan.held = health.ReasonClassMissing.Because(why + absentClass)
	} else if plan.measures {
		plan.held = p.checkFit()
	}
	first := &p.view.members[0]
	hasData := slices.ContainsFunc(first.claims, isBound) && len(uselessClaims(p.Cluster, first)) == 0
	mustMove := hasData && !plan.held.Found() && whyStorageIsOutdated(p.Cluster, first) != ""
	if p.Spec.Instances == 1 && !p.Spec.Hibernate && mustMove {
		plan.borrows = true
		p.Spec.Instances = 2
	}
}

func (p *pass) getsLessRoom(m *member) bool {
	data := m.claim(layout.DataVolume)
	if data == nil || !isBound(data) || data.DeletionTimestamp != nil {
		return false
	}
	return mustShrink(p.Cluster, data) || m.keepsWALApart() && p.Spec.Storage.WAL == nil
}

// checkFit goes by the member that has the most data.
func (p *pass) checkFit() health.Cause {
	var dataBytes int64
	for _, m := range p.view.all() {
		if m.report != nil {
			dataBytes = max(dataBytes, m.report.DataBytes)
		}
	}
	size := p.sizeOfNewClaims(layout.DataVolume)
	switch needed := dataBytes * 100 / fullestAfterMove; {
	case dataBytes == 0:
		return health.ReasonReplacingStorage.Because("measuring the data, before it moves to other volumes")
	case needed > size:
		return health.ReasonDataDoesNotFit.Becausef(
			"no volume is replaced, since the data takes %s, and spec.storage.size would have to be at least %s",
			health.Bytes(dataBytes), quantity(roundUp(needed, 64<<20)))
	}
	return health.Cause{}
}

func roundUp(bytes, unit int64) int64 { return (bytes + unit - 1) / unit * unit }

// claimsOf gives the bound claims of one volume, of the members that the spec asks for.
func (p *pass) claimsOf(volume string) (claims []*corev1.PersistentVolumeClaim) {
	for _, m := range p.view.wanted(p.Postgresql) {
		if claim := m.claim(volume); claim != nil && isBound(claim) && claim.DeletionTimestamp == nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// sizeOfNewClaims is that of the spec, or what the others have grown to: a new member must hold as much as they.
func (p *pass) sizeOfNewClaims(volume string) int64 {
	size := p.Volume(volume).Size.Value()
	for _, claim := range p.claimsOf(volume) {
		if p.findings.storage.held.Found() || !mustShrink(p.Cluster, claim) {
			size = max(size, realSize(claim))
		}
	}
	return size
}

// smallestClaim gives the size that settings must suit. It is not the spec's while claims have yet to grow to that.
func (p *pass) smallestClaim(volume string) int64 {
	size := p.sizeOfNewClaims(volume)
	for _, claim := range p.claimsOf(volume) {
		size = min(size, realSize(claim))
	}
	return size
}

// withRealSizes gives the resource as the members' settings are to be derived from it.
func (p *pass) withRealSizes() *v1.Postgresql {
	if len(p.ClaimedVolumes()) == 0 {
		return p.Postgresql
	}
	volume := layout.DataVolume
	if p.Spec.Storage.WAL != nil {
		volume = layout.WALVolume
	}
	size := p.smallestClaim(volume)
	// While the WAL moves, some members have it on the other volume.
	for _, m := range p.view.wanted(p.Postgresql) {
		claim := m.claim(layout.DataVolume)
		if m.keepsWALApart() {
			claim = m.claim(layout.WALVolume)
		}
		if claim != nil && isBound(claim) {
			size = min(size, realSize(claim))
		}
	}
	sized := *p.Postgresql
	sized.Spec.Storage = v1.Storage{Volume: v1.Volume{Size: *quantity(size)}}
	return &sized
}

// wantedSize gives the least that a bound claim should ask for, and the spec's size that it is then for.
// One that is to be replaced does not follow the spec, but may wait long enough to fill.
func (p *pass) wantedSize(m *member, claim *corev1.PersistentVolumeClaim) (request, declared int64) {
	volume := volumeOf(claim)
	if whyStorageIsOutdated(p.Cluster, m) != "" {
		return max(realSize(claim), p.sizeAgainstFilling(m, volume)), declaredSize(claim)
	}
	return p.sizeToGrowTo(volume), p.Volume(volume).Size.Value()
}

// sizeToGrowTo gives the request that every claim of a volume should have at least: when one fills, all grow.
func (p *pass) sizeToGrowTo(volume string) int64 {
	spec := p.Volume(volume)
	if spec.GrowTo == nil {
		return spec.Size.Value()
	}
	size := p.sizeOfNewClaims(volume)
	for _, m := range p.view.wanted(p.Postgresql) {
		if m.fills(volume) && !mustShrink(p.Cluster, m.claim(volume)) {
			size = max(size, p.sizeAgainstFilling(m, volume))
		}
	}
	return min(size, spec.GrowTo.Value())
}

// sizeAgainstFilling is 0 unless a member's claim is to grow by itself. A step is large because some
// clouds allow only a few in a day.
func (p *pass) sizeAgainstFilling(m *member, volume string) int64 {
	limit := p.Volume(volume).GrowTo
	if limit == nil || !m.fills(volume) {
		return 0
	}
	return min(roundUp(capacityOf(m.claim(volume))*3/2, 1<<20), limit.Value())
}

// fills reports whether a member's volume is nearly full at the size that its claim has now. Its
// report may be from before the claim grew, or about a file system that it shares with others.
func (m *member) fills(volume string) bool {
	claim := m.claim(volume)
	if m.report == nil || claim == nil || !isBound(claim) {
		return false
	}
	size, capacity := m.report.Filling.Data, capacityOf(claim)
	if volume == layout.WALVolume {
		size = m.report.Filling.WAL
	}
	return size > capacity/4*3 && size < capacity/4*5
}

// noticesOfLimits tells of the volumes that fill, and may grow no further.
func (p *pass) noticesOfLimits() (notices []report.Notice) {
	for _, volume := range p.ClaimedVolumes() {
		limit := p.Volume(volume).GrowTo
		isAtLimit := func(m *member) bool { return m.fills(volume) && capacityOf(m.claim(volume)) >= limit.Value() }
		if limit != nil && slices.ContainsFunc(p.view.wanted(p.Postgresql), isAtLimit) {
			message := fmt.Sprintf("the %s volume is %d%% full, and has reached its growTo of %s",
				volume, report.FillingPercent, limit)
			notices = append(notices, report.Notice{Reason: report.VolumeAtLimit, Message: message, Warning: true})
		}
	}
	return notices
}
