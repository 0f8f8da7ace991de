package postgres

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func withBuffers(size string) settings {
	return settings{Parameters: map[string]string{"shared_buffers": size}}
}

// afterAGoodStart gives the state of a member that has run with 1GB, and is to start with 1TB.
func afterAGoodStart() settingsState {
	good := withBuffers("1GB")
	st := newSettingsState(provenSettings{Accepted: good, Started: good})
	st.accept(withBuffers("1TB"))
	return st
}

func failToStart(st *settingsState) {
	st.starting()
	st.startFailed()
}

func TestSettingsThatFailTwoStartsGiveWayToTheLastGoodOnes(t *testing.T) {
	st := afterAGoodStart()
	failToStart(&st)
	if !st.inUse.equal(withBuffers("1TB")) {
		t.Errorf("after one failure, %v are in use", st.inUse)
	}
	failToStart(&st)
	if !st.inUse.equal(withBuffers("1GB")) || st.rejected == "" {
		t.Errorf("after two failures, %v are in use, and the complaint is %q", st.inUse, st.rejected)
	}
	failToStart(&st)
	if st.checked != nil {
		t.Error("the old settings fail too, and yet the new ones are not tried again")
	}
}

func TestAPromotedServerMustBeGivenItsSettingsAgain(t *testing.T) {
	st := afterAGoodStart()
	st.reloaded(reloadResult{revision: "r"})
	if got := st.appliedRevision(assignedRole{}); got != "r" {
		t.Errorf("the standby has revision %q", got)
	}
	if got := st.appliedRevision(primaryRole(ha.Quorum{})); got != "" {
		t.Errorf("the primary has revision %q", got)
	}
}

func TestAParameterThatWaitsForARestartIsNotCalledInvalid(t *testing.T) {
	st := afterAGoodStart()
	proven := st.reloaded(reloadResult{
		faulty:  []string{"auto_explain.log_format", "shared_buffers"},
		pending: []string{"shared_buffers"},
	})
	if want := "invalid value for auto_explain.log_format"; st.rejected != want {
		t.Errorf("the complaint is %q, want %q", st.rejected, want)
	}
	if !proven.Started.equal(withBuffers("1GB")) {
		t.Errorf("%v are said to have started", proven.Started)
	}
}

func TestParametersAreTriedAgainOnceTheirLibraryIsInstalled(t *testing.T) {
	st := afterAGoodStart()
	wanted := withBuffers("1TB")
	st.sawLibraries(wanted, "one is missing")
	if !st.inUse.equal(withBuffers("1GB")) || st.checked == nil {
		t.Errorf("without the library, %v are in use", st.inUse)
	}
	st.sawLibraries(wanted, "")
	if st.checked != nil {
		t.Error("the refusal stands")
	}
}

func TestOnlyAMemberThatNeverHadGoodRulesIsLeftWithout(t *testing.T) {
	for earlier, want := range map[string]bool{"": true, "rule": false} {
		st := newSettingsState(provenSettings{Accepted: settings{HBA: strings.Fields(earlier)}})
		st.accept(settings{HBA: []string{"bad"}})
		st.rejectRules("it is bad")
		if st.dropsAllRules() != want {
			t.Errorf("after the rules %q, %q are in use", earlier, st.inUse.HBA)
		}
	}
}
