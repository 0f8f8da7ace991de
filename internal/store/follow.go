package store

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// The bounds of the pause before a failed Source is opened again.
const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// Source holds one stream of changes open until it fails. It calls signal once
// the stream is established, and at every change.
type Source func(ctx context.Context, signal func()) error

// Follow keeps the sources open until ctx ends, and merges their signals in the
// way that Store.Watch promises.
func Follow(ctx context.Context, log *logrus.Entry, sources ...Source) <-chan struct{} {
	signals := make(chan struct{}, 1)
	signal := func() { wake.Up(signals) }
	for _, source := range sources {
		go func() {
			for pause := firstPause; ; pause = min(2*pause, longestPause) {
				opened := time.Now()
				err := source(ctx, signal)
				if time.Since(opened) > longestPause {
					pause = firstPause
				}
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
					log.WithError(err).Debug("Opening a watch again")
				}
			}
		}()
	}
	return signals
}
