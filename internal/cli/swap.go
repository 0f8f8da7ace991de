package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

// swapLag is the WAL that a standby cluster may have left to replay when its source is stopped.
const swapLag = 16 << 20

// site is one of the two clusters of a swap, as it was when that began.
type site struct {
	Target
	view   *health.View
	status *health.Status
}

func lookAtSite(ctx context.Context, target Target) (site, error) {
	view, status, err := glance(ctx, target)
	if err == nil && view.Newest() == nil {
		err = refuse("no agent of %s answers, so its state is not known", view.Target)
	}
	return site{target, view, status}, err
}

// Swap moves the writes from one site to its standby cluster, and has the first follow the second.
// It only orders the two edits, whose safety is the members' own. Run again, it goes on where it was.
func Swap(ctx context.Context, from, to Target, t *Terminal) error {
	old, err := lookAtSite(ctx, from)
	if err != nil {
		const advice = "A swap needs both sites. If the first is lost, use howdah promote --force on the other"
		return fmt.Errorf("%w\n%s", err, advice)
	}
	next, err := lookAtSite(ctx, to)
	if err != nil {
		return err
	}
	if err := checkSwap(old, next); err != nil {
		return err
	}
	isDemoted := old.status.Follows && !awaitsHandover(old.status)
	if isDemoted && !next.status.Follows {
		return t.sayf("Nothing was changed: %s takes writes already, and %s is a standby cluster.",
			next.view.Target, old.view.Target)
	}
	var demote func(context.Context) error
	if !isDemoted {
		demote, err = old.demotion(ctx, old.view, next.view)
		if err != nil {
			return err
		}
	}
	if !old.status.Follows {
		if err := t.confirm(ctx, swapHarm(ctx, old, next)); err != nil {
			return err
		}
	}
	err = t.work(ctx, func(ctx context.Context) error {
		if old.status.Follows && demote != nil {
			// Its demotion was taken back, and it would be promoted at the next one of the other site.
			if err := demote(ctx); err != nil {
				return err
			}
			demote = nil
		}
		if err := orderSwap(ctx, next, t, demote); err != nil {
			return err
		}
		next.view, next.status, err = awaitWrites(ctx, next, t, swapStep)
		if err != nil {
			return err
		}
		t.progress(next.view.Target + " takes writes")
		return awaitFollowing(ctx, old, t)
	})
	if err != nil {
		return err
	}
	return t.sayf("%s takes writes, and %s follows it.%s", next.view.Target, old.view.Target, gitReminder(old.view))
}

// checkSwap makes sure that the promotion will wait for the demotion, and then go ahead.
func checkSwap(old, next site) error {
	from, to := old.view.Target, next.view.Target
	lag := next.status.SourceLag
	switch {
	case old.view.Newest().SystemID != next.view.Newest().SystemID:
		return refuse("%s and %s are different databases", from, to)
	case isSameCluster(old.view, next.view):
		return refuse("%s and %s are the same cluster", from, to)
	case old.status.Follows && lag != nil && lag.AtOwnDemotion:
		return refuse("%s was demoted last, so only %s can have the proof; swap the other way first", to, from)
	case old.status.Follows:
		return nil
	case !next.status.Follows:
		return refuse("%s is no standby cluster; if both sites take writes, choose one and demote the other", to)
	case old.status.Leader == "":
		return refuse("%s has no leader to hand over; see: howdah explain %s", from, from)
	case old.status.Paused || next.status.Paused:
		return refuse("a swap needs both clusters not to be paused")
	case lag == nil || lag.Failure != "" || lag.Bytes == nil || !next.status.Member(next.status.Leader).Streaming:
		return refuse("%s does not follow its source now; see: howdah explain %s", to, to)
	case !lag.HandsOver:
		return refuse("the source of %s cannot prove that it has stopped; upgrade all its members first", to)
	case !lag.Archive && (!lag.Primary || lag.End.Timeline != old.status.Member(old.status.Leader).Timeline):
		return refuse("the source of %s is not the primary of %s", to, from)
	}
	return nil
}

// isSameCluster goes by the members' volumes, whose ids are random.
func isSameCluster(one, other *health.View) bool {
	for name, answer := range one.Agents {
		if twin := other.Agents[name]; twin != nil && twin.Self.Volume == answer.Self.Volume {
			return true
		}
	}
	return false
}

func swapStep(s *health.Status) string {
	if awaitsHandover(s) {
		return "waiting for the last WAL of its source"
	}
	return leaderStep(s)
}

func swapHarm(ctx context.Context, old, next site) string {
	harm := fmt.Sprintf("This ends all sessions of %s, and moves the writes to %s. No commit is lost.\n%s",
		old.view.Target, next.view.Target, unloggedLoss(ctx, old, old.status))
	return strings.TrimSpace(harm)
}

// orderSwap tells the standby cluster first, so that the pause begins only when that is ready.
// demote is nil if the old site has been demoted already.
func orderSwap(ctx context.Context, next site, t *Terminal, demote func(context.Context) error) error {
	if !next.status.Follows {
		return nil
	}
	t.progress("telling " + next.view.Target + " to take writes once it has proof")
	undo, err := next.promote(ctx)
	if err != nil || demote == nil {
		return err
	}
	err = awaitReadiness(ctx, next, t)
	if err == nil {
		t.progress("demoting its source")
		err = demote(ctx)
		// After any other error the demotion may have begun, and then only the promotion ends the pause.
		if !errors.Is(err, CodeRefused) {
			return err
		}
	}
	if undoErr := undo(context.WithoutCancel(ctx)); undoErr != nil {
		return unfinished("%s; and %s still waits to be promoted: %s", err.Error(), next.view.Target, undoErr.Error())
	}
	return refuse("nothing was changed: %s", err.Error())
}

// awaitReadiness waits for a standby cluster to replay what a delay has held back.
func awaitReadiness(ctx context.Context, next site, t *Terminal) error {
	var least int64
	return follow(ctx, next, t, func(_ *health.View, s *health.Status) (string, bool) {
		lag := s.SourceLag
		if !awaitsHandover(s) || lag == nil || lag.Bytes == nil {
			return "waiting for its members to hear of that", false
		}
		if least == 0 || *lag.Bytes < least {
			least = *lag.Bytes
			t.advanced()
		}
		// An archive comes a segment at a time.
		isNear := *lag.Bytes <= swapLag || lag.Archive && *lag.Bytes <= 4*swapLag
		return "waiting for it to catch up with its source", isNear
	})
}

func awaitFollowing(ctx context.Context, old site, t *Terminal) error {
	return follow(ctx, old, t, func(_ *health.View, s *health.Status) (string, bool) {
		lag := s.SourceLag
		seesSuccessor := lag != nil && lag.Failure == "" && (lag.Primary || lag.Archive)
		return leaderStep(s), s.Follows && seesSuccessor && s.Member(s.Leader).Streaming && !awaitsHandover(s)
	})
}
