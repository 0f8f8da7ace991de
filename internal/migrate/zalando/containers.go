package zalando

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
)

// ownName gives a container or a volume another name if Howdah's pods use its own.
func ownName(v *value, taken ...string) string {
	name := v.required().word()
	if len(validation.IsDNS1123Label(name)) > 0 {
		v.refuse("must be at most 63 lower-case letters, digits and dashes")
	}
	if slices.Contains(taken, name) {
		v.note("Howdah's pods use this name, so it becomes %s-extra", name)
		return name + "-extra"
	}
	return name
}

func (c *converter) containers() {
	pod := &c.out.Spec.Pod
	sidecars := c.spec.get("sidecars").items()
	inits := c.spec.either("initContainers", "init_containers").items()
	volumes := c.volumes()
	for i, item := range inits {
		pod.InitContainers = append(pod.InitContainers, c.container(item, volumes))
		c.origins[fmt.Sprintf("spec.pod.initContainers[%d]", i)] = item
	}
	for i, item := range sidecars {
		sidecar := c.container(item, volumes)
		sidecar.Env = append(c.sidecarVariables(sidecar.Env), sidecar.Env...)
		pod.Sidecars = append(pod.Sidecars, sidecar)
		c.origins[fmt.Sprintf("spec.pod.sidecars[%d]", i)] = item
		item.note("the data is no longer mounted in it unasked; "+
			"if it reads that, mount the volume %s, in which PostgreSQL's directory is pgdata", layout.DataVolume)
	}
	for _, item := range c.spec.get("additionalVolumes").items() {
		c.mount(item, volumes[item.get("name").word()])
	}
}

// volumes gives the new name of each volume that a container can mount.
func (c *converter) volumes() map[string]string {
	names, pod := map[string]string{"pgdata": layout.DataVolume}, &c.out.Spec.Pod
	for i, item := range c.spec.get("additionalVolumes").items() {
		source := item.get("volumeSource").required()
		volume := corev1.Volume{
			Name:         ownName(item.get("name"), layout.DataVolume, layout.WALVolume),
			VolumeSource: decode[corev1.VolumeSource](source),
		}
		if volume.HostPath != nil {
			c.out.Spec.Unsafe.HostPath = true
			source.note("a hostPath needs spec.unsafe.hostPath, which is set, " +
				"and a namespace whose Pod Security level allows it")
		}
		if volume.PersistentVolumeClaim != nil {
			source.note("the old pods mount this claim too; while both run, it must allow that")
		}
		names[item.get("name").word()] = volume.Name
		pod.Volumes = append(pod.Volumes, volume)
		c.origins[fmt.Sprintf("spec.pod.volumes[%d]", i)] = item
	}
	return names
}

func (c *converter) container(item *value, volumes map[string]string) corev1.Container {
	container := decode[corev1.Container](item)
	container.Name = ownName(item.get("name"), "agent", "install", "drill")
	container.Image = item.get("image").required().word()
	item.get("resources").get("claims").skip("the pod has no resource claims; take it out")
	if item.get("resources").given() {
		container.Resources = requirements(item.get("resources"))
	}
	c.followSecrets(container.Env)
	mounts := container.VolumeMounts
	container.VolumeMounts = nil
	for i, mount := range mounts {
		origin := item.get("volumeMounts").items()[i]
		mount.Name = volumes[mount.Name]
		if mount.Name == "" {
			origin.skip("the old operator made that volume; add one of your own to spec.pod.volumes, and mount it")
			continue
		}
		if mount.Name == layout.DataVolume {
			origin.note("this volume is now named %s, and PostgreSQL's directory in it is pgdata and not pgroot/data",
				layout.DataVolume)
		}
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
	if security := container.SecurityContext; security == nil {
		item.note("it now runs as the pod's user, with a read-only root file system; " +
			"if it needs more, give it a securityContext")
	} else if security.RunAsUser != nil && *security.RunAsUser == 0 && security.RunAsNonRoot == nil {
		security.RunAsNonRoot = new(false)
		item.note("it runs as root, which the namespace's Pod Security level must allow")
	}
	return container
}

// followSecrets has variables read the new Secrets of roles, which outlast the old cluster.
func (c *converter) followSecrets(variables []corev1.EnvVar) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			from.SecretKeyRef.Name = cmp.Or(c.oldSecrets[from.SecretKeyRef.Name], from.SecretKeyRef.Name)
		}
	}
}

// sidecarVariables are those that the old operator gives every sidecar. They come
// first, so that others can refer to them.
func (c *converter) sidecarVariables(own []corev1.EnvVar) []corev1.EnvVar {
	field := func(path string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
	}
	superuser := func(key string) *corev1.EnvVarSource {
		secret := corev1.LocalObjectReference{Name: compile.SecretName(c.out.Name, desired.SuperuserName)}
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: secret, Key: key}}
	}
	return slices.DeleteFunc([]corev1.EnvVar{
		{Name: "POD_NAME", ValueFrom: field("metadata.name")},
		{Name: "POD_NAMESPACE", ValueFrom: field("metadata.namespace")},
		{Name: "POSTGRES_USER", ValueFrom: superuser("username")},
		{Name: "POSTGRES_PASSWORD", ValueFrom: superuser(compile.PasswordKey)},
	}, func(given corev1.EnvVar) bool {
		return slices.ContainsFunc(own, func(variable corev1.EnvVar) bool { return variable.Name == given.Name })
	})
}

// reservedPath tells whether Howdah itself uses a path in the postgres container.
func reservedPath(mountPath string) bool {
	clean := path.Clean(mountPath)
	return slices.Contains([]string{"/tmp", "/dev/shm", "/etc/passwd"}, clean) ||
		strings.HasPrefix(clean+"/", "/howdah/")
}

// mount puts an additional volume into the containers that it names.
func (c *converter) mount(item *value, name string) {
	pod, place := &c.out.Spec.Pod, item.get("mountPath").required()
	mount := corev1.VolumeMount{Name: name, MountPath: place.word(), SubPath: item.get("subPath").freeText()}
	if item.get("isSubPathExpr").on() {
		mount.SubPath, mount.SubPathExpr = "", mount.SubPath
	}
	isSame := func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath && other.Name == name }
	add := func(mounts *[]corev1.VolumeMount) {
		if !slices.ContainsFunc(*mounts, isSame) {
			*mounts = append(*mounts, mount)
		}
	}
	if strings.TrimPrefix(path.Clean(mount.MountPath), "/var") == "/run/postgresql" {
		place.note("Howdah puts no socket there; have a sidecar connect to localhost")
	}
	targets := item.get("targetContainers").items()
	if len(targets) == 0 {
		targets = []*value{{remarks: item.remarks, kind: scalar, scalar: "postgres"}}
	}
	for _, target := range targets {
		all, found := target.word() == "all", target.word() == "postgres"
		switch {
		case !all && !found:
		case reservedPath(mount.MountPath):
			place.note("not mounted in the postgres container, where Howdah uses this path; " +
				"if it is needed there, add another to spec.pod.volumeMounts")
		default:
			add(&pod.VolumeMounts)
		}
		for i := range pod.Sidecars {
			sidecar := &pod.Sidecars[i]
			if all || sidecar.Name == target.word() || sidecar.Name == target.word()+"-extra" {
				add(&sidecar.VolumeMounts)
				found = true
			}
		}
		if !all && !found {
			target.skip("no sidecar of this manifest has that name; " +
				"add the container to spec.pod.sidecars, with the mount")
		}
	}
}
