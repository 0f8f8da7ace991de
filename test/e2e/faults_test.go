//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	missingImage = "registry.invalid/postgres:15"
	editTheSpec  = "kubectl edit postgresql shop"
	noPod        = `{"pod": null}`
)

// faults are the rows of TestExplainNamesTheCause. Each must leave the shared cluster healthy.
var faults = []fault{
	{
		name:   "invalid spec",
		cause:  edited(`{"parameters": {"port": 1}}`, `{"parameters": null}`),
		reason: health.ReasonInvalidSpec, says: "spec.parameters[port]", advises: editTheSpec,
	},
	{
		name:   "settings that cannot fit the memory",
		cause:  oversizedBuffers,
		reason: health.ReasonInvalidSpec, says: "spec.resources.limits.memory, which is 64Mi", advises: editTheSpec,
	},
	{
		name:   "rejected setting",
		cause:  edited(`{"parameters": {"work_mem": "plenty"}}`, `{"parameters": null}`),
		reason: health.ReasonSettingsRejected, says: "work_mem", advises: "Correct the setting",
	},
	{
		name:   "library for sessions that is not installed",
		cause:  edited(`{"parameters": {"session_preload_libraries": "auto_explian"}}`, `{"parameters": null}`),
		reason: health.ReasonSettingsRejected, says: "auto_explian", advises: "Correct the setting",
	},
	{
		name:   "missing Secret",
		cause:  missingSecret,
		reason: health.ReasonWaitingForSecret, says: "clerk-login", advises: "Create it",
	},
	{
		name: "refused user",
		cause: edited(`{"users": [{"name": "app", "parameters": {"work_mem": "plenty"}}]}`,
			`{"users": [{"name": "app"}]}`),
		reason: health.ReasonUsersFailed, says: `"app"`, advises: "Mend the entry",
	},
	{
		name:   "paused",
		cause:  paused,
		reason: health.ReasonPaused, advises: "howdah resume",
	},
	{
		name:   "failing backup storage",
		cause:  wrongStorageKey,
		reason: health.ReasonStorageFailing, says: "storage main", advises: "its credentials",
	},
	{
		name:   "missing image in a rollout",
		cause:  missingImageInRollout,
		reason: health.ReasonImageUnavailable, says: missingImage, advises: "Correct the image's name",
	},
	{
		name: "variable from a missing Secret",
		cause: edited(`{"pod": {"env": [{"name": "KEY", `+
			`"valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}]}}`, noPod),
		reason: health.ReasonContainerWaiting, says: `secret "absent" not found`, advises: editTheSpec,
	},
	{
		name: "volume from a missing ConfigMap",
		cause: edited(`{"pod": {"volumes": [{"name": "more", "configMap": {"name": "absent"}}], `+
			`"volumeMounts": [{"name": "more", "mountPath": "/more"}]}}`, noPod),
		reason: health.ReasonContainerWaiting, says: `configmap "absent" not found`, advises: editTheSpec,
	},
	{
		name: "init container that fails",
		cause: edited(`{"pod": {"initContainers": [{"name": "prepare", "image": "postgres:15", `+
			`"command": ["sh", "-c", "exit 3"]}]}}`, noPod),
		reason: health.ReasonContainerCrashing, says: "prepare exited with code 3", advises: "revert the change",
	},
	{
		name: "sidecar without its program",
		cause: edited(`{"pod": {"sidecars": [{"name": "extra", "image": "postgres:15", "command": ["/absent"]}]}}`,
			noPod),
		reason: health.ReasonSidecarFailing, says: "/absent", advises: "take it out",
	},
	{
		name:   "unschedulable pod",
		cause:  edited(`{"resources": {"requests": {"cpu": "1000"}}}`, `{"resources": {"requests": null}}`),
		reason: health.ReasonUnschedulable, says: "Insufficient cpu", advises: "revert",
	},
	{
		name:   "container killed for memory",
		cause:  starvedAgent,
		reason: health.ReasonKilledForMemory, says: "spec.pod.agentResources", advises: "Raise the limit",
	},
	{
		name:   "backend killed for memory",
		cause:  greedyQuery,
		reason: health.ReasonKilledForMemory, says: "killed a process for memory", advises: "Raise the limit",
	},
	{
		name:   "crash in a rollout",
		cause:  crashInRollout,
		reason: health.ReasonRolloutStopped, says: "crashed after its change", advises: "Revert",
	},
	{
		name:   "members that cannot report",
		cause:  frozenReports,
		reason: health.ReasonNotReporting, advises: "kubectl delete configmap shop-reports",
	},
	{
		name:   "strict without standbys",
		cause:  noStandbys,
		reason: health.ReasonWaitingForStandbys, advises: "Bring a standby back",
	},
	{
		name:   "foreign data",
		cause:  foreignData,
		reason: health.ReasonForeignData, advises: "howdah reinit",
	},
	{
		name:   "hibernated",
		cause:  hibernated,
		reason: health.ReasonHibernated, advises: "kubectl patch",
	},
	{
		name:   "operator down",
		cause:  operatorDown,
		reason: health.ReasonOperatorBehind, says: "last change of the spec", advises: "check that the operator runs",
	},
	{
		name:   "one node lost",
		cause:  oneNodeLost,
		reason: health.ReasonNodeLost, says: "its node node", advises: "Bring the node back",
	},
	{
		name:   "two nodes lost",
		cause:  twoNodesLost,
		reason: health.ReasonNodeLost, says: "its node node", advises: "Bring the node back",
	},
	{
		name:   "missing image in a new cluster",
		fresh:  true,
		cause:  missingImageFromTheStart,
		reason: health.ReasonImageUnavailable, says: missingImage, advises: "Correct the image's name",
	},
	{
		name:   "image of another version in a new cluster",
		fresh:  true,
		cause:  otherVersionFromTheStart,
		reason: health.Reason(report.ReasonCannotStart), says: "version 15 is wanted", advises: "Mend what",
	},
	{
		name:   "volumes of another version",
		fresh:  true,
		cause:  volumesOfAnotherVersion,
		reason: health.ReasonInvalidSpec, says: "are for 15; since that cannot", advises: "as the message says",
	},
}

