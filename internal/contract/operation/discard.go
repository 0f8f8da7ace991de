package operation

import "slices"

// Replace deletes a member's pod and claims. It is bound to those very objects.
type Replace struct {
	Member string `json:"member"`
	// Objects holds their UIDs.
	Objects []string `json:"objects"`
	// Orderly lets the member give up its vote and stop, since it is well.
	Orderly bool `json:"orderly,omitempty"`
}

// Kind implements Parameters.
func (Replace) Kind() Kind { return KindReplace }

// Discards reports whether the object with a UID is to be deleted.
func (r Replace) Discards(uid string) bool { return slices.Contains(r.Objects, uid) }

func (r Replace) achieved(_ Operation, facts Facts) bool {
	return !slices.ContainsFunc(facts.Objects, r.Discards)
}

func (r Replace) proceed(o Operation, facts Facts, _ bool) Progress {
	if facts.Leader == "" || facts.Leader == r.Member {
		return wait("no other member leads, so this one's data may be needed")
	}
	return o.run("")
}

// Reinitialize has a standby give up its data and clone the leader. It is bound to the
// volume id, which changes when the data is given up. The clone then follows by itself.
type Reinitialize struct {
	Member string `json:"member"`
	Volume string `json:"volume"`
	// Force interrupts a copy that is under way, and accepts that commits may wait in strict mode.
	Force bool `json:"force,omitempty"`
}

// Kind implements Parameters.
func (Reinitialize) Kind() Kind { return KindReinitialize }

func (r Reinitialize) achieved(_ Operation, facts Facts) bool {
	volume := facts.Members[r.Member].Report.Volume
	return volume != "" && volume != r.Volume
}

func (Reinitialize) proceed(o Operation, _ Facts, _ bool) Progress { return o.run("") }
