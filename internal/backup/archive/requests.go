package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	// stallLimit is how long a request may move no data. Its whole time has no limit.
	stallLimit = time.Minute
	// listStallLimit is longer, since a versioned bucket may have to pass over many deleted files.
	listStallLimit = 10 * time.Minute
	// attempts is how often a request is made without Patience.
	attempts = 3
	// outageLimit is how long a request is tried with Patience.
	outageLimit = time.Hour
)

var errStalled = errors.New("the storage does not answer")

// Patience has long work wait for a storage that is away.
type Patience struct {
	// Waiting is told why when the wait begins, and is given nil when it ends.
	Waiting func(why error)
	// Renew gives the storage with its present credentials.
	Renew func(name string) desired.Storage
}

// client makes the requests to one storage.
type client struct {
	// pauses are those between the attempts at a request, and stall is stallLimit.
	pauses retry.Backoff
	stall  time.Duration

	mutex    sync.Mutex
	config   desired.Storage
	bucket   bucket
	patience *Patience
	// answered is set once a request has succeeded. waiting counts those that are being tried again.
	answered bool
	waiting  int
}

func newClient(config desired.Storage) (*client, error) {
	bucket, err := openBucket(config)
	pauses := retry.Backoff{First: 200 * time.Millisecond, Longest: 10 * time.Second}
	return &client{pauses: pauses, stall: stallLimit, config: config, bucket: bucket}, err
}

// BePatient applies to all later requests.
func (c *client) BePatient(patience Patience) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.patience = &patience
}

func (c *client) current() bucket {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.bucket
}

// attempt makes a request once. It resets the timer whenever it moves data.
type attempt func(ctx context.Context, b bucket, stall *time.Timer) error

// request makes attempts until one succeeds, or gives an error that is an answer in itself.
func (c *client) request(ctx context.Context, answer error, try attempt) error {
	pauses := c.pauses
	var firstFailure time.Time
	waits := false
	defer func() {
		if waits {
			c.endWait()
		}
	}()
	for tries := 1; ; tries++ {
		err := c.once(ctx, try)
		if err == nil || errors.Is(err, answer) {
			c.noteAnswer()
			return err
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		quickRetry := tries < attempts && !IsRefusal(err) && !errors.Is(err, errStalled)
		switch {
		case ctx.Err() != nil:
			return err
		case quickRetry:
		case !c.waitsOut(err):
			return err
		case time.Since(firstFailure) > outageLimit:
			return fmt.Errorf("the storage has failed for an hour: %w", err)
		case !waits:
			waits = true
			c.beginWait(err)
		}
		if retry.Sleep(ctx, pauses.Next()) != nil {
			return err
		}
		if waits {
			c.renew()
		}
	}
}

func (c *client) once(ctx context.Context, try attempt) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(c.stall, func() { cancel(errStalled) })
	defer stall.Stop()
	err := try(ctx, c.current(), stall)
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

func (c *client) noteAnswer() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.answered = true
}

// waitsOut takes a refusal from a storage that has worked for credentials that are being
// renewed. From one that never has, it is a mistake, which should show at once.
func (c *client) waitsOut(err error) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.patience != nil && (c.answered || !IsRefusal(err))
}

func (c *client) beginWait(why error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.waiting++
	if c.waiting == 1 {
		c.patience.Waiting(why)
	}
}

func (c *client) endWait() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.waiting--
	if c.waiting == 0 {
		c.patience.Waiting(nil)
	}
}

// renew keeps the old credentials if the new ones are unfit.
func (c *client) renew() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	config := c.patience.Renew(c.config.Name)
	if reflect.DeepEqual(config, c.config) {
		return
	}
	if bucket, err := openBucket(config); err == nil {
		c.config = config
		c.bucket = bucket
	}
}

// put never replaces a file, and gives fs.ErrExist if there is one.
func (c *client) put(ctx context.Context, path string, data []byte) error {
	err := c.request(ctx, fs.ErrExist, func(ctx context.Context, b bucket, stall *time.Timer) error {
		advanced := func() { stall.Reset(c.stall) }
		return b.put(ctx, path, &upload{data: data, reader: bytes.NewReader(data), advanced: advanced})
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func (c *client) get(ctx context.Context, path string, into *bytes.Buffer) error {
	err := c.request(ctx, fs.ErrNotExist, func(ctx context.Context, b bucket, stall *time.Timer) error {
		into.Reset()
		return b.get(ctx, path, download{into: into, advanced: func() { stall.Reset(c.stall) }})
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

func (c *client) exists(ctx context.Context, path string) (bool, error) {
	err := c.request(ctx, fs.ErrNotExist, func(ctx context.Context, b bucket, _ *time.Timer) error {
		return b.stat(ctx, path)
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("look for %s: %w", path, err)
	}
	return true, nil
}

// walk gives each name in a folder, some perhaps twice, until each says no. It holds none of them.
func (c *client) walk(ctx context.Context, folder string, each func(name string) bool) error {
	var cursor string
	err := c.request(ctx, nil, func(ctx context.Context, b bucket, stall *time.Timer) error {
		return b.list(ctx, folder, cursor, func(e entry) bool {
			stall.Stop()
			defer stall.Reset(listStallLimit)
			cursor = e.cursor
			return each(e.name)
		})
	})
	if err != nil {
		return fmt.Errorf("list %s: %w", folder, err)
	}
	return nil
}

// names gives those of a small folder, in order.
func (c *client) names(ctx context.Context, folder string) ([]string, error) {
	var names []string
	err := c.walk(ctx, folder, func(name string) bool {
		names = append(names, name)
		return true
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// remove never waits out a refusal, which is how a locked bucket answers.
func (c *client) remove(ctx context.Context, path string) error {
	var refused error
	err := c.request(ctx, fs.ErrNotExist, func(ctx context.Context, b bucket, _ *time.Timer) error {
		err := b.remove(ctx, path)
		if IsRefusal(err) {
			refused = err
			return nil
		}
		return err
	})
	if err := errors.Join(err, refused); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	return nil
}
