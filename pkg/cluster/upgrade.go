package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// The operator takes a higher spec.version to the point at which the members can do the rest: it has
// the upgrade checked, gives the pods both images, and hands the order over. The members' progress is
// in their record, and the operator's in status.upgrade. Until the new version serves, all else
// goes by the version that the data has.

// runningRelease gives the release of the cluster's data.
func (p *pass) runningRelease(holder client.Object, set *appsv1.StatefulSet) v1.Release {
	wanted := v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}
	annotations := holder.GetAnnotations()
	noted, _ := strconv.Atoi(annotations[build.VersionAnnotation])
	version := p.view.dataVersion(cmp.Or(int32(noted), p.Status.Version), p.Spec.Storage.HostPath != nil)
	image, hasImage := annotations[build.GivenImageAnnotation]
	last := p.Status.Upgrade
	switch {
	case version == 0 || version == wanted.Version && !hasOtherVersionsImage(wanted, last):
		return wanted
	case last != nil && version == last.To.Version:
		return last.To
	case last != nil && version == last.From.Version:
		return last.From
	case hasImage && version == int32(noted):
		return v1.Release{Version: version, Image: image}
	}
	// The first release noted no image.
	running := v1.Release{Version: version}
	if containers := set.Spec.Template.Spec.Containers; len(containers) > 0 && containers[0].Image != p.Image(running) {
		running.Image = containers[0].Image
	}
	return running
}

// hasOtherVersionsImage reports whether a release has one version of an upgrade, and the other one's image.
func hasOtherVersionsImage(release v1.Release, upgrade *v1.UpgradeStatus) bool {
	if upgrade == nil || release.Image == "" || upgrade.From.Image == upgrade.To.Image {
		return false
	}
	oldWithNewImage := v1.Release{Version: upgrade.From.Version, Image: upgrade.To.Image}
	newWithOldImage := v1.Release{Version: upgrade.To.Version, Image: upgrade.From.Image}
	return release == oldWithNewImage || release == newWithOldImage
}

// dataVersion gives zero if there is no data yet. noted is the version that was last known, and
// onNodes says that data may be where neither a claim nor a pod shows it.
func (v *view) dataVersion(noted int32, onNodes bool) int32 {
	mayHaveData := func(m member) bool { return onNodes || len(m.claims) > 0 || m.pod != nil }
	switch newest := v.newest; {
	case newest != nil && newest.Version != 0:
		return int32(newest.Version)
	case newest != nil && newest.Upgrade.Served():
		return max(noted, int32(newest.Upgrade.Order.To))
	case newest != nil && !newest.Born && newest.Reason == string(ha.ReasonInitializing):
		return 0
	case !slices.ContainsFunc(v.members[:], mayHaveData):
		return 0
	}
	return noted
}

// planUpgrade puts the release of the data into the spec that the pass goes by.
func (p *pass) planUpgrade(holder client.Object, set *appsv1.StatefulSet) {
	wanted := v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}
	running := p.runningRelease(holder, set)
	p.Spec.Version, p.Spec.Image = running.Version, running.Image
	p.findings.version = running.Version
	if wanted.Version < running.Version && !p.mayGoBack(wanted.Version) {
		p.obstruct(health.ReasonVersionTooOld, "spec.version: the data is of PostgreSQL %d, which %d cannot read",
			running.Version, wanted.Version)
	}
	if wanted.Version == running.Version && wanted != running {
		p.obstruct(health.ReasonInvalidSpec, "spec.image: %s was given for another major version than %d; "+
			"the members keep %s", wanted.Image, running.Version, p.Image(running))
	}

	upgrade := p.currentUpgrade(running, wanted)
	p.findings.upgrade = upgrade
	if upgrade != nil && upgrade.BothImages {
		p.Releases = &build.Releases{From: upgrade.From, To: upgrade.To}
	}
}

func (v *view) upgrade() report.Upgrade {
	if v.newest == nil {
		return report.Upgrade{}
	}
	return v.newest.Upgrade
}

