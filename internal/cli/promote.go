package cli

import (
	"context"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Promote has a standby cluster take writes. Without force, that waits for its source's demotion.
func Promote(ctx context.Context, target Target, t *Terminal, force bool) error {
	view, status, err := glance(ctx, target)
	switch {
	case err != nil:
		return err
	case !status.Follows && status.Leader != "":
		return t.sayf("%s takes writes already.", status.Name)
	case !status.Follows:
		return refuse("%s is no standby cluster; see: howdah explain %s", status.Name, view.Target)
	}
	if risk := promotionRisk(status, force); risk != "" {
		if err := t.confirm(ctx, risk); err != nil {
			return err
		}
	}
	err = t.work(ctx, func(ctx context.Context) error {
		if _, err := target.promote(ctx); err != nil {
			return err
		}
		if force {
			if err := waiveProof(ctx, target, t); err != nil {
				return err
			}
		}
		view, status, err = awaitWrites(ctx, target, t, leaderStep)
		return err
	})
	if err != nil {
		return err
	}
	outcome := fmt.Sprintf("%s takes writes: %s leads in term %d.", status.Name, status.Leader, status.Term)
	election := lastElection(view)
	if election != nil && election.MayHaveLost != "" {
		outcome += " This may have lost " + election.MayHaveLost + "."
	}
	if err := t.sayf("%s%s", outcome, gitReminder(view)); err != nil {
		return err
	}
	return sayIfCommitsWait(t, view, status)
}

// gitReminder is needed because a manifest that is applied again would demote the site that takes writes.
func gitReminder(view *health.View) string {
	if view.Resource == nil {
		return ""
	}
	return "\nThis has changed spec.source.standby. Change it in your manifests too, before they are applied again."
}

// promotionRisk is empty if the promotion will wait for proof.
func promotionRisk(s *health.Status, force bool) string {
	lag := s.SourceLag
	switch {
	case force:
		return s.PromotionLoss()
	case lag != nil && lag.Failure != "" && lag.HandsOver:
		return "The source of " + s.Name + " does not answer. If it was demoted before that, " +
			"the promotion goes ahead, so make sure that it has not been promoted by force since."
	case lag != nil && !lag.SeenAt.IsZero() && !lag.HandsOver:
		return "The source of " + s.Name + " cannot prove that it has stopped, so the promotion " +
			"does not wait for that. Stop its writers first: what they commit afterwards is missing here."
	}
	return ""
}

// awaitsHandover reports whether the leader of a standby cluster has been told to take writes, and waits for proof.
func awaitsHandover(s *health.Status) bool {
	return s.Member(s.Leader).Reason == health.Reason(ha.ReasonWaitingForHandover)
}

// waiveProof first lets the members hear of the promotion. They may then have their proof after all.
func waiveProof(ctx context.Context, target Target, t *Terminal) error {
	var status *health.Status
	err := follow(ctx, target, t, func(_ *health.View, s *health.Status) (string, bool) {
		status = s
		return "waiting for the members to hear of the promotion", !s.Follows || awaitsHandover(s)
	})
	if err != nil || !status.Follows {
		return err
	}
	order := request{kind: operation.KindForcePromote, member: status.Leader, during: waiterFor(ctx, target, t)}
	return target.ask(ctx, order)
}

// awaitWrites does not ask for a leader that commits, which in strict mode may never have the standbys for that.
func awaitWrites(
	ctx context.Context, target Target, t *Terminal, step func(*health.Status) string,
) (view *health.View, status *health.Status, err error) {
	err = follow(ctx, target, t, func(v *health.View, s *health.Status) (string, bool) {
		view, status = v, s
		return step(s), !s.Follows && s.Leader != "" && !hasFinding(s, health.ReasonNotPublished)
	})
	return view, status, err
}
