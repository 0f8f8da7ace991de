package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

// sceneWithClaims gives each member a claim of 10Gi in the class slow, as the spec has it.
func sceneWithClaims() *scene {
	s := newScene()
	s.resource.Spec.Storage.ClassName = new("slow")
	for _, name := range s.resource.MemberNames() {
		s.claims = append(s.claims, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name:        layout.Claim(layout.DataVolume, name),
				Annotations: build.Cluster{Postgresql: s.resource}.ClaimAnnotations(layout.DataVolume),
			},
			Spec:   corev1.PersistentVolumeClaimSpec{StorageClassName: new("slow")},
			Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		})
	}
	s.resizeClaims("10Gi")
	return s
}

func (s *scene) resizeClaims(size string) {
	for i := range s.claims {
		s.claims[i].Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
		s.claims[i].Status.Capacity = s.claims[i].Spec.Resources.Requests.DeepCopy()
	}
}

func (s *scene) plannedPass() *pass {
	p := &pass{Cluster: build.Cluster{Postgresql: s.resource}, view: *s.view()}
	p.planStorage("")
	return p
}

func TestOnlyAnEditReplacesAClaim(t *testing.T) {
	lower := func(s *scene) { s.resource.Spec.Storage.Size = resource.MustParse("5Gi") }
	for name, test := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"it has grown by itself":         {func(s *scene) { s.resizeClaims("30Gi") }, ""},
		"it was restored into a class":   {func(s *scene) { s.claims[2].Spec.StorageClassName = new("other") }, ""},
		"the class is taken out":         {func(s *scene) { s.resource.Spec.Storage.ClassName = nil }, ""},
		"it is of an earlier release":    {func(s *scene) { lower(s); s.claims[2].Annotations = nil }, ""},
		"it never got the size it asked": {func(s *scene) { lower(s); s.resizeClaims("5Gi") }, ""},
		"the size is lowered":            {lower, "to be of 5Gi"},
		"the class is another": {
			func(s *scene) { s.resource.Spec.Storage.ClassName = new("fast") }, "to have the class fast",
		},
		"the WAL gets a volume": {
			func(s *scene) { s.resource.Spec.Storage.WAL = &v1.Volume{} }, "to have a volume for the WAL",
		},
	} {
		s := sceneWithClaims()
		test.change(s)
		if got := whyStorageIsOutdated(build.Cluster{Postgresql: s.resource}, &s.view().members[2]); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAMembersClaimsGoOnlyWhileAllTheOthersAreWell(t *testing.T) {
	busy := operation.New("asked", operation.Replace{Member: "shop-0"})
	for name, test := range map[string]struct {
		change func(*scene)
		want   rollout.Act
	}{
		"all are well":            {func(*scene) {}, rollout.ReplaceStorage},
		"another does not stream": {func(s *scene) { s.reports[0].Streaming = false }, rollout.Hold},
		"nobody leads":            {func(s *scene) { s.reports[1].Leading = nil }, rollout.Hold},
		"the cluster is paused":   {func(s *scene) { s.resource.Spec.Failover.Paused = true }, rollout.Hold},
		"another's are going":     {func(s *scene) { s.operations.admit(busy) }, rollout.Hold},
		"only the leader is left": {func(s *scene) {
			s.claims[0].Spec.StorageClassName = new("fast")
			s.claims[2].Spec.StorageClassName = new("fast")
		}, rollout.SwitchOver},
	} {
		s := sceneWithClaims()
		s.resource.Spec.Storage.ClassName = new("fast")
		test.change(s)
		if step := s.nextStep(); step.Act != test.want {
			t.Errorf("%s: the step is %d, %s", name, step.Act, step.Message)
		}
	}
}

func TestDataMovesToLessRoomOnlyIfItIsKnownToFit(t *testing.T) {
	for dataBytes, want := range map[int64]string{0: "measuring", 4 << 30: "at least 5888Mi", 3 << 30: ""} {
		s := sceneWithClaims()
		s.resource.Spec.Storage.Size = resource.MustParse("5Gi")
		s.reports[1].DataBytes = dataBytes
		p := s.plannedPass()
		held := p.findings.storage.held
		if !strings.Contains(held.Message, want) || held.Found() != (want != "") {
			t.Errorf("with %d bytes it is held by %q", dataBytes, held.Message)
		}
		// A member that is replaced meanwhile must hold the data too.
		if size := p.sizeOfNewClaims(layout.DataVolume); (size == 10<<30) != held.Found() {
			t.Errorf("with %d bytes a new claim gets %d", dataBytes, size)
		}
	}
}

func TestClaimsGrowOnceForEachTimeThatOneFills(t *testing.T) {
	const gibibyte = 1 << 30
	for name, test := range map[string]struct {
		claims     string
		filling    int64
		want       int64
		isAtItsEnd bool
	}{
		"there is room":                   {"10Gi", 0, 10 * gibibyte, false},
		"one fills":                       {"10Gi", 9.5 * gibibyte, 15 * gibibyte, false},
		"its report is from before":       {"15Gi", 9.5 * gibibyte, 15 * gibibyte, false},
		"it shares its file system":       {"10Gi", 500 * gibibyte, 10 * gibibyte, false},
		"the next step is past the limit": {"15Gi", 14.5 * gibibyte, 20 * gibibyte, false},
		"it is at the limit":              {"20Gi", 19.5 * gibibyte, 20 * gibibyte, true},
	} {
		s := sceneWithClaims()
		s.resource.Spec.Storage.GrowTo = new(resource.MustParse("20Gi"))
		s.resizeClaims(test.claims)
		s.reports[2].Filling.Data = test.filling
		p := s.plannedPass()
		got, notices := p.sizeToGrowTo(layout.DataVolume), p.noticesOfLimits()
		if got != test.want || (len(notices) > 0) != test.isAtItsEnd {
			t.Errorf("%s: they are to have %d, with the notices %v", name, got, notices)
		}
	}
}

func TestAClaimThatWaitsToBeReplacedStillGrowsWhenItFills(t *testing.T) {
	s := sceneWithClaims()
	s.resource.Spec.Storage.Size = resource.MustParse("5Gi")
	s.resource.Spec.Storage.GrowTo = new(resource.MustParse("20Gi"))
	s.reports[2].Filling.Data = 10 << 30
	p := s.plannedPass()
	m := &p.view.members[2]
	if request, declared := p.wantedSize(m, m.claims[0]); request != 15<<30 || declared != 10<<30 {
		t.Errorf("it is to ask for %d, and to be for %d", request, declared)
	}
}
