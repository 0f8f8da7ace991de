package agent

import (
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

func TestAFailureToCopyASourceIsForgottenWhenThatIsEdited(t *testing.T) {
	const failure = "password authentication failed"
	agent := &Agent{}
	agent.state.Source = &desired.Source{}
	agent.results.seed.Failure = failure

	agent.forgetFailureOfOtherSource(&desired.Source{})
	if got := agent.results.seed.Failure; got != failure {
		t.Errorf("with the same source, the failure is %q", got)
	}
	agent.forgetFailureOfOtherSource(&desired.Source{CutOver: true})
	if got := agent.results.seed.Failure; got != "" {
		t.Errorf("with another source, the failure is still %q", got)
	}
}
