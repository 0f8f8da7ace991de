package cluster

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestTheStepOfAnUpgrade(t *testing.T) {
	recorded := func(id string, stage ha.UpgradeStage, failure string) func(*upgradeFacts) {
		return func(f *upgradeFacts) {
			order := ha.UpgradeOrder{ID: id, From: 15, To: 18}
			f.recorded = report.Upgrade{Order: order, Stage: stage, Failure: failure}
		}
	}
	for name, c := range map[string]struct {
		edit func(*upgradeFacts)
		want v1.UpgradeStep
	}{
		"all is ready":       {func(*upgradeFacts) {}, v1.UpgradeConverting},
		"no check":           {func(f *upgradeFacts) { f.check = nil }, v1.UpgradeChecking},
		"an obstacle":        {func(f *upgradeFacts) { f.check.Obstacles = []string{"x"} }, v1.UpgradeCheckFailed},
		"no method":          {func(f *upgradeFacts) { f.method = "" }, v1.UpgradeCopying},
		"an old pod":         {func(f *upgradeFacts) { f.podsLack = "shop-1" }, v1.UpgradePreparingPods},
		"a member is away":   {func(f *upgradeFacts) { f.unrest = "x" }, v1.UpgradeWaiting},
		"a closed window":    {func(f *upgradeFacts) { f.window = f.now.Add(time.Hour) }, v1.UpgradeWaiting},
		"an interruption":    {recorded("this", ha.UpgradeAbandoned, ""), v1.UpgradeConverting},
		"a failure":          {recorded("this", ha.UpgradeAbandoned, "x"), v1.UpgradeFailed},
		"an older failure":   {recorded("other", ha.UpgradeAbandoned, "x"), v1.UpgradeConverting},
		"the new one serves": {recorded("this", ha.UpgradeServing, ""), v1.UpgradeFinishing},
		"the end":            {recorded("this", ha.UpgradeDone, "a remark"), v1.UpgradeCompleted},
		"no method, and it cannot be online": {func(f *upgradeFacts) {
			f.method = ""
			f.check.NotOnline = []string{"x"}
		}, v1.UpgradeWaitingForMethod},
		"the window closes meanwhile": {func(f *upgradeFacts) {
			recorded("this", ha.UpgradeConverting, "")(f)
			f.window = f.now.Add(time.Hour)
		}, v1.UpgradeConverting},
		"a standby still needs the old image": {func(f *upgradeFacts) {
			recorded("this", ha.UpgradeDone, "")(f)
			f.converting = true
		}, v1.UpgradeFinishing},
	} {
		now := time.Now()
		facts := upgradeFacts{
			upgrade: &v1.UpgradeStatus{To: v1.Release{Version: 18}, Order: "this", BothImages: true},
			method:  v1.UpgradeInPlace,
			check:   &v1.UpgradeCheck{},
			window:  now,
			now:     now,
		}
		c.edit(&facts)
		if got, message := facts.step(); got != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got, message, c.want)
		}
	}
}

func TestTheStepAndTheGoalOfAnOnlineUpgrade(t *testing.T) {
	closeWindow := func(f *upgradeFacts) { f.window = f.now.Add(time.Hour) }
	withdraw := func(f *upgradeFacts) { f.withdrawn = true }
	for name, c := range map[string]struct {
		stage ha.UpgradeStage
		edit  func(*upgradeFacts)
		step  v1.UpgradeStep
		goal  ha.Goal
	}{
		"ready":           {ha.UpgradeMirroring, nil, v1.UpgradeHeld, ha.GoalMove},
		"held":            {ha.UpgradeMirroring, func(f *upgradeFacts) { f.hold = true }, v1.UpgradeHeld, ha.GoalHold},
		"a closed window": {ha.UpgradeMirroring, closeWindow, v1.UpgradeHeld, ha.GoalHold},
		"starting again":  {ha.UpgradeAbandoned, nil, v1.UpgradeCopying, ha.GoalMove},
		"withdrawn":       {ha.UpgradeAbandoned, withdraw, v1.UpgradeTakenBack, ha.GoalBack},
		"moved":           {ha.UpgradeReversible, nil, v1.UpgradeReversible, ha.GoalMove},
		"the way back needs no window": {ha.UpgradeReversible, func(f *upgradeFacts) {
			withdraw(f)
			closeWindow(f)
			f.wayBack = 0
		}, v1.UpgradeReversible, ha.GoalBack},
		"the way back is over": {
			ha.UpgradeReversible, func(f *upgradeFacts) { f.wayBack = 0 }, v1.UpgradeReversible, ha.GoalFinish,
		},
		"a member is cloned": {
			ha.UpgradeDone, func(f *upgradeFacts) { f.rejoining = "shop-0" }, v1.UpgradeFinishing, ha.GoalMove,
		},
		"the spares go in a window": {ha.UpgradeDone, closeWindow, v1.UpgradeFinishing, ha.GoalHold},
		"the end":                   {ha.UpgradeDone, nil, v1.UpgradeCompleted, ha.GoalMove},
		"nobody reports": {"", func(f *upgradeFacts) {
			withdraw(f)
			f.isReported = false
			f.recorded = report.Upgrade{}
		}, v1.UpgradeCatchingUp, ha.GoalBack},
	} {
		now := time.Now()
		facts := upgradeFacts{
			upgrade:    &v1.UpgradeStatus{Order: "this", Spares: 3, Step: v1.UpgradeCatchingUp},
			recorded:   report.Upgrade{Order: ha.UpgradeOrder{ID: "this"}, Stage: c.stage, Ready: true},
			isReported: true,
			wayBack:    time.Hour,
			window:     now,
			now:        now,
		}
		if c.edit != nil {
			c.edit(&facts)
		}
		if step, message := facts.step(); step != c.step || facts.goal() != c.goal {
			t.Errorf("%s: got %s (%s) and %s, want %s and %s", name, step, message, facts.goal(), c.step, c.goal)
		}
	}
}

func TestTheVersionOfTheDataIsNotTakenFromTheSpec(t *testing.T) {
	upgraded := report.Upgrade{Order: ha.UpgradeOrder{From: 15, To: 18}, Stage: ha.UpgradeServing}
	for name, c := range map[string]struct {
		newest  *report.Member
		onNodes bool
		want    int32
	}{
		"a member has other data":    {&report.Member{Born: true, Version: 16}, false, 16},
		"a member awaits conversion": {&report.Member{Born: true, Upgrade: upgraded}, false, 18},
		"it is being created":        {&report.Member{Reason: string(ha.ReasonInitializing)}, true, 0},
		"it hibernates on its nodes": {nil, true, 15},
		"nothing is left of it":      {nil, false, 0},
	} {
		v := view{newest: c.newest}
		if got := v.dataVersion(15, c.onNodes); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
