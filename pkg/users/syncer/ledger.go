package syncer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/pkg/users"
)

// Memory keeps the ledger outside the server, where a restore does not reach it.
type Memory interface {
	// Load gives what was last saved, or nothing.
	Load(ctx context.Context) ([]byte, error)
	// Save fails if someone else has saved since the last Load.
	Save(ctx context.Context, ledger []byte) error
}

// Data says which data a server holds.
type Data struct {
	// Cluster differs between clusters. A ledger says nothing about another cluster's data.
	Cluster string `json:"cluster"`
	// Restores changes with each restore in place.
	Restores uint64 `json:"restores,omitempty"`
}

// ledger holds what one spec cannot tell: which of its parts are changes. To drop
// something, and to lock a user out, are answers to a change and happen once.
type ledger struct {
	Format int `json:"format"`
	Data
	// Edition is that of the last spec that was entered.
	Edition users.Edition `json:"edition"`
	// Absent are the entries of that spec that asked for a drop.
	Absent []Object `json:"absent,omitempty"`
	// Requests counts all such entries that there have been.
	Requests uint64 `json:"requests,omitempty"`
	// PendingDrops are the objects that those entries found, and that are still there.
	PendingDrops []pendingDrop `json:"doomed,omitempty"`
	// Users are those of that spec, and Removed has the OID of each that was taken out.
	Users   []string          `json:"users,omitempty"`
	Removed map[string]uint32 `json:"removed,omitempty"`
	// Made has the OID of each declared database that Howdah made. The database's
	// note says so too, but its owner may replace that with a comment of its own.
	Made map[string]uint32 `json:"made,omitempty"`
}

const (
	ledgerFormat = 1
	// ledgerLimit leaves room for the other documents that share a Kubernetes object with it.
	ledgerLimit = 512 << 10
)

// These errors of Sync last until a person acts, or a newer spec arrives.
var (
	// ErrStale means that the spec is older than one that was acted on. Nothing was done.
	ErrStale = errors.New("this spec is older than one that has been acted on")
	// ErrLedger means that nothing was dropped and nobody was locked out.
	ErrLedger = errors.New("the ledger of users and databases cannot be kept")
)

// decodeLedger takes a damaged ledger for none, with which nothing is dropped.
func decodeLedger(encoded []byte) (ledger, error) {
	var l ledger
	err := json.Unmarshal(encoded, &l)
	if l.Format > ledgerFormat {
		return ledger{}, fmt.Errorf("%w: it has format %d, and this program reads %d",
			ErrLedger, l.Format, ledgerFormat)
	}
	if err != nil {
		l = ledger{}
	}
	return l, nil
}

func (l ledger) encode() ([]byte, error) {
	encoded, _ := json.Marshal(l) // no field can fail
	if len(encoded) > ledgerLimit {
		return nil, fmt.Errorf("%w: it is over %d bytes; take entries with ensure: absent out of the spec",
			ErrLedger, ledgerLimit)
	}
	return encoded, nil
}

// observation is a spec together with the server that it is for.
type observation struct {
	spec    users.Spec
	edition users.Edition
	data    Data
	have    catalog
	// witnessed is the number of Requests that the data itself has seen.
	witnessed uint64
	// mayLoseCommits is that of Server.
	mayLoseCommits bool
}

// enter gives the ledger that follows from an observation.
func (l ledger) enter(now observation) (ledger, error) {
	sameCluster := l.Format != 0 && l.Cluster == now.data.Cluster
	if sameCluster && now.edition.Before(l.Edition) {
		return l, fmt.Errorf("%w: it is generation %d, and that was %d",
			ErrStale, now.edition.Generation, l.Edition.Generation)
	}
	// A ledger that was itself restored from a backup would take old entries for new ones.
	trusted := sameCluster && now.witnessed <= l.Requests
	if !trusted {
		l = ledger{Requests: now.witnessed}
	}
	restored := l.Restores != now.data.Restores
	if restored {
		l.PendingDrops, l.Removed = nil, nil
	}
	// An entry that comes with the resource or with the data may be of any age, and may have acted before.
	newEntriesAct := trusted && !restored && l.Edition.Resource == now.edition.Resource

	next := ledger{Format: ledgerFormat, Data: now.data, Edition: now.edition, Requests: l.Requests}
	next.enterDrops(l, now, newEntriesAct)
	next.enterUsers(l, now)
	next.enterMade(l, now)
	return next, nil
}

func (l *ledger) enterMade(last ledger, now observation) {
	l.Made = map[string]uint32{}
	for _, database := range now.spec.Databases {
		actual, exists := now.have.databases[database.Name]
		if exists && (actual.madeByHowdah() || last.Made[database.Name] == actual.oid) {
			l.Made[database.Name] = actual.oid
		}
	}
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
