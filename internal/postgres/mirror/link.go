package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// closeBehind is how long a copy may take to catch up, and still be ready for the writers.
	closeBehind = 500 * time.Millisecond
	// farBehind is when a wait for that is told of.
	farBehind = 5 * time.Second
)

// Link is what an upgrade and an import have in common: subscriptions from Target to Source.
type Link struct {
	Source, Target Server
	// From is the end of the source's WAL that the copy has. It is zero if the slots begin just there.
	From ha.LSN
	// SocketDir is one that the target's processes can reach.
	SocketDir string
	// Tell takes each change of the progress.
	Tell func(ha.Mirror)

	scope
	// subscribers are those of the databases that have tables.
	databases, subscribers []database
	tunnel                 *tunnel
	// compared lasts from one run to the next.
	compared map[database]bool
}

// scope is what differs between those two.
type scope struct {
	publication string
	// relations is as usersRelations is.
	relations string
	// durability is the subscriptions' synchronous_commit.
	durability string
}

func (s scope) loggedTables() string   { return s.relations + loggedOnly }
func (s scope) unloggedTables() string { return s.relations + unloggedOnly }

func (l *Link) tell(format string, args ...any) {
	l.Tell(ha.Mirror{Doing: fmt.Sprintf(format, args...)})
}

// connect lets changes flow, until the tunnel is closed.
func (l *Link) connect(ctx context.Context) (err error) {
	l.tunnel, err = openTunnel(ctx, l.SocketDir, l.Source, l.subscribers)
	if err != nil {
		return err
	}
	for _, db := range l.subscribers {
		subscribe := func(conn session) error { return l.subscribe(ctx, db, conn) }
		if err := l.Target.visit(ctx, db.Name, subscribe); err != nil {
			l.tunnel.close()
			return err
		}
	}
	return nil
}

// compareAll calls explain before it blames a difference on the copy.
func (l *Link) compareAll(ctx context.Context, explain func(context.Context) error) error {
	if l.compared == nil {
		l.compared = map[database]bool{}
	}
	for _, db := range l.subscribers {
		if l.compared[db] {
			continue
		}
		// The source's snapshot holds back vacuum, and should not do so while the copy catches up.
		l.tell("catching up")
		if _, err := l.timeOn(ctx, db, pair.awaitPresent); err != nil {
			return err
		}
		err := l.compare(ctx, db)
		if isBroken(err) {
			err = cmp.Or(explain(ctx), err)
		}
		if err != nil {
			return err
		}
		l.compared[db] = true
	}
	return nil
}

// timeOn says how long a step took, once its sessions were open.
func (l *Link) timeOn(ctx context.Context, db database, step func(pair, context.Context) error) (time.Duration, error) {
	p, err := l.openPair(ctx, db)
	if err != nil {
		return 0, err
	}
	defer p.close(ctx)
	began := time.Now()
	err = step(p, ctx)
	return time.Since(began), err
}

// keepsUp reports whether every database catches up quickly, and tells if not.
func (l *Link) keepsUp(ctx context.Context, catchUp func(pair, context.Context) error) (bool, error) {
	slow := time.AfterFunc(farBehind, func() { l.tell("catching up") })
	defer slow.Stop()
	var longest time.Duration
	for _, db := range l.databases {
		took, err := l.timeOn(ctx, db, catchUp)
		if err != nil {
			return false, err
		}
		longest = max(longest, took)
	}
	if longest > closeBehind {
		l.tell("catching up")
	}
	return longest <= closeBehind, nil
}

// pair is a session in one database on each side.
type pair struct {
	database
	scope
	source, target session
	// subscribes says that the database has tables.
	subscribes bool
}

func (l *Link) openPair(ctx context.Context, db database) (p pair, err error) {
	p = pair{database: db, scope: l.scope, subscribes: slices.Contains(l.subscribers, db)}
	p.source, err = l.Source.open(ctx, db.Name)
	if err != nil {
		return p, err
	}
	p.target, err = l.Target.open(ctx, db.Name)
	if err != nil {
		p.source.Close(ctx)
	}
	return p, err
}

// openPairs gives one for each database, and the means to close them.
func (l *Link) openPairs(ctx context.Context) (pairs []pair, closeAll func(), err error) {
	closeAll = func() {
		for _, p := range pairs {
			p.close(ctx)
		}
	}
	for _, db := range l.databases {
		p, err := l.openPair(ctx, db)
		if err != nil {
			closeAll()
			return nil, nil, err
		}
		pairs = append(pairs, p)
	}
	return pairs, closeAll, nil
}

func (p pair) close(ctx context.Context) {
	p.source.Close(ctx)
	p.target.Close(ctx)
}

// awaitPresent returns once the copy has all that the source had flushed at the call.
func (p pair) awaitPresent(ctx context.Context) error {
	if !p.subscribes {
		return nil
	}
	end, err := p.source.flushed(ctx)
	if err != nil {
		return err
	}
	return awaitApplied(ctx, p.target, end)
}

// onBoth reads the same thing on both sides at once.
func onBoth[T any](p pair, read func(session) (T, error)) (source, target T, err error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		source, err = read(p.source)
		return err
	})
	group.Go(func() (err error) {
		target, err = read(p.target)
		return err
	})
	err = group.Wait()
	return source, target, err
}
