package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// UpgradeOptions say which major upgrade is wanted.
type UpgradeOptions struct {
	To        v1.Release
	OnlyCheck bool
	// InPlace is chosen even where the upgrade could be an online one.
	InPlace bool
}

// upgrader is a target's way to a later major version. Each request has an id that was never used before.
type upgrader interface {
	askForCheck(ctx context.Context, to v1.Release, id string) error
	// resultOfCheck gives nil, and what is being waited for, until the check has ended.
	resultOfCheck(view *health.View, id string) (result *report.UpgradeCheck, waits string)
	// endCheck leaves nothing that would have the check done again.
	endCheck(ctx context.Context) error
	askForUpgrade(ctx context.Context, to v1.Release, method v1.UpgradeMethod, id string) error
	// progressOfUpgrade gives nil while the cluster knows nothing of the request.
	progressOfUpgrade(view *health.View, status *health.Status, to v1.Release, id string) *health.Upgrade
}

// Upgrade checks a major upgrade, and then does it if that is wanted and agreed to.
func Upgrade(ctx context.Context, target Target, t *Terminal, options UpgradeOptions) error {
	view, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	if err := refuseUpgrade(view, status, options); err != nil {
		return err
	}
	check, err := checkUpgrade(ctx, target, t, options.To)
	if err != nil {
		return err
	}
	// On hosts a person must first set spares up.
	onKubernetes := view.Resource != nil
	if !onKubernetes {
		check.NotOnline = nil
	}
	canBeOnline := onKubernetes && len(check.NotOnline) == 0
	if err := t.sayf("%s", describeCheck(status.Name, options.To.Version, check, canBeOnline)); err != nil {
		return err
	}
	if !check.Passed() {
		return CodeRefused
	}
	if options.OnlyCheck {
		return nil
	}
	method := v1.UpgradeInPlace
	loss := fmt.Sprintf("Writes pause for about %.0f s. "+
		"Once PostgreSQL %d has served, there is no way back but a restore.",
		check.PauseSeconds, options.To.Version)
	if canBeOnline && !options.InPlace && view.Resource.Spec.Upgrade.Method != v1.UpgradeInPlace {
		method = v1.UpgradeOnline
		loss = "The online upgrade has twice as many pods and volumes for a while. " +
			"Writes pause for three switchovers, and about a second longer for the move."
	}
	if err := t.confirm(ctx, loss); err != nil {
		return err
	}
	return runUpgrade(ctx, target, t, options.To, method)
}

func refuseUpgrade(view *health.View, status *health.Status, options UpgradeOptions) error {
	to := int(options.To.Version)
	step := cmp.Or(status.Upgrade, &health.Upgrade{}).Step
	underWay := step == v1.UpgradeConverting || step == v1.UpgradeFinishing || step.HasSpares()
	switch p := view.Resource; {
	case underWay:
		return refuse("an upgrade is under way: %s", status.Upgrade.Message)
	case to <= status.Version:
		return refuse("--to: must be higher than %d, which %s runs", status.Version, status.Name)
	case to > v1.NewestVersion:
		return refuse("--to: the latest version that Howdah knows is %d", v1.NewestVersion)
	case p == nil && options.To.Image != "":
		return refuse("--image: members on hosts take the programs in postgresql.upgrade_bin_dir")
	case p != nil && p.Spec.Image != "" && options.To.Image == "":
		return refuse("--image: %s has an image of its own, so name the one for PostgreSQL %d", status.Name, to)
	case status.Paused && !options.OnlyCheck:
		return refuse("%s is paused; resume it first", status.Name)
	}
	return nil
}

func checkUpgrade(
	ctx context.Context, target Target, t *Terminal, to v1.Release,
) (check *report.UpgradeCheck, err error) {
	id := rand.Text()
	err = t.work(ctx, func(ctx context.Context) error {
		if err := target.askForCheck(ctx, to, id); err != nil {
			return err
		}
		followErr := follow(ctx, target, t, func(view *health.View, _ *health.Status) (step string, done bool) {
			check, step = target.resultOfCheck(view, id)
			return step, check != nil
		})
		return errors.Join(followErr, target.endCheck(context.WithoutCancel(ctx)))
	})
	return check, err
}

