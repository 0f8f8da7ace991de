package restore

import "testing"

func TestWALThatCannotBeReadIsNoFaultOnceReplayHasPassedIt(t *testing.T) {
	// Nothing in this directory can be read, as when a restartpoint has removed it.
	f := &feed{dataDir: t.TempDir(), size: 16 << 20, whole: 32 << 20}
	for _, standsStill := range []bool{true, false} {
		starved, err := f.starved(1, func() bool { return standsStill })
		if starved || (err != nil) != standsStill {
			t.Errorf("where replay stands still is %t, it gave %t and %v", standsStill, starved, err)
		}
	}
}
