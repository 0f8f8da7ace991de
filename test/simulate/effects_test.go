package simulate

import (
	"slices"
	"testing"
)

// TestEachFaultOccursAndHasItsEffect keeps the model from going kind unnoticed.
func TestEachFaultOccursAndHasItsEffect(t *testing.T) {
	total := search(0, 600, "")
	total.failWithStory(t, "")
	for _, f := range slices.Concat(faults, rareFaults) {
		if total.applied[f.name] == 0 {
			t.Errorf("the fault %q never finds anything to harm", f.name)
		}
	}
	for effect, seeds := range total.affected {
		t.Logf("in %3d seeds, %s", seeds, Effect(effect))
		if seeds == 0 {
			t.Errorf("in no seed is it true that %s", Effect(effect))
		}
	}
	for request, seeds := range total.lostBy {
		if seeds == 0 {
			t.Errorf("no seed loses commits by %s", Request(request))
		}
	}
}
