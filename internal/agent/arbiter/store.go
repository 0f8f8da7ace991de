package arbiter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	labelFormat = 1
	labelFile   = "label.json"
)

var errNoRecord = errors.New("the arbiter holds no complete WAL record")

// label says whose WAL the files hold. They follow one history, so a place in it
// is enough to name a file.
type label struct {
	Format      int    `json:"format"`
	SystemID    string `json:"systemID"`
	SegmentSize ha.LSN `json:"segmentSize"`
	PageSize    ha.LSN `json:"pageSize"`
	// Timeline is that of the last leader, which the WAL may not have reached yet.
	Timeline ha.Timeline   `json:"timeline"`
	Forks    []ha.Position `json:"forks,omitempty"`
}

// contents is what a store holds at one time.
type contents struct {
	label
	span wal.Span
	// The files hold the WAL from oldest to end. After a crash their tail may be torn, and
	// only what lies before durable is known to be sound.
	oldest, end, durable ha.LSN
	// anchored is set once a complete record has been seen.
	anchored bool
}

// endsDurablyAt notes that the WAL ends at lsn, and that all of it is on disk.
func (c *contents) endsDurablyAt(lsn ha.LSN, anchored bool) {
	c.end = lsn
	c.durable = lsn
	c.anchored = anchored
}

func (c contents) history() ha.History { return wal.Until(c.Timeline, c.Forks, c.end) }

func (c contents) segment(lsn ha.LSN) ha.LSN { return lsn - lsn%c.SegmentSize }

// walStore is a directory of segments. The one that holds end always exists, and
// each is on disk before the next is made. Only trim may run beside a writer.
type walStore struct {
	path     string
	mutex    sync.Mutex
	contents contents
}

