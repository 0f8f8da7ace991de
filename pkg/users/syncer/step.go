package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/pkg/users"
)

// messageLimit keeps the longest list of failures small enough for one Kubernetes object.
const messageLimit = 500

// entry is what a person declared, and so what a failure is told of.
type entry struct {
	kind users.Kind
	name string
}

// step is one transaction, or the reason why there can be none.
type step struct {
	entry
	sql, refusal string
	// unless is a query that gives true if the step no longer applies.
	unless string
	// about says which part of the entry the step is for.
	about string
	// secret is a value that must not appear in a failure.
	secret string
	// vital means that the entry's later steps are pointless if this one fails.
	vital bool
	// login is the role whose password the step makes verifier.
	login, verifier string
}

// Result says what a pass did.
type Result struct {
	// Steps counts the transactions that changed the server, or tried to.
	Steps int
	// Failures has one element for each entry that is not as declared.
	Failures []users.Failure
	Findings
}

// Findings are what a pass leaves as it is, and a person should know of.
type Findings struct {
	// Spared exist under the names of entries with Absent that have acted.
	Spared []Object
	// Open are the databases that every role may enter.
	Open []string
	// Undeclared are the roles that can log in and are not in the spec.
	Undeclared []string
	// LockedOut were taken out of the spec. StillConnected are those of them that have sessions.
	LockedOut, StillConnected []string
	// Withheld has, for each database, the first few objects on which a default role lacks a right.
	Withheld []string
}

// progress is a Result in the making.
type progress struct {
	Result
	abandoned map[entry]bool
	// refusals counts the steps that failed.
	refusals int
	// passwords are the verifiers that were set, by role.
	passwords map[string]string
}

func newProgress() *progress {
	return &progress{abandoned: map[entry]bool{}, passwords: map[string]string{}}
}

// run returns an error only if the connection is lost.
func (p *progress) run(ctx context.Context, conn *pgx.Conn, steps []step) error {
	for _, s := range steps {
		if p.abandoned[s.entry] {
			continue
		}
		refusal := s.refusal
		if refusal == "" {
			p.Steps++
			err := s.execute(ctx, conn)
			if err == nil {
				p.succeed(s)
				continue
			}
			if conn.IsClosed() {
				return fmt.Errorf("sync the %s %q: %w", s.kind, s.name, err)
			}
			refusal = s.withoutSecret(explain(err))
		}
		if s.about != "" {
			refusal = s.about + ": " + refusal
		}
		p.refusals++
		p.abandoned[s.entry] = s.vital
		p.fail(s.entry, refusal)
	}
	return nil
}

func (p *progress) succeed(s step) {
	if s.login != "" {
		p.passwords[s.login] = s.verifier
	}
}

// withoutSecret takes the step's secret out of a message in which PostgreSQL has quoted it.
func (s step) withoutSecret(message string) string {
	if s.secret == "" {
		return message
	}
	return strings.ReplaceAll(message, `"`+s.secret+`"`, "the value")
}

func (s step) execute(ctx context.Context, conn *pgx.Conn) error {
	if s.unless != "" {
		var obsolete bool
		if err := conn.QueryRow(ctx, s.unless).Scan(&obsolete); err != nil || obsolete {
			return err
		}
	}
	_, err := conn.Exec(ctx, s.sql)
	return err
}

func (p *progress) fail(e entry, message string) {
	at := slices.IndexFunc(p.Failures, func(f users.Failure) bool { return f.Kind == e.kind && f.Name == e.name })
	switch {
	case at >= 0:
		message = p.Failures[at].Message + "; " + message
	case len(p.Failures) == users.MaxFailures:
		return
	default:
		at = len(p.Failures)
		p.Failures = append(p.Failures, users.Failure{Kind: e.kind, Name: e.name})
	}
	if len(message) > messageLimit {
		message = strings.ToValidUTF8(message[:messageLimit-3], "") + "..."
	}
	p.Failures[at].Message = message
}

// explain adds what blocks a drop, which PostgreSQL tells in the detail.
func explain(err error) string {
	const dependentObjectsStillExist = "2BP01"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err.Error()
	case refusal.Code == dependentObjectsStillExist && refusal.Detail != "":
		return refusal.Message + ": " + strings.ReplaceAll(refusal.Detail, "\n", ", ")
	}
	return refusal.Message
}
