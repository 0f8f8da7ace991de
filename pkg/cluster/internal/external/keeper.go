package external

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// Job is what to keep, and where.
type Job struct {
	// Access has the administrator's login.
	Access  desired.Server
	Users   users.Spec
	Edition users.Edition
	// Logins are passwords by role. Trying them is the only way to see that one was
	// changed by hand, unless the administrator is a superuser.
	Logins map[string]string
	// Twins are the passwords, by user, of twins that clients are about to be given.
	Twins map[string]string
}

// Outcome is that of a server's last pass. It is empty before the first.
type Outcome struct {
	// Trouble says why the pass could not be finished.
	Trouble string
	// Revision is that of the users that it brought about, but for Failures.
	Revision string
	Failures []users.Failure
	Notices  []report.Notice
	// FullName is the host's, as it was last found.
	FullName string
}

// Keepers are the goroutines of all servers, by resource.
type Keepers struct {
	// Context ends them, and Changed is told of each new Outcome.
	Context context.Context
	Changed func(types.NamespacedName)

	mutex sync.Mutex
	all   map[types.NamespacedName]*keeper
}

type keeper struct {
	stop context.CancelFunc
	wake chan struct{}
	// These are guarded by the mutex of Keepers.
	job     Job
	outcome Outcome
}

// Keep starts or changes a job. It does not wait for the server. The memory
// holds the resource's ledger, and a job that is running keeps the one that it has.
func (ks *Keepers) Keep(resource types.NamespacedName, job Job, memory syncer.Memory) {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	k := ks.all[resource]
	if k != nil && k.job.Access == job.Access {
		if !reflect.DeepEqual(k.job, job) {
			k.job = job
			wake.Up(k.wake)
		}
		return
	}
	if k != nil {
		k.stop()
	}
	if ks.all == nil {
		ks.all = map[types.NamespacedName]*keeper{}
	}
	ctx, stop := context.WithCancel(ks.Context)
	k = &keeper{stop: stop, wake: make(chan struct{}, 1), job: job}
	ks.all[resource] = k
	go ks.run(ctx, resource, k, memory)
}

// Forget ends a job, if there is one.
func (ks *Keepers) Forget(resource types.NamespacedName) {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	if k := ks.all[resource]; k != nil {
		k.stop()
		delete(ks.all, resource)
	}
}

// Outcome gives the last one under the job's present Access.
func (ks *Keepers) Outcome(resource types.NamespacedName) Outcome {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	if k := ks.all[resource]; k != nil {
		return k.outcome
	}
	return Outcome{}
}

// FullName gives that of a host, if the resource's job is for that host and has found it.
func (ks *Keepers) FullName(resource types.NamespacedName, host string) string {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	if k := ks.all[resource]; k != nil && k.job.Access.Host == host {
		return k.outcome.FullName
	}
	return ""
}

func (ks *Keepers) run(ctx context.Context, resource types.NamespacedName, k *keeper, memory syncer.Memory) {
	s := server{Server: syncer.Server{Passwords: map[string]string{}, Memory: memory}}
	var pace usersync.Pace
	for ctx.Err() == nil {
		job := ks.jobOf(k)
		result, err := s.pass(ctx, job)
		outcome := outcomeOf(job, result, err)
		outcome.FullName = s.fullName
		if changed := ks.setOutcome(k, outcome); changed {
			ks.Changed(resource)
		}
		select {
		case <-ctx.Done():
		case <-k.wake:
		case <-time.After(pace.After(result, err)):
		}
	}
}

func (ks *Keepers) jobOf(k *keeper) Job {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	return k.job
}

func (ks *Keepers) setOutcome(k *keeper, outcome Outcome) (changed bool) {
	ks.mutex.Lock()
	defer ks.mutex.Unlock()
	changed = !reflect.DeepEqual(k.outcome, outcome)
	k.outcome = outcome
	return changed
}

func outcomeOf(job Job, result syncer.Result, err error) Outcome {
	if err != nil {
		return Outcome{Trouble: err.Error()}
	}
	return Outcome{
		Revision: usersync.Revision(job.Users),
		Failures: result.Failures,
		Notices:  append(usersync.Notices(result.Findings), noticesOf(job.Access)...),
	}
}
