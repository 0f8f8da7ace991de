package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

const (
	// replacedAgentAnnotation holds the id of the agent's container from before its
	// image was changed, since a pod stays Ready until the kubelet gets to it.
	replacedAgentAnnotation = "howdah.dev/replaced-agent"
	// replacedAtAnnotation holds when the image of a pod's agent was changed.
	replacedAtAnnotation = "howdah.dev/replaced-agent-at"
	// kubeletPatience is how long a kubelet has to act on that. One before 1.32 never
	// does, and it may be older than the API server, whose version thus tells nothing.
	kubeletPatience = time.Minute
)

func agentImage(pod *corev1.Pod) string { return pod.Annotations[build.AgentImageAnnotation] }

// changeAgent gives a pod the operator's image of the agent, which restarts that container alone.
func (p *pass) changeAgent(ctx context.Context, pod *corev1.Pod) error {
	annotations := map[string]string{build.AgentImageAnnotation: p.platform.AgentImage}
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == layout.AgentContainer {
			annotations[replacedAgentAnnotation], annotations[replacedAtAnnotation] = status.ContainerID, time.Now().UTC().Format(time.RFC3339)
		}
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": metav1.ObjectMeta{UID: pod.UID, Annotations: annotations},
		"spec":     map[string][]corev1.Container{"initContainers": {{Name: layout.AgentContainer, Image: p.platform.AgentImage}}},
	})
	if err != nil {
		return err
	}
	return p.client.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch))
}

// runsAgent is false while the kubelet has yet to act on a change of the image.
func runsAgent(pod *corev1.Pod) bool {
	replaced := pod.Annotations[replacedAgentAnnotation]
	return !slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == layout.AgentContainer && replaced != "" && s.ContainerID == replaced
	})
}

// noteKeptAgents marks the members whose old agent still serves after kubeletPatience,
// so that their pods are replaced. It gives the time at which the next may be marked.
func (v *view) noteKeptAgents(now time.Time) (again time.Time) {
	for _, m := range v.all() {
		// An agent that was stopped for a slow pull is not ready.
		if !m.ready() || runsAgent(m.pod) {
			continue
		}
		changed, _ := time.Parse(time.RFC3339, m.pod.Annotations[replacedAtAnnotation])
		deadline := changed.Add(kubeletPatience)
		if m.keptAgent = now.After(deadline); !m.keptAgent && (again.IsZero() || deadline.Before(again)) {
			again = deadline
		}
	}
	return again
}
