package operation

import "slices"

// Rotate replaces generated passwords. It is bound to Request, which each user's Secret
// records in the same write as the new password.
type Rotate struct {
	Users   []string `json:"users"`
	Request string   `json:"request"`
}

// Kind implements Parameters.
func (Rotate) Kind() Kind { return KindRotate }

// achieved is false while the request names nobody, since a user may have left the spec only for a while.
func (r Rotate) achieved(_ Operation, facts Facts) bool {
	waits := func(user string) bool { return facts.Rotated[user] != r.Request }
	return len(r.Users) > 0 && !slices.ContainsFunc(r.Users, waits)
}

func (Rotate) proceed(o Operation, _ Facts, _ bool) Progress { return o.run("") }
