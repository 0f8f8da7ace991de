package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// unheardTimeout is the time left to an agent that another does not hear. Its host
// is most likely dead, which is when a person is in a hurry.
const unheardTimeout = time.Second

var errUnheard = errors.New("it does not answer")

// survey asks agents for their status, all at once. Each goes by a key, which keyOf
// gives for a peer. earlier are answers that have been had already.
func survey(ctx context.Context, keys []string, keyOf func(report.Peer) string, earlier map[string]*report.Cluster,
	ask func(ctx context.Context, key string) ([]byte, error),
) (map[string]*report.Cluster, map[string]error) {
	contexts, cancels := map[string]context.Context{}, map[string]context.CancelCauseFunc{}
	for _, key := range keys {
		own, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		contexts[key], cancels[key] = own, cancel
	}
	learn := func(answer *report.Cluster) {
		for _, peer := range answer.Members {
			if cancel := cancels[keyOf(peer)]; cancel != nil && !peer.Heard {
				time.AfterFunc(unheardTimeout, func() { cancel(errUnheard) })
			}
		}
	}
	for _, answer := range earlier {
		learn(answer)
	}
	return each(keys, func(key string) (*report.Cluster, error) {
		var answer report.Cluster
		switch data, err := ask(contexts[key], key); {
		case err != nil:
			return nil, err
		case json.Unmarshal(data, &answer) != nil || answer.Self.Name == "":
			return nil, errors.New("the answer is not that of a running Howdah agent")
		case answer.Self.Format != report.Format:
			return nil, fmt.Errorf("the answer has format %d, and this program reads %d", answer.Self.Format, report.Format)
		}
		learn(&answer)
		return &answer, nil
	})
}
