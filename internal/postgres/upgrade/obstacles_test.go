package upgrade

import (
	"strings"
	"testing"
)

func TestWhatASurveyShowsToBeInTheWay(t *testing.T) {
	english := Collation{Provider: "c", Locale: "en_US.utf8", Version: "2.36"}
	for _, c := range []struct {
		edit              func(*Survey)
		obstacle, warning string
	}{
		{edit: func(*Survey) {}},
		{edit: func(s *Survey) { s.Version = 18 }, obstacle: "not a later version"},
		{edit: func(s *Survey) { s.Standby = true }, obstacle: "a standby cluster"},
		{edit: func(s *Survey) { s.InstallUser = "admin" }, obstacle: `log in as "admin"`},
		{edit: func(s *Survey) { s.Prepared = 2 }, obstacle: "2 prepared transactions"},
		{edit: func(s *Survey) { s.Databases[0].Invalid = true }, obstacle: "was interrupted (template1)"},
		{edit: func(s *Survey) { s.Databases[0].Provider = "i" }, warning: "full text search"},
		{edit: func(s *Survey) { s.Subscribers = []string{"feed"} }, obstacle: "subscriptions cannot"},
		{edit: func(s *Survey) { s.Subscribers, s.Version = []string{"feed"}, 17 }},
		{edit: func(s *Survey) { s.Slots, s.Version = []Slot{{"feed", true, false}}, 17 }, warning: "only if"},
		{edit: func(s *Survey) { s.Slots = []Slot{{Name: "site"}} }, warning: "physical slots"},
		{edit: func(s *Survey) { s.Extensions[0].Version = "0.1" }, warning: "(hstore in shop)"},
		{edit: func(s *Survey) { s.Collations[0].Locale = "tlh" }, obstacle: "lacks the collation tlh"},
		{edit: func(s *Survey) { s.FreeBytes = 1 << 20 }, obstacle: "which has 1 MiB free"},
	} {
		s := Survey{
			Version:    15,
			SegmentMB:  16,
			FreeBytes:  1 << 30,
			Databases:  []Database{{Name: "template1", Open: true, Provider: "c"}},
			Extensions: []Extension{{"shop", "hstore", "1.7"}},
			Collations: []Collation{english},
		}
		c.edit(&s)
		f := findings{s.Judge(18)}
		updatable := map[string][]string{"hstore": {"1.7"}}
		f.judgeNewServer(s, newServer{18, updatable, map[Collation]string{english: "2.36"}})
		f.judgeRoom(s, 20<<20)
		says := func(found []string, want string) bool {
			return want == "" && len(found) == 0 || want != "" && len(found) == 1 && strings.Contains(found[0], want)
		}
		if !says(f.Obstacles, c.obstacle) || !says(f.Warnings, c.warning) {
			t.Errorf("got %+v, want the obstacle %q and the warning %q", f, c.obstacle, c.warning)
		}
	}
}

func TestACollationOfAnotherVersionIsInTheWay(t *testing.T) {
	english := Collation{Provider: "c", Locale: "en_US.utf8", Version: "2.36"}
	var f findings
	server := newServer{collations: map[Collation]string{english: "2.41"}}
	f.judgeNewServer(Survey{Collations: []Collation{english}}, server)
	if !strings.Contains(f.Summary(), "has version 2.36 now and 2.41") {
		t.Errorf("got %+v", f)
	}
}
