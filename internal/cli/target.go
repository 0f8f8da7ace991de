// Package cli carries out the verbs of the command line, on a resource, a local
// cluster or agents that run elsewhere.
package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// Target is a cluster, wherever it runs. A method that asks for a change returns
// once that has been taken up, which may be long before it is done.
type Target interface {
	// observe has no Agents only if it has a Resource.
	observe(ctx context.Context) (*health.View, error)
	// get asks a member's agent.
	get(ctx context.Context, member, path string) ([]byte, error)
	history(ctx context.Context, view *health.View) ([]report.Election, error)
	// ask requests an operation.
	ask(ctx context.Context, r request) error
	pause(ctx context.Context, paused bool) error
	// lowerToQuorum changes the durability mode from strict, and says how to change it back.
	lowerToQuorum(ctx context.Context) (wayBack string, err error)
	// promote tells a standby cluster to take writes, and gives the way to take that back.
	promote(ctx context.Context) (undo func(context.Context) error, err error)
	// demotion gives the way to make the cluster follow another site, or says why there is none.
	demotion(ctx context.Context, own, other *health.View) (func(context.Context) error, error)
	// restart asks for the restart of the members in the given order, and calls await for each.
	restart(ctx context.Context, members []string, during waiter, await func(member string) error) error
	psql(ctx context.Context, t *Terminal, view *health.View, member string, args []string) error
	logs(ctx context.Context, members []string, options LogOptions) ([]logSource, error)
	// collect adds what only this kind of target has.
	collect(ctx context.Context, b *bundle)
	upgrader
}

// request names an operation that a person wants. Whoever takes it up, the operator or an
// agent, binds it to the cluster as it then is.
type request struct {
	kind operation.Kind
	// member is the one that it is about. A switchover may leave that open.
	member string
	// leader is the one that a switchover is to replace.
	leader string
	// during is called by a target that is answered only when the work is done. It may be nil.
	during waiter
}

// A waiter calls send, and returns its error. It may use the target meanwhile.
type waiter func(send func() error) error

// waiterFor gives one that shows what the cluster does.
func waiterFor(ctx context.Context, target Target, t *Terminal) waiter {
	return func(send func() error) error { return followRequest(ctx, target, t, send) }
}

const (
	// agentTimeout bounds a question to an agent, and apiTimeout one to the API server.
	agentTimeout = 5 * time.Second
	apiTimeout   = 15 * time.Second
	// answerLimit bounds what is read of an agent's answer.
	answerLimit = 8 << 20
)

// Code is an exit code other than 0 and the 1 of any other error.
type Code int

// The exit codes.
const (
	CodeDegraded    Code = 2
	CodeUnavailable Code = 3
	// CodeRefused means that nothing was changed.
	CodeRefused Code = 4
	// CodeUnfinished means that the request stands or may stand, and was not seen to end.
	CodeUnfinished Code = 5
)

// Error is empty: a Code alone is for when all has been said.
func (Code) Error() string { return "" }

// ExitCode gives the code with which to end after an error.
func ExitCode(err error) int {
	if code, ok := errors.AsType[Code](err); ok {
		return int(code)
	}
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) {
		return int(CodeRefused)
	}
	return 1
}

func refuse(format string, args ...any) error {
	return fmt.Errorf(format+"%w", append(args, CodeRefused)...)
}

// unfinished is for a request that stands or may stand, and was not seen to end.
func unfinished(format string, args ...any) error {
	return fmt.Errorf(format+"%w", append(args, CodeUnfinished)...)
}

// each calls do for all names at once, and gives what failed.
func each[T any](names []string, do func(name string) (T, error)) (map[string]T, map[string]error) {
	var lock sync.Mutex
	var group sync.WaitGroup
	answers, failures := map[string]T{}, map[string]error{}
	for _, name := range names {
		group.Go(func() {
			answer, err := do(name)
			lock.Lock()
			defer lock.Unlock()
			if err != nil {
				failures[name] = err
			} else {
				answers[name] = answer
			}
		})
	}
	group.Wait()
	return answers, failures
}

var expiryMetric = regexp.MustCompile(
	`(?m)^howdah_certificate_expiry_timestamp_seconds\{(?:.*,)?certificate="(\w+)".*\} (\S+)$`)

// look judges a cluster, certificates included.
func look(ctx context.Context, target Target) (*health.View, *health.Status, error) {
	view, err := target.observe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if newest := view.Newest(); newest != nil {
		metrics, err := target.get(ctx, newest.Self.Name, report.OwnMetricsRoute)
		if err != nil {
			view.Notes = append(view.Notes, "The certificates are not known: "+err.Error())
		}
		view.Certificates = map[string]time.Time{}
		for _, match := range expiryMetric.FindAllStringSubmatch(string(metrics), -1) {
			if seconds, err := strconv.ParseFloat(match[2], 64); err == nil {
				view.Certificates[match[1]] = time.Unix(int64(seconds), 0).UTC()
			}
		}
	}
	return view, health.Judge(view), nil
}

// glance is look without the certificates, for a cluster that must have members.
func glance(ctx context.Context, target Target) (*health.View, *health.Status, error) {
	view, err := target.observe(ctx)
	switch {
	case err != nil:
		return nil, nil, err
	case view.Resource != nil && view.Resource.Spec.External != nil:
		return nil, nil, refuse("%s has no members: its server runs elsewhere (spec.external)", view.Name)
	}
	return view, health.Judge(view), nil
}

// poll calls check until it is done or fails. The pause is a tenth of the time that has
// passed, so that a quick change is seen quickly and a long one costs few requests.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	began := time.Now()
	for {
		done, err := check()
		switch {
		case done:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		}
		if err := retry.Sleep(ctx, min(100*time.Millisecond+time.Since(began)/10, time.Second)); err != nil {
			return err
		}
	}
}
