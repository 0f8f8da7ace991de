package external

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// server is what lasts from one pass to the next.
type server struct {
	syncer.Server
	// tried counts the logins that have been tried, to take them in turn.
	tried    int
	fullName string
}

const (
	passLimit     = 10 * time.Minute
	loginsPerPass = 20
)

// The SQLSTATEs with which a login is refused.
const (
	noRule          = "28000"
	invalidPassword = "28P01"
)

func (s *server) pass(ctx context.Context, job Job) (syncer.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	config, err := connConfig(job.Access)
	if err != nil {
		return syncer.Result{}, err
	}
	name, err := fullName(ctx, net.DefaultResolver, job.Access.Host)
	if err == nil {
		s.fullName = name
	} else if s.fullName == "" {
		return syncer.Result{}, fmt.Errorf("find the host: %w", err)
	}
	logins := watchLogins(config)
	s.Config = config
	// Another address may lead to a restored copy, in which nothing is to be dropped again.
	s.Data = syncer.Data{Cluster: net.JoinHostPort(job.Access.Host, strconv.Itoa(job.Access.Port))}
	s.Edition = job.Edition

	result, err := s.Sync(ctx, job.Users)
	if err != nil {
		return result, logins.explain(err)
	}
	if wrong := s.tryPasswords(ctx, job.Logins); len(wrong) > 0 {
		// Sync sets a password again once it has forgotten that it did.
		for _, role := range wrong {
			delete(s.Passwords, role)
		}
		result, err = s.Sync(ctx, job.Users)
		if err != nil {
			return result, logins.explain(err)
		}
	}
	result.Failures = append(result.Failures, s.tryTwins(ctx, job.Twins)...)
	return result, nil
}

// tryPasswords tries the next few logins, and gives the roles whose passwords the server refuses.
func (s *server) tryPasswords(ctx context.Context, logins map[string]string) (wrong []string) {
	roles := slices.Sorted(maps.Keys(logins))
	for range min(len(roles), loginsPerPass) {
		role := roles[s.tried%len(roles)]
		s.tried++
		if s.refusal(ctx, role, logins[role]) == invalidPassword {
			wrong = append(wrong, role)
		}
	}
	return wrong
}

// tryTwins gives a failure for each user whom the server's rules admit, and whose twin they
// do not. Such a failure holds the user's rotation back.
func (s *server) tryTwins(ctx context.Context, twins map[string]string) (failures []users.Failure) {
	for _, user := range slices.Sorted(maps.Keys(twins)) {
		admits := func(role string) bool { return s.refusal(ctx, role, twins[user]) != noRule }
		twin := users.Twin(user)
		if !admits(twin) && admits(user) {
			message := "its rotation waits for the server's pg_hba.conf to admit " + twin
			failures = append(failures, users.Failure{Kind: users.KindRole, Name: user, Message: message})
		}
	}
	return failures
}

// refusal tries a login, and gives the SQLSTATE for why not, if there is one.
func (s *server) refusal(ctx context.Context, role, password string) string {
	config := s.Config.Copy()
	config.User, config.Password = role, password
	login := watchLogins(config)
	conn, err := pgx.ConnectConfig(ctx, config)
	if err == nil {
		conn.Close(ctx)
		return ""
	}
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused {
		return refusal.Code
	}
	// A server asks so only for a role whose password is an MD5 hash, and Howdah sets none.
	if errors.Is(login.explain(err), heldBackError{pgproto3.AuthTypeMD5Password}) {
		return invalidPassword
	}
	return ""
}