// currentUpgrade gives a copy of the one in status, or a new one, or nil.
func (p *pass) currentUpgrade(running, wanted v1.Release) *v1.UpgradeStatus {
	last := p.Status.Upgrade.DeepCopy()
	request := p.Annotations[v1.AnnotationCheckUpgrade]
	if last != nil {
		hasServed := running.Version == last.To.Version
		isPast := last.Step == v1.UpgradeCompleted && wanted.Version > running.Version
		// The members may get past the point of no return before they learn that the order is withdrawn.
		mayBeUnderWay := p.view.upgrade().UnderWay() || last.Step.HasSpares()
		if hasServed && !isPast || !hasServed && mayBeUnderWay {
			return last
		}
		goesInPlace := last.Spares > 0 && p.Spec.Upgrade.Method == v1.UpgradeInPlace
		retried := last.Step == v1.UpgradeWithdrawn || last.Step == v1.UpgradeTakenBack || goesInPlace ||
			last.Step == v1.UpgradeFailed && last.Request != request
		if last.To == wanted && !retried {
			return last
		}
		if wanted.Version == running.Version && wanted != running {
			// Only this remembers whose image that is.
			last.Step = v1.UpgradeWithdrawn
			last.Message = "spec.version has been set back, and spec.image is yet to be"
			last.BothImages = false
			return last
		}
	}
	if wanted.Version <= running.Version {
		return nil
	}
	return &v1.UpgradeStatus{
		From:       running,
		To:         wanted,
		Order:      fmt.Sprintf("%s/%s", p.UID, p.ResourceVersion),
		BothImages: last != nil && last.BothImages && last.To == wanted,
	}
}

// upgradeFacts is all that the step of an upgrade depends on. Its methods do no I/O.
type upgradeFacts struct {
	upgrade *v1.UpgradeStatus
	// withdrawn says that the spec no longer asks for it.
	withdrawn bool
	method    v1.UpgradeMethod
	// recorded is the members' account, and converting says that one of them still has the old data.
	recorded   report.Upgrade
	converting bool
	// check is nil unless one has ended for the spec as it is, and checkWaits is then why not.
	check      *v1.UpgradeCheck
	checkWaits string
	// podsLack names a member whose pod is yet to get both images, and unrest is any other cause to wait.
	podsLack, unrest string
	window, now      time.Time

	// These are for an online upgrade. rejoining names a member that is to stay, and is not at work.
	isReported, hold, specRefused bool
	wayBack                       time.Duration
	spareTrouble, rejoining       string
}

// hasOnlineOrder reports whether the members have been given one.
func hasOnlineOrder(upgrade *v1.UpgradeStatus) bool {
	afterwards := []v1.UpgradeStep{v1.UpgradeFinishing, v1.UpgradeCompleted, v1.UpgradeFailed, v1.UpgradeTakenBack}
	return upgrade.Spares > 0 && (upgrade.Step.HasSpares() || slices.Contains(afterwards, upgrade.Step))
}

func orderOf(upgrade *v1.UpgradeStatus) ha.UpgradeOrder {
	return ha.UpgradeOrder{ID: upgrade.Order, From: int(upgrade.From.Version), To: int(upgrade.To.Version)}
}

func (f upgradeFacts) step() (v1.UpgradeStep, string) {
	if hasOnlineOrder(f.upgrade) {
		return f.onlineStep()
	}
	said := health.UpgradeOf(f.recorded)
	served := f.recorded.Served() && f.recorded.Order.To == int(f.upgrade.To.Version)
	hasFailed := f.recorded.Order.ID == f.upgrade.Order && f.recorded.Failure != ""
	switch {
	case served && f.converting && f.upgrade.Step != v1.UpgradeCompleted:
		return v1.UpgradeFinishing, fmt.Sprintf("PostgreSQL %d serves, and a standby is converted", f.recorded.Order.To)
	case f.upgrade.Step == v1.UpgradeCompleted:
		return f.upgrade.Step, f.upgrade.Message
	case f.recorded.HasSides():
		return v1.UpgradeWaiting, "an earlier online upgrade is being removed"
	case served, hasFailed, f.recorded.UnderWay():
		return said.Step, said.Message
	case f.upgrade.Step == v1.UpgradeFailed || f.upgrade.Step == v1.UpgradeFinishing:
		// No member reports now.
		return f.upgrade.Step, f.upgrade.Message
	}
	return f.stepBeforeOrder()
}

