package zalando

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// identity carries the name, labels and annotations over.
func (c *converter) identity() {
	name, namespace := c.metadata.get("name").required(), c.metadata.get("namespace")
	c.oldName = name.name()
	c.out.Namespace = namespace.word()
	c.origins["metadata.name"] = name
	if c.out.Namespace != "" && len(validation.IsDNS1123Label(c.out.Namespace)) > 0 {
		namespace.refuse("must be at most 63 lower-case letters, digits and dashes")
	}
	pattern := OldName
	if c.Move != MoveNothing {
		pattern += "-howdah"
	}
	c.out.Name = strings.ReplaceAll(cmp.Or(c.Name, pattern), OldName, c.oldName)
	switch {
	case c.out.Name != c.oldName:
		name.note("the new cluster and its Service are named %s; point clients there when you switch",
			shown(c.out.Name))
	case c.Move != MoveNothing:
		name.refuse("the new cluster runs beside the old one, and needs another --name")
	default:
		name.note("the old cluster's StatefulSet, pods and Services have this name too, " +
			"so in its namespace the new one is Stalled until they are gone; " +
			"deleting the old resource deletes its volumes and Secrets, " +
			"so to run beside it use --name, --follow or --dump")
	}
	if len(c.out.Name) > 52 {
		name.refuse("the new name would have %d characters, and may have 52; choose a shorter one with --name",
			len(c.out.Name))
	}
	c.out.Labels = withoutBookkeeping(c.metadata.get("labels"))
	c.out.Annotations = withoutBookkeeping(c.metadata.get("annotations"))
	checkLabels(c.metadata.get("labels"), c.out.Labels)
	checkAnnotations(c.metadata.get("annotations"), c.out.Annotations)
	// The API server sets these, and they say nothing of the cluster.
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		c.metadata.get(key).handled = true
	}
	c.metadata.get("generateName").skip("metadata.name is used")
	c.metadata.get("ownerReferences").skip("have the owner make the new resource, if it is to own that too")
	c.metadata.get("finalizers").skip("Howdah keeps volumes and credentials unless spec.deletionPolicy is Delete")
	c.team()
}

func (c *converter) team() {
	team := c.spec.get("teamId")
	switch id := team.word(); {
	case id == "":
	case len(validation.IsValidLabelValue(id)) > 0:
		team.skip("it cannot be the value of the label team; add a label of your own")
	default:
		c.out.Labels["team"] = cmp.Or(c.out.Labels["team"], id)
		c.out.Spec.Pod.Labels = map[string]string{"team": id}
	}
}

// bookkeeping begins the keys by which tools recognize the old object as theirs.
var bookkeeping = []string{
	group + "/",
	"zalando-postgres-operator",
	"last-major-upgrade-",
	"kubectl.kubernetes.io/last-applied-configuration",
	"howdah.dev/",
	"meta.helm.sh/",
	"helm.sh/chart",
	"argocd.argoproj.io/tracking-id",
	"argocd.argoproj.io/instance",
	"kustomize.toolkit.fluxcd.io/name",
	"helm.toolkit.fluxcd.io/name",
	v1.LabelManagedBy,
	// Before version 3, Argo CD tracks by this one.
	v1.LabelInstance,
}

func withoutBookkeeping(v *value) map[string]string {
	pairs := map[string]string{}
	for _, entry := range v.entries() {
		if slices.ContainsFunc(bookkeeping, func(prefix string) bool { return strings.HasPrefix(entry.key, prefix) }) {
			entry.skip("it is a tool's record of the old object, and the tool writes its own")
		} else {
			pairs[entry.key] = entry.freeText()
		}
	}
	return pairs
}

func checkLabels(v *value, labels map[string]string) {
	for key := range labels {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(v.get(key).text())) > 0 {
			v.get(key).refuse("a label's name and value must each be at most 63 letters, digits, dashes, " +
				"underscores and dots")
		}
	}
}

func checkAnnotations(v *value, annotations map[string]string) {
	size := 0
	for key, text := range annotations {
		size += len(key) + len(text)
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			v.get(key).refuse("an annotation's name must be at most 63 letters, digits, dashes, " +
				"underscores and dots, after any prefix")
		}
	}
	if size > 256<<10 {
		v.refuse("must be at most 256 KiB")
	}
}
