package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Why a request does not run.
const (
	createdWithIt = "the resource was created with it"
	seenBefore    = "this value has been given before; to ask again, add a slash and any new text to it"
)

// takeRequests ties each new annotation to the present term or objects. Only what
// has reached status is acted on, so an annotation left in Git runs once.
func takeRequests(p *v1.Postgresql, v *view) (requests []v1.RequestStatus) {
	for _, annotation := range []string{v1.AnnotationSwitchover, v1.AnnotationForcePromote, v1.AnnotationReplace, v1.AnnotationRestart, v1.AnnotationRotate} {
		value, present := p.Annotations[annotation]
		at := slices.IndexFunc(p.Status.Requests, func(r v1.RequestStatus) bool { return r.Annotation == annotation && r.Value == value })
		if present && at >= 0 {
			requests = append(requests, p.Status.Requests[at])
		} else if present {
			requests = append(requests, judgeRequest(p, v, v1.RequestStatus{Annotation: annotation, Value: value}))
		}
	}
	return requests
}

// forcePatience is how long a member has to begin its forced promotion.
const forcePatience = time.Minute

// expireForce gives up a forced promotion that has not begun in time. A member that
// is down or being cloned would otherwise depose a sound leader hours later.
func expireForce(requests []v1.RequestStatus, v *view, now time.Time) (again time.Time) {
	for i := range requests {
		r := &requests[i]
		if r.Annotation != v1.AnnotationForcePromote || r.Term == 0 || v.newest != nil && v.newest.Term > ha.Term(r.Term) {
			continue
		}
		if r.Expires = cmp.Or(r.Expires, &metav1.Time{Time: now.Add(forcePatience)}); now.Before(r.Expires.Time) {
			return r.Expires.Time
		}
		r.Term, r.Refused = 0, target(*r)+" was not running with usable data in time"
	}
	return time.Time{}
}

func target(request v1.RequestStatus) string {
	name, _, _ := strings.Cut(request.Value, "/")
	return strings.TrimSpace(name)
}

func judgeRequest(p *v1.Postgresql, v *view, request v1.RequestStatus) v1.RequestStatus {
	m, leader := v.named(target(request)), v.leader()
	anyone := request.Annotation == v1.AnnotationSwitchover && target(request) == v1.AnyMember
	fit := func(m member) bool {
		return mayLead(p, &m) && m.report != nil && (request.Annotation == v1.AnnotationForcePromote || v.asStandby(&m).Streaming)
	}
	switch {
	case p.Status.ObservedGeneration <= 0:
		request.Refused = createdWithIt
	case v.past.has(request.Annotation, request.Value):
		request.Refused = seenBefore
	case request.Annotation == v1.AnnotationRotate:
		// Each user's Secret remembers whether its own rotation has begun.
		if !slices.ContainsFunc(compile.Logins(p), func(user v1.User) bool { return user.PasswordSecret == nil && compile.RotationAsked(p, user.Name) }) {
			request.Refused = "there is no such user with a generated password"
		}
	case request.Annotation == v1.AnnotationRestart && (m != nil || target(request) == v1.AllMembers):
		for _, each := range v.members {
			if (m == nil || m.name == each.name) && each.report != nil && each.report.Started != "" {
				request.Restart = append(request.Restart, each.report.Started)
			}
		}
		if len(request.Restart) == 0 {
			request.Refused = "no such PostgreSQL is running"
		}
	case m == nil && !anyone:
		request.Refused = "there is no such member"
	case m != nil && m == leader:
		request.Refused = m.name + " is the leader"
	case m != nil && seesNoData(m):
		request.Refused = "no member has any data"
	case leader == nil && request.Annotation != v1.AnnotationForcePromote:
		request.Refused = "there is no leader, so this member's data may be needed"
	case request.Annotation == v1.AnnotationReplace && p.Spec.Storage.HostPath != nil && !m.arbiter:
		request.Refused = "its data is in spec.storage.hostPath, which the operator cannot erase; remove the member's directory on its node, and delete its pod, by force if the node is gone"
	case request.Annotation == v1.AnnotationReplace:
		if m.pod != nil {
			request.Discard = append(request.Discard, m.pod.UID)
		}
		for _, claim := range m.claims {
			request.Discard = append(request.Discard, claim.UID)
		}
	case anyone && !slices.ContainsFunc(v.members[:], fit), !anyone && !fit(*m):
		request.Refused = "no such standby is running that may lead"
	case anyone && !slices.ContainsFunc(v.members[:], func(m member) bool { return fit(m) && m.sortsLike(leader) }):
		request.Refused = "every standby that could lead would sort text differently; name one to move there all the same"
	default:
		request.Term = int64(v.newest.Term)
	}
	return request
}

// standingRequests are those in status whose annotation has not been changed.
func standingRequests(p *v1.Postgresql) []v1.RequestStatus {
	return slices.DeleteFunc(slices.Clone(p.Status.Requests), func(r v1.RequestStatus) bool { return p.Annotations[r.Annotation] != r.Value })
}

// pendingChange gives the change of leader that a person has asked for in this term.
func pendingChange(p *v1.Postgresql, v *view) (change ha.Request, pending bool) {
	for _, request := range standingRequests(p) {
		if request.Term != 0 && v.newest != nil && ha.Term(request.Term) == v.newest.Term {
			change, pending = ha.Request{Term: v.newest.Term, Force: request.Annotation == v1.AnnotationForcePromote}, true
			if target(request) != v1.AnyMember {
				change.Candidate = target(request)
			}
		}
	}
	return change, pending
}

// rotationAsked reports whether a person wants a user's password replaced. It need not wait
// for status, since the user's Secret remembers the request along with the new password.
func rotationAsked(p *v1.Postgresql, v *view, user string) bool {
	accepted := func(r v1.RequestStatus) bool { return r.Annotation == v1.AnnotationRotate && r.Refused == "" }
	return compile.RotationAsked(p, user) && slices.ContainsFunc(takeRequests(p, v), accepted)
}

// restartAsked reports whether a person wants a member's postmaster restarted.
func restartAsked(p *v1.Postgresql, m *member) bool {
	return m.report != nil && slices.ContainsFunc(standingRequests(p), func(r v1.RequestStatus) bool { return slices.Contains(r.Restart, m.report.Started) })
}

// replaceMember deletes the very pod and claims that a person asked to be rid of,
// as long as another member leads.
func (p *pass) replaceMember(ctx context.Context) (err error) {
	for _, request := range standingRequests(p.Postgresql) {
		m, leader := p.view.named(target(request)), p.view.leader()
		if len(request.Discard) == 0 || m == nil || leader == nil || leader == m {
			continue
		}
		doomed := false
		for _, claim := range m.claims {
			if slices.Contains(request.Discard, claim.UID) {
				if doomed = true; claim.DeletionTimestamp == nil {
					err = errors.Join(err, p.client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}))
				}
			}
		}
		// Its node may be gone, and would never confirm a graceful deletion.
		if m.pod != nil && err == nil && (slices.Contains(request.Discard, m.pod.UID) || doomed && m.pod.Spec.NodeName != "") {
			err = p.client.Delete(ctx, m.pod, client.Preconditions{UID: &m.pod.UID}, client.GracePeriodSeconds(0))
		}
	}
	return err
}
