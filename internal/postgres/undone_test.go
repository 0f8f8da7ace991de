package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestWhatWasUndoneStaysInStatusWhateverFollowsIt(t *testing.T) {
	s, began := &Server{}, time.Now()
	s.undoneOverrides.note(began, "fsync")
	s.putBack.note(began, "the database")
	for i := range 100 {
		later := began.Add(time.Minute + time.Duration(i)*time.Second)
		s.undoneOverrides.note(later, fmt.Sprint("app.p", i%8))
		s.putBack.note(later, "the role")
	}
	notices := s.undoneNotices(began.Add(5 * time.Minute))
	said := fmt.Sprint(notices)
	if len(notices) != 3 || !strings.Contains(said, "fsync") || !strings.Contains(said, "the database") {
		t.Errorf("got %s", said)
	}
	said = fmt.Sprint(s.undoneNotices(began.Add(undoneNoticeTime)))
	if strings.Contains(said, "fsync") || strings.Contains(said, "the database") || !strings.Contains(said, "app.p0") {
		t.Errorf("after the first have expired, got %s", said)
	}
}
