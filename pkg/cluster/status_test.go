package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestALeaderOnALostNodeIsNotBelieved(t *testing.T) {
	s := newScene()
	s.reports[0].SuspectsLeader, s.reports[2].SuspectsLeader = true, true
	status := describe(s.resource, s.view(), &findings{})
	if status.Leader != "" || status.Conditions[0].Status != metav1.ConditionFalse {
		t.Errorf("the status is %+v", status)
	}
}

func TestUnloggedTablesAreNamedBeforeAndAfterTheLeaderMoves(t *testing.T) {
	const table = "shop.public.cart"
	s := newScene()
	s.reports[1].Notices = []report.Notice{report.UnloggedNotice(table)}
	s.update(2)
	if strings.Contains(s.nextStep().Message, table) {
		t.Errorf("a standby's step is: %s", s.nextStep().Message)
	}
	s.update(0)
	if !strings.Contains(s.nextStep().Message, table) {
		t.Errorf("the leader's step is: %s", s.nextStep().Message)
	}

	s.reports[1].Leading.Election = &report.Election{Cause: "Switchover", From: "shop-0", To: "shop-1", Emptied: table}
	status := describe(s.resource, s.view(), &findings{})
	var events []news
	for _, event := range newsBetween(&v1.PostgresqlStatus{}, &status, s.view()) {
		if strings.Contains(event.Message, table) {
			events = append(events, event)
		}
	}
	warned := len(events) == 1 && events[0].Reason == "Switchover" && events[0].kind == corev1.EventTypeWarning
	if len(status.Notices) != 1 || !warned {
		t.Errorf("the notices are %+v, and the events %+v", status.Notices, events)
	}
}

func TestLostVolumesStallAndRefuseAForcedPromotion(t *testing.T) {
	s := newScene()
	for i := range s.reports {
		s.reports[i] = report.Member{Format: report.Format, Name: s.reports[i].Name, Term: 4, Born: true}
		s.reports[i].Reason = string(ha.ReasonVolumesLost)
	}
	s.resource.Annotations = map[string]string{v1.AnnotationForcePromote: "shop-0"}
	stalled := meta.FindStatusCondition(describe(s.resource, s.view(), &findings{}).Conditions, v1.ConditionStalled)
	request := s.judge()
	if stalled == nil || !strings.Contains(stalled.Message, "howdah restore") || request.Refused == "" {
		t.Errorf("the condition is %+v, and the request %+v", stalled, request)
	}
}
