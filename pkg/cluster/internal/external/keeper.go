package external

import (
	"context"
	"errors"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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

func (ks *Keepers) run(ctx context.Context, resource types.NamespacedName, k *keeper, memory syncer.Memory) {
	s := server{Server: syncer.Server{Passwords: map[string]string{}, Memory: memory}}
	for pace := (usersync.Pace{}); ctx.Err() == nil; {
		ks.mutex.Lock()
		job := k.job
		ks.mutex.Unlock()
		result, err := s.pass(ctx, job)
		outcome := Outcome{Revision: usersync.Revision(job.Users), Failures: result.Failures}
		outcome.Notices = append(usersync.Notices(result.Findings), noticesOf(job.Access)...)
		if err != nil {
			outcome = Outcome{Trouble: explainRefusal(err).Error()}
		}
		ks.mutex.Lock()
		changed := !reflect.DeepEqual(k.outcome, outcome)
		k.outcome = outcome
		ks.mutex.Unlock()
		if changed {
			ks.Changed(resource)
		}
		select {
		case <-ctx.Done():
		case <-k.wake:
		case <-time.After(pace.After(result, err)):
		}
	}
}

// server is what lasts from one pass to the next.
type server struct {
	syncer.Server
	// tried counts the logins that have been tried, to take them in turn.
	tried int
}

const (
	passLimit     = 10 * time.Minute
	loginsPerPass = 20
)

func (s *server) pass(ctx context.Context, job Job) (result syncer.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	if s.Config, err = connConfig(job.Access); err != nil {
		return result, err
	}
	// Another address may lead to a restored copy, in which nothing is to be dropped again.
	s.Data = syncer.Data{Cluster: net.JoinHostPort(job.Access.Host, strconv.Itoa(job.Access.Port))}
	s.Edition = job.Edition
	if result, err = s.Sync(ctx, job.Users); err == nil && s.forgetWrongPasswords(ctx, job) {
		result, err = s.Sync(ctx, job.Users)
	}
	for _, user := range slices.Sorted(maps.Keys(job.Twins)) {
		// Such a failure holds the rotation back.
		if password := job.Twins[user]; err == nil && s.refusal(ctx, users.Twin(user), password) == noRule && s.refusal(ctx, user, password) != noRule {
			result.Failures = append(result.Failures, users.Failure{Kind: users.KindRole, Name: user, Message: "its rotation waits for the server's pg_hba.conf to admit " + users.Twin(user)})
		}
	}
	return result, err
}

// The codes with which a login is refused.
const (
	noRule          = "28000"
	invalidPassword = "28P01"
)

// refusal tries a login, and gives the server's code for why not, if any.
func (s *server) refusal(ctx context.Context, role, password string) string {
	config := s.Config.Copy()
	config.User, config.Password = role, password
	conn, err := pgx.ConnectConfig(ctx, config)
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused {
		return refusal.Code
	} else if askedFor("md5", err) {
		// A server asks so only for a role whose password is an MD5 hash, and Howdah sets none.
		return invalidPassword
	} else if err == nil {
		conn.Close(ctx)
	}
	return ""
}

func (s *server) forgetWrongPasswords(ctx context.Context, job Job) (found bool) {
	roles := slices.Sorted(maps.Keys(job.Logins))
	for range min(len(roles), loginsPerPass) {
		role := roles[s.tried%len(roles)]
		if s.tried++; s.refusal(ctx, role, job.Logins[role]) == invalidPassword {
			delete(s.Passwords, role)
			found = true
		}
	}
	return found
}
