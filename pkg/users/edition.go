package users

import "time"

// Edition places a spec among the others of its cluster, so that a leader which has
// yet to hear of the newest does not take an older one for a change.
type Edition struct {
	// Resource is the UID of the resource that holds the spec, and Created is when that was made.
	Resource string    `json:"resource,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	// Generation rises with each change of the resource's spec. It is zero where
	// users are not declared by a resource at all.
	Generation int64 `json:"generation,omitempty"`
}

// Before reports whether e is known to be the older of the two.
func (e Edition) Before(other Edition) bool {
	if e.Resource != other.Resource {
		return e.Created.Before(other.Created)
	}
	return e.Generation < other.Generation
}