func (f upgradeFacts) stepBeforeOrder() (v1.UpgradeStep, string) {
	to := f.upgrade.To.Version
	switch {
	case f.check == nil:
		return v1.UpgradeChecking, fmt.Sprintf("checking the upgrade to PostgreSQL %d: %s",
			to, cmp.Or(f.checkWaits, "a pod rehearses it on a copy of the schema"))
	case len(f.check.Obstacles) > 0:
		obstacles := strings.Join(f.check.Obstacles, "; ")
		return v1.UpgradeCheckFailed, fmt.Sprintf("the upgrade to PostgreSQL %d cannot begin: %s", to, obstacles)
	case f.method != v1.UpgradeInPlace && len(f.check.NotOnline) > 0:
		return v1.UpgradeWaitingForMethod, fmt.Sprintf("the upgrade to PostgreSQL %d cannot be an online one: %s. "+
			"In place it would pause writes for about %d s; set spec.upgrade.method to InPlace to accept that",
			to, strings.Join(f.check.NotOnline, "; "), f.check.PauseSeconds)
	case !f.upgrade.BothImages || f.podsLack != "":
		return v1.UpgradePreparingPods, "the members' pods are being given the images of both versions"
	case f.unrest != "":
		return v1.UpgradeWaiting, fmt.Sprintf("the upgrade to PostgreSQL %d waits, since %s", to, f.unrest)
	case f.method != v1.UpgradeInPlace:
		return v1.UpgradeCopying, fmt.Sprintf("a copy is made for PostgreSQL %d", to)
	case f.window.After(f.now):
		return v1.UpgradeWaiting, fmt.Sprintf("the upgrade to PostgreSQL %d waits for the maintenance window at %s",
			to, rfc3339(f.window))
	}
	return v1.UpgradeConverting, fmt.Sprintf("the leader is making ready for PostgreSQL %d", to)
}

// advanceUpgrade notes the step in the findings, and gives the members' order, if there is to be one.
// asked is the version in the resource's own spec.
func (p *pass) advanceUpgrade(asked int32) (inPlace desired.Upgrade, online ha.OnlineOrder) {
	upgrade := p.findings.upgrade
	if upgrade == nil || upgrade.Step == v1.UpgradeWithdrawn {
		return inPlace, p.view.orderWithoutStatus()
	}
	facts := p.upgradeFacts(asked)
	hadFailed := upgrade.Step == v1.UpgradeFailed
	upgrade.Step, upgrade.Message = facts.step()
	if !hadFailed {
		upgrade.Request = p.Annotations[v1.AnnotationCheckUpgrade]
	}
	underWay := health.Reason(ha.ReasonUpgrading).Because(upgrade.Message)
	switch upgrade.Step {
	case v1.UpgradeCheckFailed:
		p.obstruct(health.ReasonUpgradeCheckFailed, "%s", upgrade.Message)
	case v1.UpgradeWaitingForMethod:
		p.obstruct(health.ReasonUpgradeNeedsMethod, "%s", upgrade.Message)
	case v1.UpgradeFailed:
		p.obstruct(health.ReasonUpgradeFailed, "%s", upgrade.Message)
	case v1.UpgradeCompleted:
		if upgrade.BothImages {
			// The pass that this write brings makes the pods anew.
			p.findings.pending = underWay
		}
		upgrade.BothImages = false
	case v1.UpgradePreparingPods:
		upgrade.BothImages = true
		p.findings.pending = underWay
	default:
		p.findings.pending = underWay
	}
	isBeingPrepared := upgrade.Step == v1.UpgradePreparingPods || upgrade.Step == v1.UpgradeWaiting
	if isBeingPrepared && facts.method != v1.UpgradeInPlace && !facts.recorded.UnderWay() {
		upgrade.Spares = p.Spec.Instances
	}
	if facts.window.After(p.now) {
		p.comeBack(facts.window)
	}
	// The order is stored before it is given, so that its outcome can be told from an earlier one's.
	isStored := p.Status.Upgrade != nil && p.Status.Upgrade.Order == upgrade.Order
	switch {
	case isStored && hasOnlineOrder(p.Status.Upgrade):
		// A pass that had not stored the step would be followed by one that withdraws the order.
		online = p.onlineOrder(facts)
	case isStored && upgrade.Step == v1.UpgradeConverting && !facts.withdrawn:
		inPlace = desired.Upgrade{UpgradeOrder: orderOf(upgrade), Rehearsed: true}
	}
	return inPlace, online
}

