package desired

// Home names the store, and the place in it, where a cluster's record is. A copy of a
// cluster has the same keys, ids and addresses as its original, and differs only in this.
//
// On Kubernetes it is the UID of the namespace. On hosts it is the prefix together with
// the id of the etcd cluster. It is empty where it is not known.
type Home string

// Differs reports whether two homes are both known, and are not the same.
func (h Home) Differs(other Home) bool { return h != "" && other != "" && h != other }

// Origin lets a member tell whether the source of its resource has made its data.
type Origin struct {
	// Resource is the UID of the resource.
	Resource string `json:"resource"`
	// Unproven is set while the resource names a source that is not known to have made
	// the volumes. Only data that was made under this resource may then be served.
	Unproven bool `json:"unproven,omitempty"`
}
