package pooler

import (
	"cmp"
	"context"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/internal/store"
)

// followStore passes on who leads, at every change.
func (p *Pooler) followStore(ctx context.Context, news chan<- leadership) {
	for changes := p.Store.Watch(ctx); ; {
		var retry <-chan time.Time
		if next, err := p.readLeadership(ctx); err != nil {
			p.Log.WithError(err).Debug("Could not read the record")
			retry = time.After(500 * time.Millisecond)
		} else if next.address.API != "" {
			select {
			case news <- next:
			case <-ctx.Done():
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changes:
		case <-retry:
		}
	}
}

func (p *Pooler) readLeadership(ctx context.Context) (next leadership, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	document, err := p.Store.Get(ctx, store.Record)
	if err != nil {
		return next, err
	}
	record, err := store.DecodeRecord(document.Value)
	if err != nil {
		return next, err
	}
	members, err := p.Store.Members(ctx)
	if entry := members[cmp.Or(record.Leader.Name, record.LastLeader.Name)]; entry != nil {
		var address store.Address
		address, err = store.DecodeAddress(entry, p.state.Load().Home)
		next.address = report.Address(address)
	}
	next.term, next.handingOver = record.Term, record.Electing() && record.Orderly()
	return next, err
}

// listen passes on the signals of one agent until the returned function is called.
func (p *Pooler) listen(ctx context.Context, address string, signals chan<- drain.Heard) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	store.Follow(ctx, p.Log, func(ctx context.Context, _ func()) error {
		return drain.Listen(ctx, address, p.state.Load().Drain.Token, func(heard drain.Heard) {
			select {
			case signals <- heard:
			case <-ctx.Done():
			}
		})
	})
	return stop
}
