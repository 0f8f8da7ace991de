package input

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

// ReadFile reads a file of at most size bytes. It may be a pipe or a device.
func ReadFile(name string, size int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(size)+1))
	if len(data) > size {
		return nil, exceeded(0, "%s is larger than %d MiB", name, size>>20)
	}
	return data, err
}

// Within is Interruptible with a limit of time.
func Within[T any](ctx context.Context, limit time.Duration, work func() (T, error)) (T, error) {
	late := exceeded(0, "the input was not read and judged within %s", limit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, late)
	defer cancel()
	return Interruptible(ctx, work)
}

// Interruptible gives the result of work, or the cause as soon as ctx ends. Neither a
// parser nor the read of a pipe can be stopped, so work is then left to finish
// unobserved: it must change nothing.
func Interruptible[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := work()
		done <- outcome{result, err}
	}()
	select {
	case finished := <-done:
		return finished.result, finished.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("stopped reading: %w", context.Cause(ctx))
	}
}
