package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// Status shows a cluster on one screen.
func Status(ctx context.Context, target Target, t *Terminal) error {
	view, status, err := look(ctx, target)
	if err != nil {
		return err
	}
	status = orReported(view, status)
	if err := emit(t, status, func(w io.Writer) { writeStatus(w, view, status) }); err != nil {
		return err
	}
	return verdict(status)
}

// Explain gives the cause of each finding, and the next step.
func Explain(ctx context.Context, target Target, t *Terminal) error {
	view, status, err := look(ctx, target)
	if err != nil {
		return err
	}
	status = orReported(view, status)
	if err := emit(t, status, func(w io.Writer) { writeExplanation(w, status) }); err != nil {
		return err
	}
	return verdict(status)
}

// verdict gives the exit code for a cluster's state, which is nil if it is healthy.
func verdict(status *health.Status) error {
	switch status.State {
	case health.Degraded:
		return CodeDegraded
	case health.Unavailable:
		return CodeUnavailable
	}
	return nil
}

// Watch shows the status again whenever it changes, until ctx ends. Only its first
// look may fail: after that an outage is part of what is being watched.
func Watch(ctx context.Context, target Target, t *Terminal) error {
	// shown is the last page or error, so that each is shown once.
	var shown string
	for {
		// Status also gives an error for a cluster that is not healthy. It has failed only if it wrote nothing.
		var page bytes.Buffer
		err := Status(ctx, target, &Terminal{Out: &page, Output: t.Output})
		failed := page.Len() == 0
		switch {
		case ctx.Err() != nil:
			return nil
		case failed && shown == "":
			return err
		case failed && shown != err.Error():
			shown = err.Error()
			fmt.Fprintln(t.Err, stamp(time.Now()), "the status is not known:", printable(shown))
		case !failed && shown != page.String():
			shown = page.String()
			if _, err := io.WriteString(t.Out, pageBreak(t)+shown); err != nil {
				return err
			}
		}
		// An interrupt is the usual way to end a watch, and no failure.
		interrupted := retry.Sleep(ctx, time.Second) != nil
		if interrupted {
			return nil
		}
	}
}

// pageBreak is what comes before each page that Watch shows.
func pageBreak(t *Terminal) string {
	const clearScreen = "\x1b[H\x1b[2J"
	switch t.Output {
	case JSON:
		return ""
	case YAML:
		return "---\n"
	}
	if _, isScreen := terminalOf(t.Out); isScreen {
		return clearScreen + stamp(time.Now()) + "\n"
	}
	return "\n" + stamp(time.Now()) + "\n"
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
	if len(s.Members) == 0 {
		return line
	}
	if s.Leader == "" {
		line += fmt.Sprintf(": no leader in term %d", s.Term)
	} else {
		line += fmt.Sprintf(": %s leads in term %d", s.Leader, s.Term)
	}
	if s.Follows {
		return line + ", as a standby cluster"
	}
	if s.Mode != "" {
		line += fmt.Sprintf(", %s mode, acks %d", s.Mode, s.Acks)
	}
	return line
}

func writeStatus(w io.Writer, view *health.View, s *health.Status) {
	fmt.Fprintf(w, "%s\n\n", headline(s))
	if len(s.Members) > 0 {
		writeMembers(w, s)
	}
	writeSummary(w, s)
	if len(s.Findings) > 0 {
		fmt.Fprintln(w)
		for _, finding := range s.Findings {
			fmt.Fprintln(w, title(finding))
		}
		fmt.Fprintln(w, "For causes and next steps: howdah explain", view.Target)
	}
	writeNotes(w, s)
}

// writeSummary writes the lines below the members, on failover, backups and certificates.
func writeSummary(w io.Writer, s *health.Status) {
	table := newTable(w)
	if upgrade := s.Upgrade; upgrade != nil {
		fmt.Fprintf(table, "Upgrade\t%s: %s\n", upgrade.Step, upgrade.Message)
	}
	if s.Follows {
		fmt.Fprintf(table, "Source\t%s\n", s.DescribeSource())
	}
	if len(s.Members) > 0 {
		fmt.Fprintf(table, "Failover\t%s\n", s.Failover.Summary)
	}
	for _, storage := range s.Backups {
		fmt.Fprintf(table, "Backups\t%s: %s\n", storage.Name, describeStorage(s, storage))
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
}

func describeStorage(s *health.Status, storage health.Storage) string {
	if s.Leader == "" && storage.LastBackup.IsZero() {
		return "not known while there is no leader"
	}
	if !storage.Listed && storage.LastBackup.IsZero() {
		return "not listed yet"
	}
	if !storage.Listed {
		return "not listed again yet, last backup " + stamp(storage.LastBackup)
	}
	restorable := "nothing leads to the present"
	if !storage.From.IsZero() {
		restorable = "restorable from " + stamp(storage.From) + " to " + stamp(storage.To)
	}
	if storage.LastBackup.IsZero() {
		// One that was restored from another's backups has yet to make its own.
		return restorable + ", this cluster has made no backup yet"
	}
	return restorable + ", last backup " + stamp(storage.LastBackup)
}

// emptyCell stands in a table for what is not known, or does not apply.
const emptyCell = "-"

func writeMembers(w io.Writer, s *health.Status) {
	table := newTable(w)
	hasNodes := s.Namespace != "" || slices.ContainsFunc(s.Members, func(m health.Member) bool { return m.Node != "" })
	hasZones := slices.ContainsFunc(s.Members, func(m health.Member) bool { return m.Zone != "" })
	writeRow := func(cells []string, node, zone string) {
		if hasNodes {
			cells = append(cells, cmp.Or(node, emptyCell))
		}
		if hasZones {
			cells = append(cells, cmp.Or(zone, emptyCell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	writeRow([]string{"MEMBER", "ROLE", "STATE", "VOTER", "TIMELINE", "POSITION", "LAG"}, "NODE", "ZONE")
	for _, m := range s.Members {
		writeRow(memberCells(m, m.Name == s.Leader), m.Node, m.Zone)
	}
	table.Flush()
	fmt.Fprintln(w)
}

func memberCells(m health.Member, leads bool) []string {
	role := string(m.Role)
	if m.Arbiter && m.Heard {
		role = "arbiter"
	}
	state := emptyCell
	switch {
	case m.Reason != "":
		state = string(m.Reason)
	case leads:
		state = "leading"
	case m.Streaming:
		state = "streaming"
	}
	voter := "no"
	if m.Voter {
		voter = "yes"
	} else if m.Exempt {
		voter = "exempt"
	} else if leads {
		voter = emptyCell
	}
	timeline, position := emptyCell, emptyCell
	if m.Written != 0 {
		timeline, position = fmt.Sprint(m.Timeline), m.Written.String()
	}
	lag := emptyCell
	if m.LagBytes != nil {
		lag = health.Bytes(*m.LagBytes)
	}
	return []string{m.Name, role, state, voter, timeline, position, lag}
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
		indentedNext := strings.ReplaceAll(f.Next, "\n", "\n         ")
		fmt.Fprintf(w, "\n%s\n  Cause  %s\n  Next   %s\n", title(f), f.Cause, indentedNext)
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