func openStore(path string) (*walStore, error) {
	s := &walStore{path: path}
	data, err := os.ReadFile(filepath.Join(path, labelFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	var found label
	err = json.Unmarshal(data, &found)
	if found.Format > labelFormat {
		return nil, fmt.Errorf("%s was written by a newer release", path)
	} else if err != nil || found.SegmentSize == 0 || found.PageSize == 0 {
		return nil, fmt.Errorf("%s has a damaged %s; remove the directory to rejoin as a new arbiter", path, labelFile)
	}
	c := s.empty(found, 0)
	segments, err := c.span.Segments()
	if err != nil || len(segments) == 0 {
		return s, err
	}
	last := segments[len(segments)-1]
	info, err := os.Stat(c.span.File(last))
	if err != nil {
		return nil, err
	}
	c.oldest = last
	c.durable = last
	c.end = last + ha.LSN(info.Size())
	// A crash can bring back some of the files that were trimmed.
	for _, segment := range slices.Backward(segments) {
		if segment+c.SegmentSize == c.oldest {
			c.oldest = segment
		}
	}
	s.contents = c
	return s, nil
}

func (s *walStore) empty(l label, at ha.LSN) contents {
	return contents{
		label:   l,
		span:    wal.Span{Path: s.path, SegmentSize: l.SegmentSize, PageSize: l.PageSize},
		oldest:  at,
		end:     at,
		durable: at,
	}
}

func (s *walStore) held() contents {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.contents
}

func (s *walStore) change(edit func(*contents)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	edit(&s.contents)
}

// reset drops everything, and starts with the segment that holds start.
func (s *walStore) reset(l label, start ha.LSN) error {
	s.change(func(c *contents) { *c = contents{} })
	next := s.empty(l, start-start%l.SegmentSize)
	if err := os.RemoveAll(s.path); err != nil {
		return err
	}
	if err := os.Mkdir(s.path, 0o700); err != nil {
		return err
	}
	if err := disk.Flush(filepath.Dir(s.path)); err != nil {
		return err
	}
	if err := s.cut(next, next.end); err != nil {
		return err
	}
	if err := s.writeLabel(l); err != nil {
		return err
	}
	s.change(func(c *contents) { *c = next })
	return nil
}

// followHistory prepares for the WAL of a leader, unless that does not go on from ours.
func (s *walStore) followHistory(leader label) error {
	c := s.held()
	switch end := c.history().End; {
	case leader.SystemID != c.SystemID:
		return errors.New("it is a member of another cluster")
	case wal.Until(leader.Timeline, leader.Forks, c.end).End != end:
		return fmt.Errorf("its history does not contain %s", end)
	case leader.Timeline == c.Timeline && slices.Equal(leader.Forks, c.Forks):
		return nil
	}
	c.Timeline, c.Forks = leader.Timeline, leader.Forks
	if err := s.writeLabel(c.label); err != nil {
		return err
	}
	s.change(func(now *contents) { now.label = c.label })
	return nil
}

func (s *walStore) writeLabel(l label) error {
	l.Format = labelFormat
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return disk.Keep(filepath.Join(s.path, labelFile), data)
}

// truncateToRecord makes the WAL end with its last complete record.
func (s *walStore) truncateToRecord() error {
	c := s.held()
	if c.SystemID == "" {
		return errNoRecord
	}
	anchor, err := c.span.Anchor(c.oldest, c.durable)
	if err != nil {
		return err
	}
	if anchor == 0 {
		return errNoRecord
	}
	end, err := c.span.End(anchor)
	if err != nil {
		return err
	}
	if end == c.segment(end) {
		// A record that switches segments ends with the zeros after it, which may not have come.
		if err := resize(c.span.File(end-1), c.SegmentSize); err != nil {
			return err
		}
	}
	if err := s.cut(c, end); err != nil {
		return err
	}
	s.change(func(c *contents) { c.endsDurablyAt(end, true) })
	return nil
}

// cut makes the files end at a place.
func (s *walStore) cut(c contents, end ha.LSN) error {
	segments, err := c.span.Segments()
	if err != nil {
		return err
	}
	last := c.segment(end)
	for _, segment := range slices.Backward(segments) {
		if segment <= last {
			break
		}
		// Each removal is flushed before the next, so that a crash leaves no hole.
		if err := os.Remove(c.span.File(segment)); err != nil {
			return err
		}
		if err := disk.Flush(s.path); err != nil {
			return err
		}
	}
	if err := resize(c.span.File(last), end-last); err != nil || slices.Contains(segments, last) {
		return err
	}
	return disk.Flush(s.path)
}

func resize(path string, size ha.LSN) error {
	if info, err := os.Stat(path); err == nil && info.Size() == int64(size) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := file.Truncate(int64(size)); err != nil {
		file.Close()
		return err
	}
	return syncAndClose(file)
}

// syncAndClose closes the file even if the flush fails.
func syncAndClose(file *os.File) error {
	syncErr := file.Sync()
	closeErr := file.Close()
	return errors.Join(syncErr, closeErr)
}

// trim drops the segments before the one that holds start. It keeps a complete
// record, without which the end could not be found.
func (s *walStore) trim(start ha.LSN) error {
	c := s.held()
	if c.SystemID == "" || c.segment(start) <= c.oldest {
		return nil
	}
	anchor, err := c.span.Anchor(c.oldest, min(start, c.durable))
	if err != nil {
		return err
	}
	oldest := max(c.oldest, c.segment(min(anchor, start)))
	s.change(func(c *contents) { c.oldest = oldest })
	segments, err := c.span.Segments()
	for _, segment := range segments {
		if segment < oldest {
			err = errors.Join(err, os.Remove(c.span.File(segment)))
		}
	}
	return err
}

// appender adds WAL to a store.
type appender struct {
	store *walStore
	span  wal.Span
	file  *os.File
	at    ha.LSN
}

// appender first drops what was written but never flushed: after a failed flush,
// a later one may succeed without it.
func (s *walStore) appender() (*appender, error) {
	c := s.held()
	if err := s.cut(c, c.end); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(c.span.File(c.end), os.O_WRONLY|os.O_APPEND, 0)
	return &appender{store: s, span: c.span, file: file, at: c.end}, err
}

func (w *appender) write(data []byte) error {
	for size := w.span.SegmentSize; len(data) > 0; {
		n, err := w.file.Write(data[:min(ha.LSN(len(data)), size-w.at%size)])
		if err != nil {
			return err
		}
		data = data[n:]
		w.at += ha.LSN(n)
		if w.at%size == 0 {
			if err := w.nextFile(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *appender) nextFile() (err error) {
	if err := syncAndClose(w.file); err != nil {
		return err
	}
	w.file, err = os.OpenFile(w.span.File(w.at), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return disk.Flush(w.span.Path)
}

// commit returns once all that was written is on disk.
func (w *appender) commit() error {
	c := w.store.held()
	if c.end == w.at {
		return nil
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	if !c.anchored {
		anchor, err := c.span.Anchor(c.oldest, c.oldest)
		if err != nil {
			return err
		}
		c.anchored = anchor != 0
	}
	w.store.change(func(now *contents) { now.endsDurablyAt(w.at, c.anchored) })
	return nil
}
