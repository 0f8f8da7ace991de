package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// newLeaderPoll is how often a caller that has asked for a new leader looks for one.
const newLeaderPoll = 20 * time.Millisecond

// ErrUnfit wraps the cause for which a request is refused.
var ErrUnfit = errors.New("cannot change the leader")

// Request asks for a change of leader in the current term, and returns the next
// leader once it is a primary. If ctx ends first, the request is withdrawn.
func (a *Agent) Request(ctx context.Context, request ha.Request) (leader string, err error) {
	refusal, err := ask(a, func() error { return a.takeRequest(request) })
	if err != nil {
		return "", err
	}
	if refusal != nil {
		return "", fmt.Errorf("%w: %w", ErrUnfit, refusal)
	}
	defer a.post(func() { a.withdrawRequest(request) })

	err = retry.Until(ctx, retry.Every(newLeaderPoll), func() bool {
		leader = primaryAfter(request.Term, a.Cluster())
		return leader != ""
	})
	if err != nil {
		return "", fmt.Errorf("no new leader yet: %w", err)
	}
	return leader, nil
}

func (a *Agent) takeRequest(request ha.Request) error {
	if request.Term != a.reported.Term {
		return errors.New("the term has changed")
	}
	if err := a.machine.Check(request); err != nil {
		return err
	}
	a.asked = request
	a.refreshSpec()
	return nil
}

func (a *Agent) withdrawRequest(request ha.Request) {
	if a.asked == request {
		a.asked = ha.Request{}
	}
}

// primaryAfter names the primary of a later term than the given one, if there is one yet.
func primaryAfter(term ha.Term, cluster report.Cluster) string {
	if cluster.Self.Term <= term {
		return ""
	}
	for _, member := range cluster.Members {
		if member.Role == report.Primary {
			return member.Name
		}
	}
	return ""
}
