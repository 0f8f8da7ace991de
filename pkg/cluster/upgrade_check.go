package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

const (
	// failedCheckLife is how soon an upgrade that the spec asks for is checked again, since the
	// cause may have been mended by SQL.
	failedCheckLife = 5 * time.Minute
	// passedCheckLife is how old a check may be when the upgrade begins.
	passedCheckLife = time.Hour
)

// awaitsOrder reports whether an upgrade has yet to be handed to the members.
func (p *pass) awaitsOrder() bool {
	upgrade := p.findings.upgrade
	if upgrade == nil || p.view.upgrade().UnderWay() || upgrade.To.Version == p.Spec.Version {
		return false
	}
	return !hasOnlineOrder(upgrade) && upgrade.Step != v1.UpgradeFailed && upgrade.Step != v1.UpgradeWithdrawn
}

// planCheck notes the check that is wanted, or else the last one.
func (p *pass) planCheck() {
	last := p.Status.UpgradeCheck.DeepCopy()
	wanted := &v1.UpgradeCheck{Generation: p.Generation, Request: p.Annotations[v1.AnnotationCheckUpgrade]}
	isNewRequest := wanted.Request != "" && (last == nil || last.Request != wanted.Request)
	switch {
	case p.awaitsOrder():
		wanted.To = p.findings.upgrade.To
		if last != nil && checkKey(last) == checkKey(wanted) && !p.hasExpired(last) {
			wanted = last
		}
	case isNewRequest:
		p.readCheckRequest(wanted)
	case p.Status.Upgrade != nil && p.findings.upgrade == nil:
		// The edit that it was for has been taken back.
		wanted = nil
	default:
		wanted = last
	}
	p.findings.check = wanted
}

func (p *pass) readCheckRequest(check *v1.UpgradeCheck) {
	number, _, _ := strings.Cut(check.Request, "/")
	version, err := strconv.ParseInt(number, 10, 32)
	check.To = v1.Release{Version: int32(version), Image: p.Annotations[v1.AnnotationCheckImage]}
	if err != nil || check.To.Version <= p.Spec.Version || check.To.Version > v1.NewestVersion {
		check.Ended = stamp(p.now)
		check.Obstacles = []string{fmt.Sprintf("%s must name a version after %d and up to %d",
			v1.AnnotationCheckUpgrade, p.Spec.Version, v1.NewestVersion)}
	}
}

func checkKey(check *v1.UpgradeCheck) string {
	return fmt.Sprintf("%d %s %d %s", check.To.Version, check.To.Image, check.Generation, check.Request)
}

// hasExpired leaves a check that has passed alone for as long as the upgrade waits for something else.
func (p *pass) hasExpired(check *v1.UpgradeCheck) bool {
	if check.Ended == nil {
		return false
	}
	if len(check.Obstacles) > 0 || len(check.NotOnline) > 0 && p.Spec.Upgrade.Method != v1.UpgradeInPlace {
		p.comeBack(check.Ended.Add(failedCheckLife))
		return p.now.After(check.Ended.Add(failedCheckLife))
	}
	step := p.findings.upgrade.Step
	windowIsOpen := !rollout.NextWindow(p.Spec.MaintenanceWindows, p.now).After(p.now)
	isDue := windowIsOpen && (step == v1.UpgradePreparingPods || step == v1.UpgradeWaiting)
	return isDue && p.now.After(check.Ended.Add(passedCheckLife))
}

// reconcileCheck runs the pod of a check that has not ended, and deletes any other.
func (p *pass) reconcileCheck(ctx context.Context) error {
	pod := &corev1.Pod{}
	if err := p.getCached(ctx, layout.UpgradeCheck(p.Name), pod); err != nil {
		return err
	}
	check := p.findings.check
	runs := check != nil && check.Ended == nil
	leader := p.view.leader()
	ownership := p.ownershipOf(pod)
	var key string
	if runs && leader != nil {
		// A check that the leader's loss has cut short is begun again, and so is one that has expired.
		key = fmt.Sprintf("%s term %d", checkKey(check), leader.report.Term)
	}
	switch {
	case ownership == ours && runs && leader == nil:
	case ownership == ours && pod.Annotations[build.CheckAnnotation] != key:
		return p.deleteExactly(ctx, pod)
	case !runs:
	case ownership == ours && pod.DeletionTimestamp == nil:
		recordCheck(check, pod, p.now)
		if check.Ended != nil {
			check.NotOnline = append(check.NotOnline, whyNotOnline(&p.Spec)...)
		}
	case ownership != absent:
		check.Message = "waiting for the earlier pod " + pod.Name + " to go"
	case leader == nil:
		check.Message = "there is no leader to ask"
	case leader.report.Version == 0:
		check.Message = "the leader's agent is of an earlier release, and is yet to be replaced"
	default:
		releases := build.Releases{From: v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}, To: check.To}
		address := net.JoinHostPort(leader.pod.Status.PodIP, strconv.Itoa(layout.AgentPort))
		want := p.UpgradeCheckPod(releases, address, key)
		check.Message = ""
		return p.unlessRefused(want, client.IgnoreAlreadyExists(p.client.Create(ctx, want)))
	}
	return nil
}

// hopeless are the reasons for which a container waits for a person.
var hopeless = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CrashLoopBackOff",
}

// recordCheck puts into a check what its pod has come to.
func recordCheck(check *v1.UpgradeCheck, pod *corev1.Pod, now time.Time) {
	var result report.UpgradeCheck
	check.Message = ""
	switch exit := exitOf(pod); {
	case exit != nil:
		if json.Unmarshal([]byte(exit.Message), &result) != nil {
			result.Obstacles = []string{"the container of the check ended with no result: " + exit.Reason}
		}
	case pod.Status.Phase == corev1.PodFailed:
		result.Obstacles = []string{"the pod of the check failed: " + cmp.Or(pod.Status.Message, pod.Status.Reason)}
	default:
		result.Obstacles = stuckContainers(pod)
		if result.Passed() {
			check.Message = whyUnscheduled(pod)
			return
		}
	}
	check.Ended = stamp(now)
	check.Obstacles = result.Obstacles
	check.Warnings = result.Warnings
	check.NotOnline = result.NotOnline
	check.PauseSeconds = int64(math.Ceil(result.PauseSeconds))
}

func stuckContainers(pod *corev1.Pod) (obstacles []string) {
	for _, container := range pod.Status.InitContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && slices.Contains(hopeless, waiting.Reason) {
			obstacles = append(obstacles, fmt.Sprintf("the image %s does not run (%s): %s",
				container.Image, waiting.Reason, shorten(waiting.Message, memberMessageLimit)))
		}
	}
	return obstacles
}

func whyUnscheduled(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "its pod has no node: " + condition.Message
		}
	}
	return ""
}
