package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// lineLimit is the length at which a line of a log is broken.
const lineLimit = 1 << 20

// LogOptions choose what is shown of the logs.
type LogOptions struct {
	// Member and Container are empty for all.
	Member, Container string
	// Tail is the number of lines of each log, or negative for all.
	Tail             int
	Since            time.Duration
	Follow, Previous bool
}

type logSource struct {
	name string
	open func() (io.ReadCloser, error)
}

// A logLine has fields if its text is JSON. One without a time takes that of the line before.
type logLine struct {
	source, text string
	at           time.Time
	fields       map[string]json.RawMessage
}

func (s logSource) read(take func(logLine)) error {
	stream, err := s.open()
	if err != nil {
		return err
	}
	defer stream.Close()
	var at time.Time
	reader := bufio.NewReaderSize(stream, lineLimit)
	for {
		data, _, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		line := logLine{source: s.name, text: string(data)}
		if json.Unmarshal(data, &line.fields) == nil {
			if own, err := time.Parse(time.RFC3339, line.field("time")); err == nil {
				at = own
			}
		}
		line.at = at
		take(line)
	}
}

func (l logLine) field(name string) (text string) {
	if json.Unmarshal(l.fields[name], &text) != nil {
		return string(l.fields[name])
	}
	return text
}

func (l logLine) render(output Output) string {
	switch {
	case output == JSON && l.fields == nil:
		member, _, _ := strings.Cut(l.source, "/")
		data, _ := json.Marshal(map[string]string{"member": member, "msg": l.text}) // strings cannot fail
		return string(data)
	case output == JSON:
		return l.text
	case l.fields == nil:
		return printable(l.source + " " + l.text)
	}
	text := fmt.Sprintf("%s %s %s %s", l.field("time"), l.source, l.field("level"), oneLine(l.field("msg")))
	for _, name := range slices.Sorted(maps.Keys(l.fields)) {
		if !slices.Contains([]string{"time", "level", "msg", "cluster", "member", "source"}, name) {
			text += " " + name + "=" + string(l.fields[name])
		}
	}
	return printable(text)
}

// Members names a cluster's members, even those of a local one that has stopped.
func Members(ctx context.Context, target Target) ([]string, error) {
	_, names, err := membersOf(ctx, target)
	return names, err
}

func membersOf(ctx context.Context, target Target) (cluster string, names []string, err error) {
	if d, ok := target.(*directory); ok {
		return d.Name, d.members(), nil
	}
	view, _, err := glance(ctx, target)
	if err != nil {
		return "", nil, err
	}
	// The view also has those that an online upgrade has set aside.
	return view.Name, view.Names(), nil
}

// Logs shows the members' logs in the order of time, or as they come if it follows
// them. It fails only if none can be read.
func Logs(ctx context.Context, target Target, t *Terminal, options LogOptions) error {
	if t.Output == YAML {
		return errors.New("--output: logs are shown as text or as json")
	}
	cluster, members, err := membersOf(ctx, target)
	if err != nil {
		return err
	}
	if options.Member != "" {
		options.Member, err = pick(cluster, members, options.Member)
		if err != nil {
			return err
		}
		members = []string{options.Member}
	}
	sources, err := target.logs(ctx, members, options)
	if err != nil {
		return err
	}
	if len(sources) == 0 {
		return errors.New(cluster + " has no members")
	}
	merger := &logMerger{terminal: t, options: options, oldest: time.Now().Add(-options.Since), sources: len(sources)}
	var group sync.WaitGroup
	for _, source := range sources {
		group.Go(func() {
			if err := source.read(merger.take); err != nil && ctx.Err() == nil {
				merger.fail(fmt.Errorf("%s: %w", source.name, err))
			}
		})
	}
	group.Wait()
	return merger.finish()
}

// A logMerger takes the lines of several logs, which are read at the same time.
type logMerger struct {
	terminal *Terminal
	options  LogOptions
	oldest   time.Time
	sources  int

	lock     sync.Mutex
	lines    []logLine
	failures []error
}

func (m *logMerger) take(line logLine) {
	tooOld := m.options.Since > 0 && !line.at.IsZero() && line.at.Before(m.oldest)
	if tooOld {
		return
	}
	text := line.render(m.terminal.Output)
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.options.Follow {
		fmt.Fprintln(m.terminal.Out, text)
		return
	}
	m.lines = append(m.lines, logLine{at: line.at, text: text})
}

// fail shows why a log cannot be read. The last log's failure is left for finish to return.
func (m *logMerger) fail(err error) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.failures = append(m.failures, err)
	if len(m.failures) < m.sources {
		fmt.Fprintln(m.terminal.Err, err)
	}
}

// finish shows the lines that were held back for sorting. Every log must have ended.
func (m *logMerger) finish() error {
	if len(m.failures) == m.sources {
		return m.failures[m.sources-1]
	}
	slices.SortStableFunc(m.lines, func(a, b logLine) int { return a.at.Compare(b.at) })
	out := bufio.NewWriter(m.terminal.Out)
	for _, line := range m.lines {
		fmt.Fprintln(out, line.text)
	}
	return out.Flush()
}
