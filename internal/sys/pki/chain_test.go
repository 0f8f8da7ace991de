package pki

import (
	"crypto/x509"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

func verifies(leaf Pair, trusted string, now time.Time) error {
	_, _, err := VerifyForeign(leaf, trusted, now, x509.ExtKeyUsageServerAuth)
	return err
}

// TestNoRenewalFailsAConnection calls Renew only when it asks to be called or the
// wish changes. A peer that is a minute behind must get along in both directions.
func TestNoRenewalFailsAConnection(t *testing.T) {
	subject := Subject{CommonName: "shop", Hosts: []string{"shop"}}
	for seed := range uint64(30) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		wish := Wish{Name: "CA", Subject: subject, Life: 90 * day, CALife: 400 * day}
		var chain, behind Chain
		roots := map[string]bool{}
		for step := range 60 {
			if wish.Offer.Cert != "" && verifies(wish.Offer, wish.Root, now) != nil {
				wish.Offer = Pair{}
			}
			before := chain
			before.Going = append([]Timed(nil), chain.Going...)
			next, err := chain.Renew(wish, now)
			if err != nil || !next.After(now) {
				t.Fatalf("seed %d, step %d: %v, and next at %v", seed, step, err, next)
			}
			behind = before
			if step == 0 {
				behind = chain
			}
			for _, pair := range [][2]*Chain{{&chain, &behind}, {&behind, &chain}, {&chain, &chain}} {
				if err := verifies(pair[0].Leaf, pair[1].Trusted(), now); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			}
			roots[chain.Root] = true
			if strings.Count(chain.Trusted(), "BEGIN") > 3 {
				t.Fatalf("seed %d, step %d: roots pile up", seed, step)
			}
			if random.IntN(6) > 0 || next.Sub(now) < time.Hour {
				now = next
				continue
			}
			now = now.Add(next.Sub(now) / 2)
			wish.Foreign, wish.Offer = random.IntN(3) > 0, Pair{}
			if wish.Foreign && random.IntN(4) > 0 {
				authority, _ := NewCA("theirs", now, 1000*day)
				wish.Offer, _ = Issue(authority, subject, now, 30*day)
				wish.Root = authority.Cert
			}
		}
		if len(roots) < 3 {
			t.Errorf("seed %d used %d roots", seed, len(roots))
		}
	}
}

func TestAForeignCertificateIsWaitedForAndThenUsed(t *testing.T) {
	now := time.Now()
	wish := Wish{Name: "CA", Subject: Subject{Hosts: []string{"shop"}}, Life: day, CALife: 9 * day, Foreign: true}
	var chain Chain
	if _, err := chain.Renew(wish, now); err != nil || chain.Leaf.Cert != "" {
		t.Fatalf("got %v, or a certificate of its own", err)
	}
	authority, _ := NewCA("theirs", now, day)
	wish.Offer, _ = Issue(authority, wish.Subject, now, day)
	wish.Root = authority.Cert
	if _, err := chain.Renew(wish, now); err != nil || chain.Leaf != wish.Offer || chain.Trusted() != authority.Cert {
		t.Fatalf("got %v, %+v", err, chain)
	}
	if err := verifies(wish.Offer, chain.CA.Cert, now); err == nil {
		t.Error("a certificate passed for another CA's")
	}
}

func TestAShorterLifeOfTheCATakesEffect(t *testing.T) {
	now := time.Now()
	wish := Wish{Name: "CA", Subject: Subject{Hosts: []string{"shop"}}, Life: 90 * day, CALife: 3650 * day}
	var chain Chain
	_, _ = chain.Renew(wish, now)
	wish.CALife = 10 * day
	for first, limit := chain.Root, now.Add(wish.CALife); chain.Root == first; now, _ = chain.Renew(wish, now) {
		if now.After(limit) {
			t.Fatal("the first CA is still in use")
		}
	}
}
