package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// History lists the past elections, oldest first.
func History(ctx context.Context, target Target, t *Terminal) error {
	view, _, err := glance(ctx, target)
	if err != nil {
		return err
	}
	elections, err := elections(ctx, target, view)
	if err != nil {
		return err
	}
	return emit(t, elections, func(w io.Writer) { writeHistory(w, elections) })
}

// elections gives the stored history. It adds the last election from the leader's own answer,
// since the winner stores that only a moment after it has won.
func elections(ctx context.Context, target Target, view *health.View) ([]report.Election, error) {
	stored, err := target.history(ctx, view)
	if err != nil {
		return nil, err
	}
	// An empty history is printed as [], and not as null.
	all := []report.Election{}
	for _, e := range stored {
		if e.Format > report.Format {
			return nil, fmt.Errorf("the history has format %d, and this program reads %d", e.Format, report.Format)
		}
		all = append(all, e)
	}
	last := lastElection(view)
	isLast := func(e report.Election) bool { return e.Term == last.Term }
	if last != nil && !slices.ContainsFunc(all, isLast) {
		all = append(all, *last)
	}
	return all, nil
}

func lastElection(view *health.View) *report.Election {
	if newest := view.Newest(); newest != nil && newest.Self.Leading != nil {
		return newest.Self.Leading.Election
	}
	return nil
}

// askHistory takes the first answer of an agent.
func askHistory(ctx context.Context, target Target, view *health.View) ([]report.Election, error) {
	failure := errors.New("no agent answers")
	for _, member := range slices.Sorted(maps.Keys(view.Agents)) {
		data, err := target.get(ctx, member, "/elections")
		if err != nil {
			failure = err
			continue
		}
		var all []report.Election
		if err := json.Unmarshal(data, &all); err != nil {
			return nil, fmt.Errorf("ask for the history: %w", err)
		}
		return all, nil
	}
	return nil, fmt.Errorf("ask for the history: %w", failure)
}

func writeHistory(w io.Writer, elections []report.Election) {
	if len(elections) == 0 {
		fmt.Fprintln(w, "There has been no election.")
		return
	}
	table := newTable(w)
	fmt.Fprintln(table, "TERM\tTIME\tCAUSE\tFROM\tTO\tDETECT\tFENCE\tCHOOSE\tPROMOTE\tTOTAL\tFORK\tTIMELINE")
	for _, e := range elections {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t", e.Term, stamp(e.Time), e.Cause, cmp.Or(e.From, emptyCell), e.To)
		total := e.Detect + e.Fence + e.Choose + e.Promote
		for _, phase := range []time.Duration{e.Detect, e.Fence, e.Choose, e.Promote, total} {
			fmt.Fprintf(table, "%s\t", phase.Round(time.Millisecond))
		}
		fmt.Fprintf(table, "%s\t%d to %d\n", e.Fork.LSN, e.Fork.Timeline, e.Timeline)
	}
	table.Flush()
	for _, e := range elections {
		if e.RestoredTo != "" {
			fmt.Fprintf(w, "\nTerm %d began on copies of the volumes, restored to %s.\n", e.Term, e.RestoredTo)
		} else if e.MayHaveLost != "" {
			fmt.Fprintf(w, "\nTerm %d may have lost %s.\n", e.Term, e.MayHaveLost)
		}
	}
}
