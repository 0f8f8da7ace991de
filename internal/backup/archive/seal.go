package archive

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// sealsFolder has the marks that restores in place have left.
const sealsFolder = "seals"

// Seal leaves the last mark of a timeline whose primary has been fenced. The mark also gets
// a file of its own, because a primary that is cut off may yet replace that of its timeline
// with an earlier one.
func (a Archive) Seal(ctx context.Context, mark Mark) error {
	mark.Format, mark.Sealed = Format, true
	name := fmt.Sprintf("%s/%08X-%016X.json", sealsFolder, mark.End.Timeline, uint64(mark.End.LSN))
	if err := a.writeJSON(ctx, name, mark); err != nil {
		return err
	}
	return a.SetMark(ctx, mark)
}

// lastSeal gives the zero mark if there is none.
func (a Archive) lastSeal(ctx context.Context) (mark Mark, err error) {
	names, err := a.list(ctx, sealsFolder)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".json") })
	if err != nil || len(names) == 0 {
		return mark, err
	}
	err = a.readJSON(ctx, sealsFolder+"/"+slices.Max(names), &mark)
	return mark, err
}

// Probe fails unless the storage takes a file.
func (a Archive) Probe(ctx context.Context) error {
	const name = "probe.json"
	if err := a.writeJSON(ctx, name, struct{}{}); err != nil {
		return err
	}
	// A storage that lets nothing be deleted can still take the WAL.
	_ = a.bucket.remove(ctx, a.path(name))
	return nil
}