func oversizedBuffers(p patient) func() {
	runs := p.runs()
	p.patch(`{"parameters": {"shared_buffers": "1GB"}, "resources": {"limits": {"memory": "64Mi"}}}`)
	return func() {
		if p.runs() != runs {
			p.t.Error("a pod was replaced")
		}
		p.patch(`{"parameters": null, "resources": {"limits": {"memory": "256Mi"}}}`)
	}
}

func missingSecret(p patient) func() {
	p.patch(`{"users": [{"name": "app"}, {"name": "clerk", "passwordSecret": {"name": "clerk-login"}}]}`)
	return func() { p.applySecret("clerk-login", map[string]string{"password": "late"}) }
}

func paused(p patient) func() {
	p.patch(`{"failover": {"paused": true}}`)
	return p.follow("howdah resume")
}

func hibernated(p patient) func() {
	p.patch(`{"hibernate": true}`)
	p.awaitField("pods", "{.items[*].metadata.name}", "")
	return p.follow("kubectl patch")
}

func wrongStorageKey(p patient) func() {
	p.kubectl("patch", "secret/s3", "-p", `{"stringData": {"AWS_SECRET_ACCESS_KEY": "wrong"}}`)
	return func() { p.admit(p.s3) }
}

func missingImageInRollout(p patient) func() {
	p.patch(`{"image": "` + missingImage + `"}`)
	return func() {
		p.awaitCondition(v1.ConditionReplicasReady, string(health.ReasonImageUnavailable))
		p.awaitMessage(v1.ConditionReconciling, missingImage)
		p.patch(`{"image": null}`)
	}
}

func missingImageFromTheStart(p patient) func() {
	p.apply(example(p.t, quickRollout+"  image: "+missingImage+"\n"))
	return func() {
		p.awaitMessage(v1.ConditionReady, missingImage)
		p.patch(`{"image": null}`)
	}
}

func otherVersionFromTheStart(p patient) func() {
	p.apply(example(p.t, quickRollout+"  image: postgres:18\n"))
	return func() { p.patch(`{"image": null}`) }
}

func starvedAgent(p patient) func() {
	p.patch(`{"pod": {"agentResources": {"limits": {"memory": "10Mi"}}}}`)
	return func() {
		p.awaitMemoryEvent("spec.pod.agentResources")
		p.patch(noPod)
	}
}

// greedyQuery needs a kernel that kills one process, and not the whole container, as cgroup v1 does.
func greedyQuery(p patient) func() {
	_, err := p.try("exec", p.standbys()[0], "--", "psql", "-c", "SELECT length(repeat('x', 900000000))")
	if err == nil {
		p.t.Fatal("the query had the memory")
	}
	return func() {
		p.awaitMemoryEvent("killed a process for memory")
		p.patch(`{"resources": {"limits": {"memory": "512Mi"}}}`)
	}
}

