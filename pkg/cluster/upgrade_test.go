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
		"no method":          {func(f *upgradeFacts) { f.method = "" }, v1.UpgradeWaitingForMethod},
		"an old pod":         {func(f *upgradeFacts) { f.podsLack = "shop-1" }, v1.UpgradePreparingPods},
		"a member is away":   {func(f *upgradeFacts) { f.unrest = "x" }, v1.UpgradeWaiting},
		"a closed window":    {func(f *upgradeFacts) { f.window = f.now.Add(time.Hour) }, v1.UpgradeWaiting},
		"an interruption":    {recorded("this", ha.UpgradeAbandoned, ""), v1.UpgradeConverting},
		"a failure":          {recorded("this", ha.UpgradeAbandoned, "x"), v1.UpgradeFailed},
		"an older failure":   {recorded("other", ha.UpgradeAbandoned, "x"), v1.UpgradeConverting},
		"the new one serves": {recorded("this", ha.UpgradeServing, ""), v1.UpgradeFinishing},
		"the end":            {recorded("this", ha.UpgradeDone, "a remark"), v1.UpgradeCompleted},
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
