package postgres

import (
	"maps"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// A standby cluster makes a slot for itself on its source's leader. That leader tells the other
// members of all such slots, and they keep copies, so that the slots outlast a failover.

const (
	// siteSlots is followed by the id of the standby cluster. No member's slot begins like this.
	siteSlots = slotPrefix + "_site_"
	// rewindSlot keeps the WAL from the last checkpoint that every other site has. If one of them
	// is promoted, a rewind to it reads that far back.
	rewindSlot = siteSlots + "rewind"
	// formerSiteSlot is kept by a standby cluster for its source. From the promotion on, it holds the
	// WAL that the old site needs in order to rejoin.
	formerSiteSlot = siteSlots + "former"
)

// Sites says what becomes of the slots for other sites.
type Sites struct {
	Leads bool
	// Leaders are the leader's slots, for another member. It is nil if they are not known.
	Leaders map[string]ha.LSN
	// Follows says that this leader takes the WAL of a Howdah that takes writes.
	Follows bool
}

// SetSites replaces them. The map is not changed afterwards.
func (s *Server) SetSites(sites Sites) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	sameSlots := maps.EqualFunc(s.sites.Leaders, sites.Leaders, func(ha.LSN, ha.LSN) bool { return true })
	if !sameSlots || s.sites.Follows != sites.Follows {
		wake.Up(s.maintainNow)
	}
	s.sites = sites
}

func (s slot) ofSite() bool { return strings.HasPrefix(s.Name, siteSlots) }

// sitePositions is never nil, so that other members can tell that there are none.
func sitePositions(slots []slot) map[string]ha.LSN {
	positions := map[string]ha.LSN{}
	for _, slot := range slots {
		if slot.ofSite() && !slot.Lost {
			positions[slot.Name] = slot.Restart
		}
	}
	return positions
}

// planSites gives up a slot that keeps too much, and leaves it to its site to make it again.
func planSites(slots []slot, goal slotGoal, holdsBackVacuum func(slot) bool) (changes []slotChange) {
	missing := goal.siteTargets(slots)
	for _, slot := range slots {
		if !slot.ofSite() {
			continue
		}
		target, wanted := missing[slot.Name]
		delete(missing, slot.Name)
		keepsTooMuch := max(slot.Restart, target) < min(goal.floor, slot.Checkpoint)
		switch {
		case slot.Active:
		case !wanted || slot.Lost || keepsTooMuch || holdsBackVacuum(slot):
			changes = append(changes, slotChange{action: dropSlot, name: slot.Name})
		case target > slot.Restart:
			changes = append(changes, slotChange{action: advanceSlot, name: slot.Name, to: target})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		changes = append(changes, slotChange{action: createSlot, name: name})
	}
	return changes
}

// siteTargets gives the slots that should be there, each with how far it may be advanced.
func (g slotGoal) siteTargets(slots []slot) map[string]ha.LSN {
	if !g.sites.Leads && g.sites.Leaders != nil {
		return maps.Clone(g.sites.Leaders)
	}
	targets := sitePositions(slots)
	if !g.sites.Leads || len(slots) == 0 && !g.sites.Follows {
		return targets
	}
	var last slot
	if len(slots) > 0 {
		last = slots[0]
	}
	delete(targets, rewindSlot)
	followers := maps.Clone(targets)
	delete(followers, formerSiteSlot)
	if len(followers) > 0 {
		targets[rewindSlot] = 0
		if slices.Min(slices.Collect(maps.Values(followers))) > last.CheckpointRecord {
			targets[rewindSlot] = last.Checkpoint
		}
	}
	if g.sites.Follows && !g.primary {
		// The site that these are for is ahead of this one, and needs nothing from before a promotion.
		targets[formerSiteSlot] = 0
		for name := range targets {
			targets[name] = last.Checkpoint
		}
	}
	return targets
}
