package cluster

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
)

func TestAPodIsReplacedIfItsKubeletKeepsTheOldAgent(t *testing.T) {
	for name, test := range map[string]struct {
		waited time.Duration
		ready  corev1.ConditionStatus
		act    act
		again  time.Time
	}{
		"the kubelet has time":      {time.Second, corev1.ConditionTrue, hold, friday.Add(kubeletPatience)},
		"the image is being pulled": {time.Hour, corev1.ConditionFalse, hold, time.Time{}},
		"the old agent serves on":   {time.Hour, corev1.ConditionTrue, replacePod, time.Time{}},
	} {
		s, now := newScene(), friday.Add(test.waited)
		pod := &s.pods[0]
		pod.Annotations[replacedAgentAnnotation], pod.Annotations[replacedAtAnnotation] = "old", friday.Format(time.RFC3339)
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: layout.AgentContainer, ContainerID: "old"}}
		pod.Status.Conditions[0].Status = test.ready
		v := s.view()
		again := v.noteKeptAgents(now)
		next := nextStep(s.resource, v, &findings{inputs: s.inputs}, s.image, size{replicas: 3}, now)
		if next.act != test.act || !again.Equal(test.again) || next.act != hold && next.member.name != pod.Name {
			t.Errorf("%s: got %+v, and again at %v", name, next, again)
		}
	}
}