func (p *pass) upgradeFacts(asked int32) upgradeFacts {
	v := &p.view
	upgrade := p.findings.upgrade
	f := upgradeFacts{
		upgrade:   upgrade,
		withdrawn: asked != upgrade.To.Version,
		method:    p.Spec.Upgrade.Method,
		recorded:  v.upgrade(),
		window:    rollout.NextWindow(p.Spec.MaintenanceWindows, p.now),
		now:       p.now,

		isReported:   v.newest != nil,
		hold:         p.Spec.Upgrade.Hold,
		specRefused:  p.specRefused,
		wayBack:      p.Spec.Upgrade.WayBackOrDefault(),
		spareTrouble: v.spareTrouble(),
	}
	isOnline := f.method != v1.UpgradeInPlace
	if upgrade.Spares > 0 && !isOnline && p.Spec.Version != upgrade.To.Version {
		// The spec asks for the same upgrade in the other way.
		f.withdrawn = true
	}
	if check := p.findings.check; check != nil && check.Ended != nil {
		f.check = check
	} else if check != nil {
		f.checkWaits = check.Message
	}
	inputs := p.Inputs()
	for ordinal := range v.members {
		m := &v.members[ordinal]
		f.converting = f.converting || m.report != nil && m.report.Reason == string(ha.ReasonUpgrading)
		switch {
		case int32(ordinal) >= p.Spec.Instances:
		case upgrade.Step == v1.UpgradeFinishing || upgrade.Step.HasSpares():
			if !v.healthy(m) {
				f.rejoining = m.name
			}
		case m.pod != nil && m.outdated(inputs):
			f.podsLack = m.name
		case !v.healthy(m) || m.report.CanRun != int(upgrade.To.Version):
			f.unrest = m.name + " is not ready for it"
		case isOnline && (m.report.Revision != p.findings.revision || len(m.report.PendingRestart) > 0):
			f.unrest = m.name + " is yet to be restarted with wal_level logical"
		}
	}
	switch {
	case isOnline && upgrade.Spares != p.Spec.Instances:
		f.unrest = "its spares are being counted"
	case p.specRefused:
		f.unrest = "the spec is invalid"
	case p.Spec.Failover.Paused || p.Spec.Hibernate:
		f.unrest = "the cluster is paused or hibernates"
	case restoring(p.findings.restore).Found() || v.operations.replaces():
		f.unrest = "a restore or a replacement is under way"
	}
	return f
}

func newsOfUpgrade(old, upgrade *v1.UpgradeStatus) []news {
	if upgrade == nil || old != nil && old.Step == upgrade.Step {
		return nil
	}
	switch upgrade.Step {
	case v1.UpgradeCheckFailed, v1.UpgradeWaitingForMethod, v1.UpgradeFailed, v1.UpgradeWithdrawn:
		// These stall the cluster, which has an event of its own.
		return nil
	case v1.UpgradeCompleted:
		return []news{normalNews(health.ReasonUpgraded.Because(upgrade.Message))}
	case v1.UpgradeTakenBack:
		return []news{normalNews(health.ReasonUpgradeTakenBack.Because(upgrade.Message))}
	case v1.UpgradeFinishing:
		if upgrade.Spares > 0 {
			return []news{normalNews(health.ReasonWayBackEnded.Because(upgrade.Message))}
		}
	}
	return []news{normalNews(health.Reason(ha.ReasonUpgrading).Because(upgrade.Message))}
}
