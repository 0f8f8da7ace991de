package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// psql runs in the member's container, whose socket admits the superuser.
func (k *Kubernetes) psql(ctx context.Context, t *Terminal, _ *health.View, member string, args []string) error {
	in, typed := terminalOf(t.In)
	out, shown := terminalOf(t.Out)
	streams := remotecommand.StreamOptions{Stdin: t.In, Stdout: t.Out, Stderr: t.Err, Tty: typed && shown}
	executor, err := k.executor(member, layout.PostgresContainer, append([]string{"psql"}, args...), streams.Tty)
	if err != nil {
		return err
	}
	if streams.Tty {
		state, err := term.MakeRaw(in)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(in, state) }()
		streams.Stderr, streams.TerminalSizeQueue = nil, &window{fd: out}
	}
	err = executor.StreamWithContext(ctx, streams)
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return Code(exit.Code)
	}
	return explainExec(err)
}

func explainExec(err error) error {
	if err != nil && strings.Contains(err.Error(), " is forbidden: ") {
		// SPDY keeps only the text of the API server's answer.
		return refuse("%w", err)
	}
	return err
}

// executor tries WebSockets and then SPDY, as kubectl does. A proxy may pass only one of
// them, and a role that may create pods/exec but not get it allows only the second.
func (k *Kubernetes) executor(pod, container string, command []string, tty bool) (remotecommand.Executor, error) {
	url := k.untimed.RESTClient().Post().
		Namespace(k.namespace).
		Resource("pods").
		Name(pod).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container,
			Command:   command,
			Stdin:     true,
			Stdout:    true,
			Stderr:    !tty,
			TTY:       tty,
		}, scheme.ParameterCodec).
		URL()
	socket, err := remotecommand.NewWebSocketExecutor(k.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(k.config, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(socket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// window tells of each new size of a terminal.
type window struct {
	fd   int
	size remotecommand.TerminalSize
}

// Next waits for the size to change. It gives nil once the terminal has gone.
func (w *window) Next() *remotecommand.TerminalSize {
	var next *remotecommand.TerminalSize
	// The interface has no context, so only the end of the terminal or of the process ends this.
	_ = retry.Until(context.Background(), retry.Every(250*time.Millisecond), func() bool {
		width, height, err := term.GetSize(w.fd)
		if err != nil {
			return true
		}
		size := remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}
		if size == w.size {
			return false
		}
		w.size, next = size, &size
		return true
	})
	return next
}

func (k *Kubernetes) logs(ctx context.Context, members []string, options LogOptions) (sources []logSource, err error) {
	named := &v1.Postgresql{ObjectMeta: metav1.ObjectMeta{Name: k.Name}}
	arbiter := named.ArbiterName()
	if options.Container == layout.PostgresContainer && len(members) == 1 && members[0] == arbiter {
		return nil, refuseArbiter(arbiter)
	}
	pods := k.memberPods(ctx, named)
	for _, member := range members {
		containers := loggingContainers(pods[member])
		if options.Container != "" {
			containers = []string{options.Container}
		}
		for _, container := range containers {
			if member == arbiter && container == layout.PostgresContainer {
				continue
			}
			sources = append(sources, logSource{
				name: member + "/" + container,
				open: func() (io.ReadCloser, error) { return k.openLog(ctx, member, container, options) },
			})
		}
	}
	return sources, nil
}

// loggingContainers names those that Howdah runs in a member's pod, which is nil if it cannot be read.
func loggingContainers(pod *corev1.Pod) []string {
	names := []string{layout.AgentContainer, layout.PostgresContainer}
	runsOldVersion := func(c corev1.Container) bool { return c.Name == layout.PreviousContainer }
	if pod != nil && slices.ContainsFunc(pod.Spec.Containers, runsOldVersion) {
		names = append(names, layout.PreviousContainer)
	}
	return names
}

func (k *Kubernetes) openLog(ctx context.Context, pod, container string, options LogOptions) (io.ReadCloser, error) {
	query := &corev1.PodLogOptions{Container: container, Follow: options.Follow, Previous: options.Previous}
	if options.Tail >= 0 {
		query.TailLines = new(int64(options.Tail))
	}
	if options.Since > 0 {
		query.SinceSeconds = new(int64(options.Since/time.Second) + 1)
	}
	// A lost node never answers, so the wait for the stream is bounded. The stream itself is not.
	ctx, giveUp := context.WithCancelCause(ctx)
	timer := time.AfterFunc(k.timeout, func() { giveUp(errors.New("its node does not answer")) })
	defer timer.Stop()
	return k.untimed.Pods(k.namespace).GetLogs(pod, query).Stream(ctx)
}
