package build

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/scratchpod"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Releases are the two between which a major upgrade goes. Each has a container in the members' pods
// meanwhile, so that its programs run with their own libraries. PostgreSQL runs in one at a time.
type Releases struct{ From, To v1.Release }

// Image gives that of a release.
func (c Cluster) Image(release v1.Release) string {
	usual := strings.ReplaceAll(c.Platform.PostgresImage, "{version}", fmt.Sprint(release.Version))
	return cmp.Or(release.Image, usual)
}

// postgresContainers gives the container postgres first. In an upgrade that has the new version.
func (c Cluster) postgresContainers() []corev1.Container {
	if c.Releases == nil {
		return []corev1.Container{c.postgres(v1.Release{Version: c.Spec.Version, Image: c.Spec.Image})}
	}
	previous := c.postgres(c.Releases.From)
	previous.Name = layout.PreviousContainer
	previous.Command = []string{layout.BinDir + "/supervisor", "serve", layout.PreviousRunDir}
	previous.Ports = nil
	// The two take turns with what the pod has reserved, so that it fits on the node that it had.
	previous.Resources = withTokenRequests(previous.Resources)
	return []corev1.Container{c.postgres(c.Releases.To), previous}
}

// withTokenRequests keeps the limits. Huge pages can only be asked for in full.
func withTokenRequests(given corev1.ResourceRequirements) corev1.ResourceRequirements {
	resources := *given.DeepCopy()
	resources.Requests = requests("1m", "16Mi")
	return resources
}

func (c Cluster) releaseVariables() []corev1.EnvVar {
	if c.Releases == nil {
		return nil
	}
	return []corev1.EnvVar{
		{Name: layout.EnvVersion, Value: fmt.Sprint(c.Releases.To.Version)},
		{Name: layout.EnvPreviousVersion, Value: fmt.Sprint(c.Releases.From.Version)},
	}
}

// hasPreview is true for as long as the pods have both images for an online upgrade.
func (c Cluster) hasPreview() bool {
	upgrade := c.Status.Upgrade
	return upgrade != nil && upgrade.Spares > 0 && upgrade.BothImages
}

// CheckAnnotation tells which check a pod was made for.
const CheckAnnotation = "howdah.dev/check"

// UpgradeCheckPod rehearses an upgrade on a copy of the schema, which it gets from the leader's agent.
func (c Cluster) UpgradeCheckPod(releases Releases, leaderAddress, key string) *corev1.Pod {
	c.Releases = &releases
	set := c.StatefulSet(0)
	// It holds no rows, and so needs no claim.
	set.Spec.VolumeClaimTemplates = nil
	previous := set.Spec.Template.Spec.Containers[1]
	pod := scratchpod.Of(set, layout.CheckComponent)
	spec := &pod.Spec

	current := &spec.InitContainers[len(spec.InitContainers)-1]
	current.Resources = withTokenRequests(current.Resources)
	for name := range current.Resources.Limits {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			delete(current.Resources.Limits, name)
		}
	}
	beside := *current.DeepCopy()
	beside.Name = previous.Name
	beside.Image = previous.Image
	beside.Command = previous.Command
	spec.InitContainers = append(spec.InitContainers, beside)

	isStorage := func(name string) bool { return strings.HasPrefix(name, storageVolumePrefix) }
	driver := &spec.Containers[0]
	driver.Command = []string{"/agent", "check-upgrade", leaderAddress}
	driver.Env = c.releaseVariables()
	mountsStorage := func(mount corev1.VolumeMount) bool { return isStorage(mount.Name) }
	driver.VolumeMounts = slices.DeleteFunc(driver.VolumeMounts, mountsStorage)
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return isStorage(v.Name) })

	c.completeScratchPod(pod, layout.UpgradeCheck(c.Name), layout.CheckComponent)
	pod.Annotations[CheckAnnotation] = key
	return pod
}
