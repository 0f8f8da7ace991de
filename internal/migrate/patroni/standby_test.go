package patroni

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAStandbyClusterTakesHostsASlotAndADelay(t *testing.T) {
	settings := stored(t, `standby_cluster: {host: "a, b:5433,::1", port: "6432", primary_slot_name: dr, `+
		`recovery_min_apply_delay: 30min}`)
	source := (&File{}).State(settings).Source
	addresses := source.Server.Addresses()
	if !slices.Equal(addresses, []string{"a:6432", "b:5433", "[::1]:6432"}) {
		t.Errorf("the addresses are %v", addresses)
	}
	if !source.Standby || source.Slot != "dr" || source.Delay != 30*time.Minute {
		t.Errorf("the source is %+v", source)
	}
}

func TestAMistakeInAStandbyClusterIsRefusedByKey(t *testing.T) {
	for key, given := range map[string]Tree{
		"host":                     {"host": "a,,b"},
		"primary_slot_name":        {"host": "a", "primary_slot_name": "x'; --"},
		"recovery_min_apply_delay": {"host": "a", "recovery_min_apply_delay": "9999999999d"},
		"port":                     {"archive": true, "port": "5432"},
		"restore_command":          {"host": "a", "restore_command": "cp"},
	} {
		_, findings := ReadSettings(Tree{StandbyKey: given})
		if err := findings.Err(); !strings.Contains(fmt.Sprint(err), StandbyKey+"."+key) {
			t.Errorf("%v gives %v", given, err)
		}
	}
}
