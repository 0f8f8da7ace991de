package agent

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
)

var here, there = report.Address{API: "10.0.0.1:8008"}, report.Address{API: "10.0.9.1:8008"}

func savedAt(home desired.Home) volume.State {
	return volume.State{
		Home:      home,
		Address:   volume.Address(here),
		Addresses: map[string]volume.Address{"b": {API: "10.0.0.2:8008"}},
		Volume:    ha.Volume{ID: "v", Record: ha.Record{Cluster: "original"}},
	}
}

func TestAVolumeForgetsItsFellowsOnlyWhenItHasMoved(t *testing.T) {
	for name, test := range map[string]struct {
		savedHome, home desired.Home
		address         report.Address
		holder          string
		moved, renamed  bool
	}{
		"a pod with a new address":      {"ns", "ns", there, "holder", false, false},
		"a pod of the first release":    {"", "ns", there, "holder", false, false},
		"a pod in another namespace":    {"ns", "other", here, "holder", true, true},
		"a host while etcd is down":     {"etcd", "", here, "", false, false},
		"a host that has a new address": {"etcd", "", there, "", true, false},
	} {
		saved := savedAt(test.savedHome)
		settled := settleIn(&saved, test.home, test.address, test.holder)
		forgot, renamed := len(saved.Addresses) == 0, saved.Record.Cluster != "original"
		if forgot != test.moved || renamed != test.renamed || settled.trusts(store.Registration{}) == test.moved {
			t.Errorf("%s: it is %+v, with the volume %+v", name, settled, saved)
		}
	}
}

func TestEveryMemberOfACopyArrivesAtOneID(t *testing.T) {
	saved := savedAt("ns")
	withData := settleIn(&saved, "copy", here, "holder")
	empty := settleIn(&volume.State{}, "copy", here, "holder")
	for name, test := range map[string]struct {
		member    residence
		cluster   string
		writtenAt desired.Home
	}{
		"a record of the first release": {withData, "original", ""},
		"a member without data":         {empty, "original", "ns"},
		"a record that the copy wrote":  {withData, saved.Record.Cluster, "copy"},
	} {
		stored := store.RecordValue{Record: ha.Record{Cluster: test.cluster}, Home: test.writtenAt}
		test.member.claim(&stored, "holder")
		if stored.Cluster != saved.Record.Cluster {
			t.Errorf("%s gives %s, and the volume %s", name, stored.Cluster, saved.Record.Cluster)
		}
	}
}

func TestACopyLeavesKeysThatItSharesAlone(t *testing.T) {
	server := etcdtest.Start(t)
	etcd, err := etcdstore.New(server.Config("/shop/"), logrus.NewEntry(logrus.New()))
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	entry, _ := store.Registration{Address: store.Address(here), Home: "ns"}.Encode()
	if err := Exclusive(etcd, "/shop/", "ns").Register(t.Context(), "shop-0", entry); err != nil {
		t.Fatal(err)
	}
	record, err := Exclusive(etcd, "/shop/", "ns").Get(t.Context(), store.Record)
	if err != nil {
		t.Fatal(err)
	}

	copied, before := Exclusive(etcd, "/shop/", "copy"), server.Revision()
	_, readErr := copied.Get(t.Context(), store.Record)
	_, swapErr := copied.Swap(t.Context(), store.Record, record.Version, []byte("{}"))
	for _, err := range []error{readErr, swapErr, copied.Register(t.Context(), "shop-0", []byte("{}"))} {
		if err == nil || !strings.Contains(err.Error(), "another prefix") {
			t.Errorf("the copy got %v", err)
		}
	}
	if server.Revision() != before {
		t.Error("the copy wrote to etcd")
	}
	if _, err := store.DecodeAddress(entry, "copy"); err == nil {
		t.Error("the copy's pooler would use the original's address")
	}
}

func TestACopyKnowsWhetherItHasAnotherName(t *testing.T) {
	for name, test := range map[string]struct {
		savedName, fullName string
		home                desired.Home
		renamed, separate   bool
		leader              string
	}{
		"its claim is bound again":      {"prod/shop", "prod/shop", "ns", false, false, "shop-0"},
		"its namespace is restored":     {"prod/shop", "prod/shop", "other", false, true, "shop-0"},
		"it is in another namespace":    {"prod/shop", "test/shop", "other", true, true, "shop-0"},
		"it is beside its original":     {"prod/shop", "prod/trial", "ns", true, true, "trial-0"},
		"it is of an earlier release":   {"", "test/shop", "other", true, true, "shop-0"},
		"it has just had a new release": {"", "prod/shop", "ns", false, false, "shop-0"},
	} {
		saved := savedAt("ns")
		saved.Copied = true
		saved.FullName = test.savedName
		saved.Record.Leader.Name = "shop-0"
		settled := settleIn(&saved, test.home, here, "holder")
		settled.noteName(&saved, test.fullName, "holder")
		record, separate := saved.Record, saved.Record.Cluster != "original"
		if settled.renamed != test.renamed || separate != test.separate || record.Leader.Name != test.leader {
			t.Errorf("%s: it is %+v, with the record %+v", name, settled, record)
		}
		if saved.CopyOf != "original" {
			t.Errorf("%s: it would replay the archive of %q", name, saved.CopyOf)
		}
	}
}
