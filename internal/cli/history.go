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

// elections includes the last one, which its winner stores a moment later.
func elections(ctx context.Context, target Target, view *health.View) ([]report.Election, error) {
	all, err := target.history(ctx, view)
	if at := slices.IndexFunc(all, func(e report.Election) bool { return e.Format > report.Format }); at >= 0 {
		return nil, fmt.Errorf("the history has format %d, and this program reads %d", all[at].Format, report.Format)
	}
	if last := lastElection(view); last != nil && !slices.ContainsFunc(all, func(e report.Election) bool { return e.Term == last.Term }) {
		all = append(all, *last)
	}
	return append([]report.Election{}, all...), err
}

func lastElection(view *health.View) *report.Election {
	if newest := view.Newest(); newest != nil && newest.Self.Leading != nil {
		return newest.Self.Leading.Election
	}
	return nil
}

// askHistory takes the first answer of an agent.
func askHistory(ctx context.Context, target Target, view *health.View) (all []report.Election, err error) {
	err = errors.New("no agent answers")
	for _, member := range slices.Sorted(maps.Keys(view.Agents)) {
		var data []byte
		if data, err = target.get(ctx, member, "/elections"); err == nil {
			err = json.Unmarshal(data, &all)
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the history: %w", err)
	}
	return all, nil
}

func writeHistory(w io.Writer, elections []report.Election) {
	if len(elections) == 0 {
		fmt.Fprintln(w, "There has been no election.")
		return
	}
	table := newTable(w)
	fmt.Fprintln(table, "TERM\tTIME\tCAUSE\tFROM\tTO\tDETECT\tFENCE\tCHOOSE\tPROMOTE\tTOTAL\tFORK\tTIMELINE")
	for _, e := range elections {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t", e.Term, stamp(e.Time), e.Cause, cmp.Or(e.From, "-"), e.To)
		for _, phase := range []time.Duration{e.Detect, e.Fence, e.Choose, e.Promote, e.Detect + e.Fence + e.Choose + e.Promote} {
			fmt.Fprintf(table, "%s\t", phase.Round(time.Millisecond))
		}
		fmt.Fprintf(table, "%s\t%d to %d\n", e.Fork.LSN, e.Fork.Timeline, e.Timeline)
	}
	table.Flush()
	for _, e := range elections {
		if e.MayHaveLost != "" {
			fmt.Fprintf(w, "\nTerm %d may have lost %s.\n", e.Term, e.MayHaveLost)
		}
	}
}
