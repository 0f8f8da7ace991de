package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"k8s.io/client-go/tools/remotecommand"

	"github.com/howdah-pg/howdah/internal/contract/job"
)

// quickExecutor ends once it has the job, and leaves its input to be read on, as client-go's does.
type quickExecutor struct {
	remotecommand.Executor
	input io.Reader
}

func (e *quickExecutor) StreamWithContext(_ context.Context, streams remotecommand.StreamOptions) error {
	e.input = streams.Stdin
	return json.NewDecoder(streams.Stdin).Decode(&job.Job{})
}

func TestAJobInAPodEndsItsInputWithoutAnError(t *testing.T) {
	executor := &quickExecutor{}
	if err := converseInPod(t.Context(), executor, "shop-0", job.Job{}, func(job.Event) {}); err != nil {
		t.Fatal(err)
	}
	if _, err := executor.input.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the input ends with %v", err)
	}
}
