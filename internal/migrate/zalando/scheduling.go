package zalando

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func (c *converter) scheduling() {
	pod := &c.out.Spec.Pod
	pod.Annotations = c.spec.get("podAnnotations").pairs()
	checkAnnotations(c.spec.get("podAnnotations"), pod.Annotations)
	if affinity := decode[corev1.NodeAffinity](c.spec.get("nodeAffinity")); affinity.Size() > 0 {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &affinity}
	}
	pod.Tolerations = decode[[]corev1.Toleration](c.spec.get("tolerations"))
	pod.PriorityClassName = c.spec.either("podPriorityClassName", "pod_priority_class_name").name()
	for _, item := range c.spec.get("topologySpreadConstraints").items() {
		constraint := decode[corev1.TopologySpreadConstraint](item)
		if selectsSpilo(constraint.LabelSelector) {
			constraint.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{
				v1.LabelInstance:  c.out.Name,
				v1.LabelManagedBy: v1.ManagedBy,
				v1.LabelComponent: layout.PostgresComponent,
			}}
			item.get("labelSelector").skip("nothing is needed, since a selector of the new members takes its place")
		}
		pod.TopologySpreadConstraints = append(pod.TopologySpreadConstraints, constraint)
	}
	user := c.spec.get("spiloRunAsUser")
	if id := user.integer(0, math.MaxInt32); id > 0 {
		pod.RunAsUser = &id
	} else {
		user.skip("nothing runs as root; choose another id with spec.pod.runAsUser")
	}
	for _, key := range []string{"spiloRunAsGroup", "spiloFSGroup"} {
		c.spec.get(key).skip("the group's id is the user's, which spec.pod.runAsUser chooses")
	}
}

// selectsSpilo reports whether a selector is missing, or needs labels that only the old pods have.
func selectsSpilo(selector *metav1.LabelSelector) bool {
	if selector == nil {
		return true
	}
	labels := slices.Collect(maps.Keys(selector.MatchLabels))
	for _, requirement := range selector.MatchExpressions {
		labels = append(labels, requirement.Key)
	}
	spiloLabels := []string{"application", "cluster-name", "spilo-role", "version"}
	return slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(spiloLabels, label) })
}

var (
	weekdays   = []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"}
	windowEdge = regexp.MustCompile(`^(?:(mon|tue|wed|thu|fri|sat|sun):)?(2[0-3]|[01]?[0-9]):([0-5]?[0-9])$`)
)

// readEdge gives the time since midnight, and the day of the week or -1.
func readEdge(text string) (since time.Duration, day int, ok bool) {
	parts := windowEdge.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, 0, false
	}
	hour, _ := strconv.Atoi(parts[2])
	minute, _ := strconv.Atoi(parts[3])
	return time.Duration(hour*60+minute) * time.Minute, slices.Index(weekdays, parts[1]), true
}

func (c *converter) windows() {
	const day, mostWindows = 24 * time.Hour, 50
	given := c.spec.get("maintenanceWindows")
	if len(given.items()) > mostWindows {
		given.refuse("must have at most %d entries", mostWindows)
	}
	for _, item := range given.items() {
		from, to, _ := strings.Cut(strings.ToLower(item.word()), "-")
		start, startDay, startOK := readEdge(from)
		end, endDay, endOK := readEdge(to)
		period, window := day, v1.MaintenanceWindow{Start: time.Time{}.Add(start).Format("15:04")}
		if startDay >= 0 {
			window.Days = []v1.Weekday{v1.Weekday(strings.ToUpper(weekdays[startDay][:1]) + weekdays[startDay][1:])}
		}
		if endDay >= 0 {
			period, end = 7*day, end+time.Duration(endDay-startDay)*day
		}
		window.Duration.Duration = (end - start + period) % period
		onlyEndHasDay := startDay < 0 && endDay >= 0
		if !startOK || !endOK || onlyEndHasDay || window.Duration.Duration == 0 {
			item.refuse("must be a window such as 01:00-06:00 or Sat:00:00-04:00")
		}
		c.out.Spec.MaintenanceWindows = append(c.out.Spec.MaintenanceWindows, window)
	}
}
