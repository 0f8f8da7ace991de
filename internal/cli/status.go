package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

// Status shows a cluster on one screen.
func Status(ctx context.Context, target Target, t *Terminal) error {
	view, status, err := look(ctx, target)
	if err == nil {
		err = emit(t, status, func(w io.Writer) { writeStatus(w, view, status) })
	}
	if err != nil {
		return err
	}
	return verdict(status)
}

// Explain gives the cause of each finding, and the next step.
func Explain(ctx context.Context, target Target, t *Terminal) error {
	_, status, err := look(ctx, target)
	if err == nil {
		err = emit(t, status, func(w io.Writer) { writeExplanation(w, status) })
	}
	if err != nil {
		return err
	}
	return verdict(status)
}

func verdict(status *health.Status) error {
	return map[health.State]error{health.Degraded: CodeDegraded, health.Unavailable: CodeUnavailable}[status.State]
}

// Watch shows the status again whenever it changes, until ctx ends. Only its first
// look may fail: after that an outage is part of what is being watched.
func Watch(ctx context.Context, target Target, t *Terminal) error {
	_, screen := terminalOf(t.Out)
	for last := ""; ; {
		var page bytes.Buffer
		err := Status(ctx, target, &Terminal{Out: &page, Output: t.Output})
		switch failed := page.Len() == 0; {
		case ctx.Err() != nil:
			return nil
		case failed && last == "":
			return err
		case failed && last != err.Error():
			last = err.Error()
			fmt.Fprintln(t.Err, stamp(time.Now()), "the status is not known:", printable(last))
		case !failed && last != page.String():
			last = page.String()
			head := map[Output]string{"": "\n" + stamp(time.Now()) + "\n", YAML: "---\n"}[t.Output]
			if screen && t.Output == "" {
				head = "\x1b[H\x1b[2J" + head[1:]
			}
			if _, err := io.WriteString(t.Out, head+last); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return at.UTC().Format(time.RFC3339)
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func headline(s *health.Status) string {
	line := path.Join(s.Namespace, s.Name) + " is " + string(s.State)
	switch {
	case len(s.Members) == 0:
		return line
	case s.Leader == "":
		line += fmt.Sprintf(": no leader in term %d", s.Term)
	default:
		line += fmt.Sprintf(": %s leads in term %d", s.Leader, s.Term)
	}
	if s.Follows {
		return line + ", as a standby cluster"
	} else if s.Mode != "" {
		line += fmt.Sprintf(", %s mode, acks %d", s.Mode, s.Acks)
	}
	return line
}

func writeStatus(w io.Writer, view *health.View, s *health.Status) {
	fmt.Fprintf(w, "%s\n\n", headline(s))
	table := newTable(w)
	if len(s.Members) > 0 {
		writeMembers(w, s)
		fmt.Fprintf(table, "Failover\t%s\n", s.Failover.Summary)
	}
	for _, storage := range s.Backups {
		if s.Leader == "" && storage.LastBackup.IsZero() {
			fmt.Fprintf(table, "Backups\t%s: not known while there is no leader\n", storage.Name)
			continue
		}
		line := "nothing leads to the present"
		if !storage.From.IsZero() {
			line = "restorable from " + stamp(storage.From) + " to " + stamp(storage.To)
		}
		fmt.Fprintf(table, "Backups\t%s: %s, last backup %s\n", storage.Name, line, stamp(storage.LastBackup))
	}
	if len(s.Backups) == 0 {
		fmt.Fprintln(table, "Backups\tnone")
	}
	if drill := s.Drill; drill != nil && drill.LastSuccess != nil {
		fmt.Fprintf(table, "Drill\tlast passed %s\n", stamp(drill.LastSuccess.Time))
	}
	var ends []string
	for _, certificate := range s.Certificates {
		ends = append(ends, certificate.Name+" "+certificate.Expires.Format(time.DateOnly))
	}
	if len(ends) > 0 {
		fmt.Fprintf(table, "Certificates\tuntil: %s\n", strings.Join(ends, ", "))
	}
	table.Flush()
	if len(s.Findings) > 0 {
		fmt.Fprintln(w)
		for _, finding := range s.Findings {
			fmt.Fprintln(w, title(finding))
		}
		fmt.Fprintln(w, "For causes and next steps: howdah explain", view.Target)
	}
	writeNotes(w, s)
}

func writeMembers(w io.Writer, s *health.Status) {
	table := newTable(w)
	row := func(node string, cells ...string) {
		if s.Namespace != "" {
			cells = append(cells, cmp.Or(node, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("NODE", "MEMBER", "ROLE", "STATE", "VOTER", "TIMELINE", "POSITION", "LAG")
	for _, m := range s.Members {
		state, voter, timeline, position, lag := "-", "no", "-", "-", "-"
		if m.Name == s.Leader {
			state, voter = "leading", "-"
		} else if m.Streaming {
			state = "streaming"
		}
		if m.Arbiter && m.Heard {
			m.Role = "arbiter"
		}
		if m.Voter {
			voter = "yes"
		}
		if m.Written != 0 {
			timeline, position = fmt.Sprint(m.Timeline), m.Written.String()
		}
		if m.LagBytes != nil {
			lag = health.Bytes(*m.LagBytes)
		}
		row(m.Node, m.Name, string(m.Role), cmp.Or(string(m.Reason), state), voter, timeline, position, lag)
	}
	table.Flush()
	fmt.Fprintln(w)
}

func title(f health.Finding) string {
	who := ""
	if len(f.Members) > 0 {
		who = " (" + strings.Join(f.Members, ", ") + ")"
	}
	return fmt.Sprintf("%s: %s%s: %s", f.Severity, f.Reason, who, oneLine(f.Message))
}

func writeExplanation(w io.Writer, s *health.Status) {
	fmt.Fprintln(w, headline(s))
	for _, f := range s.Findings {
		fmt.Fprintf(w, "\n%s\n  Cause  %s\n  Next   %s\n", title(f), f.Cause, strings.ReplaceAll(f.Next, "\n", "\n         "))
	}
	if len(s.Findings) == 0 {
		fmt.Fprintln(w, "Nothing needs to be done.")
	}
	writeNotes(w, s)
}

func writeNotes(w io.Writer, s *health.Status) {
	for _, note := range s.Notes {
		fmt.Fprintf(w, "\nNote: %s\n", oneLine(note))
	}
}
