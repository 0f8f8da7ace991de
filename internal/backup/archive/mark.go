package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The folders of marks. No file is ever replaced, since a locked bucket would refuse that.
const (
	// timelinesFolder has the first mark of each timeline.
	timelinesFolder = "timelines"
	// marksFolder has all, until retention removes the older ones.
	marksFolder = "marks"
	// sealsFolder has those that restores in place have left.
	sealsFolder = "seals"

	markFormat = 1
	jsonSuffix = ".json"
)

// Mark is a primary's word on how far it has archived. It is how a restore tells
// the end of the WAL from a missing file, and it names the timeline to follow.
type Mark struct {
	Format int `json:"format"`
	ha.History
	// Time is one before which every acknowledged commit lies before End.
	Time time.Time `json:"time,omitzero"`
	// Sealed says that the primary was stopped at End for a restore in place.
	Sealed bool `json:"sealed,omitempty"`
}

// Lineage gives the mark's history, with no end.
func (m Mark) Lineage() ha.History {
	return ha.History{Forks: m.Forks, End: ha.Position{Timeline: m.End.Timeline, LSN: ^ha.LSN(0)}}
}

func (m Mark) after(other Mark) bool {
	return m.End.After(other.End) || m.End == other.End && m.Time.After(other.Time)
}

func (m Mark) milliseconds() uint64 { return uint64(max(m.Time.UnixMilli(), 0)) }

// name has each number's complement, so that a listing begins with the newest mark,
// however many a locked bucket has kept.
func (m Mark) name() string {
	return fmt.Sprintf("%08X-%016X-%016X.json", ^uint32(m.End.Timeline), ^uint64(m.End.LSN), ^m.milliseconds())
}

// BeginTimeline comes before the first SetMark of a timeline, and may be repeated.
func (a Archive) BeginTimeline(ctx context.Context, mark Mark) error {
	mark.Format = markFormat
	return a.writeJSONOnce(ctx, fmt.Sprintf("%s/%08X.json", timelinesFolder, mark.End.Timeline), mark)
}

// SetMark adds a mark. The one that reaches furthest counts, so a deposed primary spoils nothing.
func (a Archive) SetMark(ctx context.Context, mark Mark) error {
	mark.Format = markFormat
	return a.writeJSON(ctx, marksFolder+"/"+mark.name(), mark)
}

// HasMark reports whether one that was set is still there. Retention leaves the newest.
func (a Archive) HasMark(ctx context.Context, mark Mark) (bool, error) {
	return a.exists(ctx, a.path(marksFolder+"/"+mark.name()))
}

// Seal leaves the last mark of a timeline whose primary has been fenced.
func (a Archive) Seal(ctx context.Context, mark Mark) error {
	if err := a.BeginTimeline(ctx, mark); err != nil {
		return err
	}
	mark.Format, mark.Sealed = markFormat, true
	name := fmt.Sprintf("%08X-%016X_%016X.json", mark.End.Timeline, uint64(mark.End.LSN), mark.milliseconds())
	return a.writeJSON(ctx, sealsFolder+"/"+name, mark)
}

// Mark gives the one that reaches furthest, or the zero mark.
func (a Archive) Mark(ctx context.Context) (Mark, error) {
	mark, err := a.newestMark(ctx)
	if err != nil {
		return mark, err
	}
	// Format 1 of the archive has no other marks than these.
	ofTimeline, err := a.lastMarkIn(ctx, timelinesFolder)
	if err != nil {
		return mark, err
	}
	if ofTimeline.after(mark) {
		mark = ofTimeline
	}
	seal, err := a.lastMarkIn(ctx, sealsFolder)
	if err != nil || !seal.Sealed || mark.End.After(seal.End) {
		return mark, err
	}
	return seal, nil
}

func (a Archive) newestMark(ctx context.Context) (mark Mark, err error) {
	_, unordered := a.current().(volumeBucket)
	// Retention may remove the mark that was listed, once there are newer ones.
	for range attempts {
		var newest string
		err = a.walk(ctx, a.path(marksFolder), func(name string) bool {
			if strings.HasSuffix(name, jsonSuffix) && (newest == "" || name < newest) {
				newest = name
			}
			return unordered || newest == ""
		})
		if err != nil || newest == "" {
			return mark, err
		}
		err = a.readJSON(ctx, marksFolder+"/"+newest, markFormat, &mark)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return mark, err
}

// lastMarkIn gives the zero mark if there is none.
func (a Archive) lastMarkIn(ctx context.Context, folder string) (mark Mark, err error) {
	names, err := a.list(ctx, folder)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, jsonSuffix) })
	if err != nil || len(names) == 0 {
		return mark, err
	}
	err = a.readJSON(ctx, folder+"/"+slices.Max(names), markFormat, &mark)
	return mark, err
}

// Probe fails unless the storage takes a file.
func (a Archive) Probe(ctx context.Context) error {
	name := "probe-" + rand.Text() + jsonSuffix
	if err := a.writeJSON(ctx, name, struct{}{}); err != nil {
		return err
	}
	// A storage that lets nothing be deleted can still take the WAL.
	_ = a.remove(ctx, a.path(name))
	return nil
}