func (p patient) awaitMemoryEvent(words string) {
	p.t.Helper()
	wait.For(p.t, "an event of the kill", func() error {
		kills := "type=Warning,reason=" + string(health.ReasonKilledForMemory)
		events := p.kubectl("get", "events", "--field-selector="+kills)
		if !strings.Contains(events, words) {
			return fmt.Errorf("the events are: %s", events)
		}
		return nil
	})
}

// crashInRollout also restarts the operator, which must not make it go on.
func crashInRollout(p patient) func() {
	p.patch(`{"rollout": {"provingTime": "1h"}, "parameters": {"max_connections": 150}}`)
	p.awaitCondition(v1.ConditionReconciling, string(health.ReasonProvingMember))
	parts := p.resource().Status.Rollout
	changed := parts[slices.IndexFunc(parts, func(part v1.RolloutMember) bool { return part.ChangedPod != "" })].Name
	p.killPostmaster(changed)
	p.awaitMessage(v1.ConditionStalled, changed)
	operator(p.t, "delete", "pods", "--all")
	p.patch(`{"rollout": {"provingTime": "1s"}}`)
	p.awaitCondition(v1.ConditionReplicasReady, string(health.ReasonAllStreaming))
	return func() {
		if setting := p.read("current_setting('max_connections')"); setting != "100" {
			p.t.Errorf("the leader was restarted, and has max_connections = %s", setting)
		}
		p.patch(`{"parameters": null}`)
	}
}

// frozenReports also loses the leader, whose stored report goes on saying that it leads.
func frozenReports(p patient) func() {
	leader := p.awaitRunning().Leader
	p.kubectl("patch", "configmap/shop-reports", "-p", `{"immutable": true}`)
	p.killPostmaster(leader)
	p.await("the lost leader not to be believed", func(status v1.PostgresqlStatus) bool {
		return status.Leader == "" && meta.IsStatusConditionFalse(status.Conditions, v1.ConditionReady)
	})
	return p.follow("kubectl delete configmap")
}

func noStandbys(p patient) func() {
	standbys := p.standbys()
	p.kubectl("create", "quota", "one-pod", "--hard=pods=1")
	p.awaitField("quota/one-pod", "{.status.hard.pods}", "1")
	p.kubectl(append([]string{"delete", "pods"}, standbys...)...)
	return func() {
		p.kubectl("delete", "quota/one-pod")
		// The StatefulSet would otherwise try again only after a pause that has been doubling.
		p.kubectl("annotate", "--overwrite", "statefulset/shop", "nudged=once")
	}
}

func foreignData(p patient) func() {
	p.kubectl("exec", p.standbys()[0], "--", "sh", "-ec", `cd /howdah/data
		initdb --no-sync -D other >/dev/null
		postmaster=$(head -1 pgdata/postmaster.pid)
		mv pgdata own; mv other pgdata; kill -9 $postmaster`)
	return p.follow("howdah reinit", "--yes")
}

func operatorDown(p patient) func() {
	resume := func() { operator(p.t, "scale", "deployment/howdah-operator", "--replicas=1") }
	p.t.Cleanup(resume)
	operator(p.t, "scale", "deployment/howdah-operator", "--replicas=0")
	operator(p.t, "wait", "--for=delete", "pods", "--all", "--timeout=1m")
	p.patch(`{"patroniMetrics": true}`)
	return resume
}

func oneNodeLost(p patient) func() { return killNode(p.t, p.spareNodes()[0]) }

// twoNodesLost takes the leader's too. It is healed by force, before the nodes are back.
func twoNodesLost(p patient) func() {
	nodes := p.spareNodes()
	if doomed := p.memberOn(nodes[0]); doomed != p.awaitRunning().Leader {
		p.moveLeader(doomed)
	}
	// The standby goes first, so that no election can end in between.
	restoreStandby := killNode(p.t, nodes[1])
	restoreLeader := killNode(p.t, nodes[0])
	return func() {
		p.follow("howdah failover", "--yes")()
		if status, _ := p.howdah("status"); !strings.Contains(status, "last backup 2") {
			p.t.Errorf("status has forgotten the backups:\n%s", status)
		}
		restoreStandby()
		restoreLeader()
	}
}

func volumesOfAnotherVersion(p patient) func() {
	manifest := strings.Replace(example(p.t, ""), "instances: 3", "instances: 1", 1)
	p.apply(manifest)
	p.awaitRunning()
	p.deleteResource()
	p.apply(strings.Replace(manifest, "version: 15", "version: 18", 1))
	return func() {
		p.deleteResource()
		p.apply(manifest)
	}
}
