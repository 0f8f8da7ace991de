package pki

import (
	"slices"
	"time"
)

// Chain is the certificate for one purpose, and the roots to trust for it. A new
// root is trusted for a while before anything that it signs is used, and an old
// one for a while afterwards, so that a renewal fails no connection.
type Chain struct {
	// CA is the chain's own authority, and NextCA the one that will replace it.
	CA     Pair `json:"ca"`
	NextCA Pair `json:"nextCA,omitzero"`
	// Leaf is in use, and Root verifies it.
	Leaf Pair   `json:"leaf"`
	Root string `json:"root"`
	// Coming is a root that may be used from its time on. Going are those that
	// are trusted until theirs.
	Coming Timed   `json:"coming,omitzero"`
	Going  []Timed `json:"going,omitempty"`
}

// Timed is a root and a time.
type Timed struct {
	Root string    `json:"root"`
	At   time.Time `json:"at"`
}

// Wish says what a chain should be.
type Wish struct {
	// Name is that of its own authority.
	Name         string
	Subject      Subject
	Life, CALife time.Duration
	// Foreign means that the certificate is to be Offer, which Root verifies.
	// Offer is empty while there is no good one.
	Foreign bool
	Offer   Pair
	Root    string
}

// spread is how long a changed Secret may take to reach the pods that mount it.
const spread = 2 * time.Minute

// Trusted gives every root, the one in use first.
func (c *Chain) Trusted() string {
	roots := c.Root + c.Coming.Root
	for _, going := range c.Going {
		roots += going.Root
	}
	return roots
}

// Renew brings the chain nearer to the wish, and says when to call it again. A
// chain that waits for its first foreign certificate is left without a Leaf.
func (c *Chain) Renew(wish Wish, now time.Time) (next time.Time, err error) {
	now = now.Truncate(time.Second).UTC()
	var leafEnd time.Time
	if leaf, err := c.Leaf.Certificate(); err == nil {
		leafEnd = leaf.NotAfter
	}
	if err := c.renewAuthority(wish, now); err != nil {
		return next, err
	}
	switch own := c.Root == c.CA.Cert; {
	case now.Before(lastCall(wish.Offer)) || wish.Offer.Cert != "" && leafEnd.IsZero():
		if c.introduce(wish.Root, now, min(spread, leafEnd.Sub(now)/2)) {
			c.use(wish.Offer, wish.Root, now)
		}
	case wish.Foreign && leafEnd.IsZero():
		return now.Add(wish.Life), nil
	case wish.Foreign && !own && now.Before(lastCall(c.Leaf)):
		c.Coming = Timed{}
	case c.NextCA.Cert != "":
		wait := min(LastExpiry(Certificates(c.CA.Cert)).Sub(now), LastExpiry(Certificates(c.NextCA.Cert)).Sub(now)) / 2
		if !own {
			wait = min(spread, leafEnd.Sub(now)/2)
		}
		if c.introduce(c.NextCA.Cert, now, wait) {
			c.CA, c.NextCA = c.NextCA, Pair{}
			err = c.issue(wish, now)
		}
	case c.introduce(c.CA.Cert, now, min(spread, leafEnd.Sub(now)/2)) && !own:
		err = c.issue(wish, now)
	}
	if err == nil && c.Root == c.CA.Cert && c.needsNewLeaf(wish, now) {
		err = c.issue(wish, now)
	}
	c.Going = slices.DeleteFunc(c.Going, func(going Timed) bool { return !going.At.After(now) || going.Root == c.Root })
	return c.nextEvent(wish, now), err
}

// lastCall is when a foreign certificate that nobody renews is given up for one of
// the chain's own, since standbys could not connect once it has expired.
func lastCall(pair Pair) time.Time {
	certificate, err := pair.Certificate()
	if err != nil {
		return time.Time{}
	}
	return certificate.NotAfter.Add(-min(2*spread, certificate.NotAfter.Sub(certificate.NotBefore)/10))
}

// due is when a pair is to be replaced: at once if it is damaged, or has more
// time left than a new one would.
func due(pair Pair, life time.Duration, now time.Time) time.Time {
	certificate, err := pair.Certificate()
	if err != nil || certificate.NotAfter.Sub(now) > life+life/10 {
		return now
	}
	return RenewAt(certificate)
}

// needsNewLeaf tells whether the certificate is missing, is not the one wished for, or is due for renewal.
func (c *Chain) needsNewLeaf(wish Wish, now time.Time) bool {
	leaf, _ := c.Leaf.Certificate()
	return leaf == nil || !c.Leaf.Matches(c.CA, wish.Subject) || c.stale(wish, now)
}

// stale tells whether a renewal is due and would change the certificate's end. One that
// ends with its CA gains nothing by it, unless a shorter life has been asked for.
func (c *Chain) stale(wish Wish, now time.Time) bool {
	end := LastExpiry(Certificates(c.Leaf.Cert))
	isDue := !due(c.Leaf, wish.Life, now).After(now)
	endsBeforeCA := end.Before(LastExpiry(Certificates(c.CA.Cert)))
	livesTooLong := now.Add(wish.Life).Before(end)
	return isDue && (endsBeforeCA || livesTooLong)
}

func (c *Chain) renewAuthority(wish Wish, now time.Time) error {
	if !LastExpiry(Certificates(c.NextCA.Cert)).After(now) {
		c.NextCA = Pair{}
	}
	_, damaged := c.CA.Certificate()
	if damaged == nil && (c.NextCA.Cert != "" || due(c.CA, wish.CALife, now).After(now)) {
		return nil
	}
	authority, err := NewCA(wish.Name+" of "+now.Format(time.RFC3339), now, wish.CALife)
	// One that signs nothing in use needs no overlap.
	if damaged != nil || c.Root != c.CA.Cert {
		c.CA, c.NextCA = authority, Pair{}
	} else {
		c.NextCA = authority
	}
	return err
}

// introduce has a root trusted, and reports whether it may be used.
func (c *Chain) introduce(root string, now time.Time, wait time.Duration) bool {
	if root == c.Root || wait <= 0 {
		c.Coming = Timed{}
		return true
	}
	if c.Coming.Root != root {
		c.Coming = Timed{root, now.Add(wait)}
	}
	if c.Coming.At.After(now) {
		return false
	}
	c.Coming = Timed{}
	return true
}

func (c *Chain) issue(wish Wish, now time.Time) error {
	leaf, err := Issue(c.CA, wish.Subject, now, wish.Life)
	if err == nil {
		c.use(leaf, c.CA.Cert, now)
	}
	return err
}

func (c *Chain) use(leaf Pair, root string, now time.Time) {
	if c.Root != "" && c.Root != root {
		c.Going = append(c.Going, Timed{c.Root, now.Add(min(spread, LastExpiry(Certificates(c.Root)).Sub(now)))})
	}
	c.Leaf, c.Root = leaf, root
}

func (c *Chain) nextEvent(wish Wish, now time.Time) time.Time {
	next := now.Add(wish.CALife)
	events := []time.Time{c.Coming.At, due(c.CA, wish.CALife, now), due(c.Leaf, wish.Life, now), lastCall(c.Leaf)}
	for _, going := range c.Going {
		events = append(events, going.At)
	}
	for _, event := range events {
		if event.After(now) && event.Before(next) {
			next = event
		}
	}
	// Renew counts in whole seconds.
	return next.Add(time.Second - 1).Truncate(time.Second)
}