func describeCheck(name string, to int32, check *report.UpgradeCheck, canBeOnline bool) string {
	var text strings.Builder
	if check.Passed() && canBeOnline {
		fmt.Fprintf(&text, "%s can be upgraded to PostgreSQL %d online, "+
			"or in place with writes paused for about %.0f s.", name, to, check.PauseSeconds)
	} else if check.Passed() {
		fmt.Fprintf(&text, "%s can be upgraded to PostgreSQL %d in place, which pauses writes for about %.0f s.",
			name, to, check.PauseSeconds)
	} else {
		fmt.Fprintf(&text, "%s cannot be upgraded to PostgreSQL %d yet. Nothing was changed.", name, to)
	}
	for _, obstacle := range check.Obstacles {
		text.WriteString("\n  In the way: " + obstacle)
	}
	for _, cause := range check.NotOnline {
		text.WriteString("\n  Not online: " + cause)
	}
	for _, warning := range check.Warnings {
		text.WriteString("\n  Warning: " + warning)
	}
	return text.String()
}

func runUpgrade(ctx context.Context, target Target, t *Terminal, to v1.Release, method v1.UpgradeMethod) error {
	id := rand.Text()
	var progress *health.Upgrade
	var backsUp bool
	err := t.work(ctx, func(ctx context.Context) error {
		if err := target.askForUpgrade(ctx, to, method, id); err != nil {
			return err
		}
		return follow(ctx, target, t, func(view *health.View, s *health.Status) (string, bool) {
			now := target.progressOfUpgrade(view, s, to, id)
			backsUp = len(s.Backups) > 0
			switch {
			case now != nil:
				progress = now
			case progress == nil:
				return "waiting for the request to be taken up", false
			default:
				progress = upgradeWithdrawn
			}
			isHeld := progress.Step == v1.UpgradeHeld && view.Resource != nil && view.Resource.Spec.Upgrade.Hold
			return progress.Message, isHeld || slices.Contains(lastUpgradeSteps, progress.Step)
		})
	})
	switch {
	case err != nil:
		return err
	case progress.Step == v1.UpgradeHeld, progress.Step == v1.UpgradeReversible:
		return t.sayf("%s.", progress.Message)
	case progress.Step != v1.UpgradeCompleted:
		return errors.New(progress.Message)
	case backsUp:
		return t.sayf("The cluster is %s. Its first backup begins now, and howdah status says when that has ended.",
			progress.Message)
	}
	return t.sayf("The cluster is %s.", progress.Message)
}

var (
	lastUpgradeSteps = []v1.UpgradeStep{
		v1.UpgradeCompleted, v1.UpgradeFailed, v1.UpgradeCheckFailed, v1.UpgradeWithdrawn,
		v1.UpgradeWaitingForMethod, v1.UpgradeReversible, v1.UpgradeTakenBack,
	}
	upgradeWithdrawn = &health.Upgrade{Step: v1.UpgradeWithdrawn, Message: "the upgrade has been withdrawn"}
)

// hostOrder is the key upgrade of the cluster's settings.
type hostOrder struct {
	To        int32  `json:"to"`
	ID        string `json:"id"`
	OnlyCheck bool   `json:"only_check"`
}

func (a *agents) order(ctx context.Context, order *hostOrder) error {
	return send(ctx, a, a.answering, http.MethodPatch, "/config", map[string]*hostOrder{"upgrade": order})
}

func (a *agents) askForCheck(ctx context.Context, to v1.Release, id string) error {
	return a.order(ctx, &hostOrder{To: to.Version, ID: id, OnlyCheck: true})
}

func (a *agents) endCheck(ctx context.Context) error { return a.order(ctx, nil) }

func (a *agents) askForUpgrade(ctx context.Context, to v1.Release, _ v1.UpgradeMethod, id string) error {
	return a.order(ctx, &hostOrder{To: to.Version, ID: id})
}

