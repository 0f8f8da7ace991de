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
func survey(
	ctx context.Context,
	keys []string,
	keyOf func(report.Peer) string,
	earlier map[string]*report.Cluster,
	ask func(ctx context.Context, key string) ([]byte, error),
) (map[string]*report.Cluster, map[string]error) {
	contexts, cancels := map[string]context.Context{}, map[string]context.CancelCauseFunc{}
	for _, key := range keys {
		own, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		contexts[key], cancels[key] = own, cancel
	}
	hurryUnheard := func(answer *report.Cluster) {
		for _, peer := range answer.Members {
			if cancel := cancels[keyOf(peer)]; cancel != nil && !peer.Heard {
				time.AfterFunc(unheardTimeout, func() { cancel(errUnheard) })
			}
		}
	}
	for _, answer := range earlier {
		hurryUnheard(answer)
	}
	return each(keys, func(key string) (*report.Cluster, error) {
		data, err := ask(contexts[key], key)
		if err != nil {
			return nil, err
		}
		answer, err := decodeStatusAnswer(data)
		if err != nil {
			return nil, err
		}
		hurryUnheard(answer)
		return answer, nil
	})
}

func decodeStatusAnswer(data []byte) (*report.Cluster, error) {
	var answer report.Cluster
	if err := json.Unmarshal(data, &answer); err != nil || answer.Self.Name == "" {
		return nil, errors.New("the answer is not that of a running Howdah agent")
	}
	if format := answer.Self.Format; format != report.Format {
		return nil, fmt.Errorf("the answer has format %d, and this program reads %d", format, report.Format)
	}
	return &answer, nil
}
