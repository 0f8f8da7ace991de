package compile

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
)

const (
	// PasswordKey is the one key of a user's Secret that is an input.
	PasswordKey = "password"
	// otherKey holds the password of the login that is not shown, during a rotation.
	otherKey       = "rotating-password"
	rotationFormat = 1
	defaultOverlap = 24 * time.Hour
)

// Credentials are a user's two logins, which take turns. A rotation gives the idle
// one a new password, shows it once the server has that, and takes the other's
// away after the overlap. All of it is kept in the user's Secret, so that each
// step is one write.
type Credentials struct {
	// Password is the one that is shown, and Other that of the other login, if it has one.
	Password, Other string
	Rotation
}

// Rotation is the part of Credentials that is not secret.
type Rotation struct {
	Format int `json:"format"`
	// Twin means that the login shown is the user's twin.
	Twin bool `json:"twin,omitempty"`
	// Staged means that Other is the next password, and not the last.
	Staged bool `json:"staged,omitempty"`
	// Since is when the login shown took its turn.
	Since time.Time `json:"since"`
	// Request is the last value of the annotation that was acted on.
	Request string `json:"request,omitempty"`
}

// RotationAsked reports whether the annotation v1.AnnotationRotate names a user.
// Since a name may hold a slash, the longest that fits is the one meant.
func RotationAsked(p *v1.Postgresql, user string) bool {
	value := p.Annotations[v1.AnnotationRotate]
	names := func(name string) bool { return value == name || strings.HasPrefix(value, name+"/") }
	if !names(user) {
		return names(v1.AllUsers)
	}
	fitsBetter := func(other v1.User) bool { return len(other.Name) > len(user) && names(other.Name) }
	return !slices.ContainsFunc(p.Spec.Users, fitsBetter)
}

// NewPassword has 128 random bits, and needs no quoting anywhere.
func NewPassword() string { return rand.Text() }

// Password takes off the newline that an editor or echo leaves, and nobody means.
func Password(value []byte) string { return strings.TrimRight(string(value), "\r\n") }

// ReadCredentials takes a Secret's data, and the text that Rotation.String gave.
func ReadCredentials(data map[string][]byte, rotation string) (c Credentials, err error) {
	// A text that is absent or damaged counts as no rotation. One of a newer format may fail
	// to decode too, but its format is read all the same.
	_ = json.Unmarshal([]byte(rotation), &c.Rotation)
	if c.Format > rotationFormat {
		return c, fmt.Errorf("it has format %d, and this program reads %d", c.Format, rotationFormat)
	}
	c.Password = Password(data[PasswordKey])
	c.Other = string(data[otherKey])
	c.Staged = c.Staged && c.Other != ""
	return c, nil
}

func (r Rotation) String() string {
	data, _ := json.Marshal(r) // no field can fail
	return string(data)
}

// Login is the name that goes with Password.
func (c Credentials) Login(user string) string {
	if c.Twin {
		return users.Twin(user)
	}
	return user
}

// Passwords gives that of the user's own role, and that of its twin.
func (c Credentials) Passwords() (own, twin string) {
	if c.Twin {
		return c.Other, c.Password
	}
	return c.Password, c.Other
}

// Advance stages a password if one is due or asked for, and ends an overlap that
// is over. It says when to call it again, if ever.
func (c *Credentials) Advance(spec *v1.Rotation, request string, now time.Time) (next time.Time) {
	if c.Format == 0 {
		// A request that is there from the start is not acted on, since the password is new anyway.
		c.Rotation = Rotation{Format: rotationFormat, Since: now.Truncate(time.Second).UTC(), Request: request}
	}
	overlapEnds, due := c.deadlines(spec)
	asked := request != "" && request != c.Request
	scheduled := !due.IsZero() && !now.Before(due)
	switch {
	case c.Staged:
		// The password that is staged already answers this request too.
		c.Request = cmp.Or(request, c.Request)
		return time.Time{}
	case c.Other != "" && now.Before(overlapEnds):
		// A request waits too. The next password would replace the last one, which must
		// work until the overlap ends.
		return overlapEnds
	case asked || scheduled:
		c.Other = NewPassword()
		c.Staged = true
		c.Request = cmp.Or(request, c.Request)
		return time.Time{}
	}
	c.Other = ""
	return due
}

// deadlines gives when the last password stops working, and when the next one is due.
// The second is zero if there is no schedule.
func (c Credentials) deadlines(spec *v1.Rotation) (overlapEnds, due time.Time) {
	spec = cmp.Or(spec, &v1.Rotation{})
	overlap := defaultOverlap
	if every := spec.Every.Or(0); every > 0 {
		overlap = min(overlap, every/2)
		due = c.Since.Add(every)
	}
	return c.Since.Add(spec.Overlap.Or(overlap)), due
}

// Supply takes a password that someone else chose for the user's own role. A twin
// that was in use goes on working for the overlap.
func (c *Credentials) Supply(password string, now time.Time) {
	if c.Twin {
		c.Other = c.Password
		c.Twin = false
		c.Since = now.Truncate(time.Second).UTC()
	} else if c.Staged {
		c.Other = ""
	}
	c.Staged = false
	c.Password = password
}

// Promote shows the staged password, which the server must have by now.
func (c *Credentials) Promote(now time.Time) {
	if !c.Staged {
		return
	}
	c.Password, c.Other = c.Other, c.Password
	c.Twin = !c.Twin
	c.Staged = false
	// The time is rounded up, so that the overlap is never shorter than promised.
	c.Since = now.Add(time.Second - 1).Truncate(time.Second).UTC()
}
