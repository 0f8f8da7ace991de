package cluster

import (
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// seat is where a member's pod runs. Its zone is empty if none is known.
type seat struct {
	member, node, zone string
}

// zonesNotice tells of members that are not in zones of their own. The scheduler lets a pod onto
// any node without a zone, and moves none when a label changes.
func zonesNotice(seats []seat) (_ report.Notice, found bool) {
	unmet := func(format string, args ...any) (report.Notice, bool) {
		message := "spec.pod.spread is Zones, and " + fmt.Sprintf(format, args...)
		return report.Notice{Reason: report.SpreadNotMet, Message: message, Warning: true}, true
	}
	occupants := map[string]string{}
	for _, s := range seats {
		if s.zone == "" {
			return unmet("no zone is known for node %s of %s", s.node, s.member)
		}
		if first, taken := occupants[s.zone]; taken {
			return unmet("%s and %s are both in zone %s", first, s.member, s.zone)
		}
		occupants[s.zone] = s.member
	}
	return report.Notice{}, false
}
