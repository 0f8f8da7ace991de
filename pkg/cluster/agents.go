package cluster

import (
	"context"
	"encoding/json"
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
	// kubeletPatience is how long a kubelet has to act on that before status says that it is too old.
	kubeletPatience = time.Minute
)

func agentImage(pod *corev1.Pod) string { return pod.Annotations[build.AgentImageAnnotation] }

// agentContainerID is empty if the kubelet has not made that container.
func agentContainerID(pod *corev1.Pod) string {
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == layout.AgentContainer {
			return status.ContainerID
		}
	}
	return ""
}

// changeAgent gives a pod the operator's image of the agent, which restarts that container alone.
func (p *pass) changeAgent(ctx context.Context, pod *corev1.Pod) error {
	annotations := map[string]string{
		build.AgentImageAnnotation: p.platform.AgentImage,
		replacedAgentAnnotation:    agentContainerID(pod),
		replacedAtAnnotation:       p.now.UTC().Format(time.RFC3339),
	}
	agent := corev1.Container{Name: layout.AgentContainer, Image: p.platform.AgentImage}
	patch, err := json.Marshal(map[string]any{
		"metadata": metav1.ObjectMeta{UID: pod.UID, Annotations: annotations},
		"spec":     map[string][]corev1.Container{"initContainers": {agent}},
	})
	if err != nil {
		return err
	}
	return p.client.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch))
}

// runsAgent is false while the kubelet has yet to act on a change of the image.
func runsAgent(pod *corev1.Pod) bool {
	replaced := pod.Annotations[replacedAgentAnnotation]
	return replaced == "" || agentContainerID(pod) != replaced
}

// agentDeadline gives the time by which the kubelet should have stopped an agent whose image was
// changed, if that agent still serves. One that was stopped for a slow pull is not ready.
func (m *member) agentDeadline() (deadline time.Time, waiting bool) {
	if !m.ready() || runsAgent(m.pod) {
		return time.Time{}, false
	}
	changed, _ := time.Parse(time.RFC3339, m.pod.Annotations[replacedAtAnnotation])
	return changed.Add(kubeletPatience), true
}