func (*agents) resultOfCheck(view *health.View, id string) (*report.UpgradeCheck, string) {
	for _, agent := range view.Agents {
		if check := agent.Self.UpgradeCheck; check != nil && check.Order == id {
			return check, ""
		}
	}
	return nil, "the leader rehearses the upgrade on a copy of the schema"
}

func (*agents) progressOfUpgrade(view *health.View, s *health.Status, _ v1.Release, id string) *health.Upgrade {
	newest := view.Newest()
	if newest == nil {
		return &health.Upgrade{Step: v1.UpgradeWaiting, Message: "no agent answers"}
	}
	isOrdered := false
	for _, agent := range view.Agents {
		isOrdered = isOrdered || agent.Self.UpgradeOrder == id
	}
	switch self := &newest.Self; {
	case self.Reason == string(ha.ReasonUpgradeWaits):
		return &health.Upgrade{Step: v1.UpgradeWaiting, Message: self.Message}
	case self.Upgrade.Order.ID == id:
		return s.Upgrade
	case isOrdered:
		return &health.Upgrade{Step: v1.UpgradeChecking, Message: "the leader checks once more, and makes ready"}
	}
	return nil
}

func (k *Kubernetes) askForCheck(ctx context.Context, to v1.Release, id string) error {
	request := fmt.Sprintf("%d/%s", to.Version, id)
	_, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		pending := v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}
		if p.Spec.Version > p.Status.Version && pending != to {
			return edit{}, refuse("the spec of %s asks for another upgrade; take that back first", p.Name)
		}
		if last := p.Status.Upgrade; last != nil && last.Step == v1.UpgradeFailed {
			return edit{}, refuse("an upgrade of %s has failed; set spec.version back to %d first",
				p.Name, last.From.Version)
		}
		return edit{
			apply: checkPatch(request, to.Image),
			undo:  checkPatch(p.Annotations[v1.AnnotationCheckUpgrade], p.Annotations[v1.AnnotationCheckImage]),
			taken: func(p *v1.Postgresql) bool {
				return p.Status.UpgradeCheck != nil && p.Status.UpgradeCheck.Request == request
			},
		}, needValid(p)
	})
	return err
}

// The operator does a check once for each value of the annotation.
func (*Kubernetes) endCheck(context.Context) error { return nil }

func (*Kubernetes) resultOfCheck(view *health.View, id string) (*report.UpgradeCheck, string) {
	check := view.Resource.Status.UpgradeCheck
	switch {
	case check == nil || !strings.HasSuffix(check.Request, "/"+id):
		return nil, "waiting for the operator"
	case check.Ended == nil:
		return nil, cmp.Or(check.Message, "a pod rehearses the upgrade on a copy of the schema")
	}
	return &report.UpgradeCheck{
		Obstacles:    check.Obstacles,
		Warnings:     check.Warnings,
		NotOnline:    check.NotOnline,
		PauseSeconds: float64(check.PauseSeconds),
	}, ""
}

func (k *Kubernetes) askForUpgrade(ctx context.Context, to v1.Release, method v1.UpgradeMethod, _ string) error {
	_, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		back := upgradePatch(v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}, p.Spec.Upgrade.Method)
		return edit{apply: upgradePatch(to, method), undo: back, taken: specSeen}, needValid(p)
	})
	return err
}

func (*Kubernetes) progressOfUpgrade(view *health.View, _ *health.Status, to v1.Release, _ string) *health.Upgrade {
	p := view.Resource
	said := p.Status.Upgrade
	if (v1.Release{Version: p.Spec.Version, Image: p.Spec.Image}) != to {
		return upgradeWithdrawn
	}
	if said == nil || said.To != to || p.Status.ObservedGeneration < p.Generation {
		return &health.Upgrade{Step: v1.UpgradeWaiting, Message: "waiting for the operator"}
	}
	return &health.Upgrade{Step: said.Step, Message: said.Message}
}
