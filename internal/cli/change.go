package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

// pick takes a member's name, or its ordinal.
func pick(cluster string, members []string, given string) (string, error) {
	for _, name := range []string{given, cluster + "-" + given} {
		if slices.Contains(members, name) {
			return name, nil
		}
	}
	return "", refuse("%s has no member %q; it has: %s", cluster, given, cmp.Or(strings.Join(members, ", "), "none"))
}

func memberOf(s *health.Status, given string) (string, error) { return pick(s.Name, namesOf(s), given) }

func refuseArbiter(name string) error {
	return refuse("%s is an arbiter, and runs no PostgreSQL", name)
}

func namesOf(s *health.Status) (names []string) {
	for _, m := range s.Members {
		names = append(names, m.Name)
	}
	return names
}

// progressCheck says what a verb still waits for, and whether it is done.
type progressCheck func(*health.View, *health.Status) (step string, done bool)

// follow looks at the cluster until check is done, and shows what it waits for. A
// look that fails is tried again, since the change itself may be the cause.
func follow(ctx context.Context, target Target, t *Terminal, check progressCheck) error {
	return poll(ctx, func() (bool, error) {
		view, status, err := glance(ctx, target)
		if err != nil {
			if ctx.Err() == nil {
				t.progress(err.Error())
			}
			return false, nil
		}
		step, done := check(view, status)
		if !done && ctx.Err() == nil {
			t.progress(step)
		}
		return done, nil
	})
}

func gravest(s *health.Status) string {
	if len(s.Findings) == 0 || s.Findings[0].Severity != health.Critical {
		return ""
	}
	return s.Findings[0].Message
}

// confirmFor asks, and then makes sure that the answer was to the cluster as it still is.
func confirmFor(
	ctx context.Context, target Target, t *Terminal, before *health.Status, loss string,
) (*health.View, *health.Status, error) {
	if err := t.confirm(ctx, loss); err != nil {
		return nil, nil, err
	}
	view, now, err := glance(ctx, target)
	if err != nil {
		return nil, nil, err
	}
	wasElectedAgain := now.Leader != "" && now.Term != before.Term
	if now.Leader != before.Leader || wasElectedAgain {
		return nil, nil, refuse("nothing was done: the leader has changed meanwhile")
	}
	return view, now, nil
}

// serves reports whether a member is back at work.
func serves(s *health.Status, name string) bool {
	m := s.Member(name)
	return m.Heard && (name == s.Leader || m.Streaming && (m.Voter || s.Follows))
}

func stepOf(s *health.Status, name, otherwise string) string {
	return name + ": " + cmp.Or(s.Member(name).Message, otherwise)
}
