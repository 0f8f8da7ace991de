package callers

import (
	"slices"
	"testing"
	"time"
)

// gathering is a crowd whose callers arrive a millisecond apart.
type gathering struct {
	*crowd
	now time.Time
}

func (g *gathering) arrive(host string) (newcomer, evicted *conn) {
	g.now = g.now.Add(time.Millisecond)
	newcomer = &conn{}
	return newcomer, g.join(newcomer, host, g.now)
}

func TestAFloodPushesOutOnlyItsOwnOldest(t *testing.T) {
	g := &gathering{crowd: newCrowd()}
	g.arrive("balancer")
	writer, _ := g.arrive("flood")
	g.hold(writer)
	var flood, evicted []*conn
	for range 3 * connectionLimit {
		newcomer, gone := g.arrive("flood")
		flood = append(flood, newcomer)
		if gone != nil {
			evicted = append(evicted, gone)
		}
	}
	if len(g.claims) != connectionLimit || !slices.Equal(evicted, flood[:len(flood)-connectionLimit+2]) {
		t.Errorf("%d are left, and the %d that went are not the flood's oldest", len(g.claims), len(evicted))
	}
}

func TestANewcomerWaitsRatherThanPushOutAFreshConnection(t *testing.T) {
	g := &gathering{crowd: newCrowd()}
	for range connectionLimit {
		if wait := g.wait(g.now); wait != 0 {
			t.Fatalf("with room, it waits %s", wait)
		}
		g.join(&conn{}, "a", g.now)
	}
	if first, later := g.wait(g.now), g.wait(g.now.Add(grace)); first != grace || later != 0 {
		t.Errorf("it waits %s at first, and %s later", first, later)
	}
}

func TestUnfinishedRequestsMakeRoomForANewOne(t *testing.T) {
	g := &gathering{crowd: newCrowd()}
	small, _ := g.arrive("a")
	g.received(small, 200)
	for range 100 {
		newcomer, _ := g.arrive("a")
		evicted := g.received(newcomer, 1<<20)
		if g.bytes > byteLimit || slices.Contains(evicted, newcomer) || slices.Contains(evicted, small) {
			t.Fatalf("%d bytes are kept, or the wrong one went", g.bytes)
		}
	}
}

func TestAnAnswerEndsAClaim(t *testing.T) {
	g := &gathering{crowd: newCrowd()}
	var held []*conn
	for range holdLimit {
		newcomer, _ := g.arrive("a")
		g.received(newcomer, 100)
		if !g.hold(newcomer) {
			t.Fatal("one is not held, though there is room")
		}
		held = append(held, newcomer)
	}
	last, _ := g.arrive("a")
	if g.hold(last) {
		t.Error("one too many is held")
	}
	for _, caller := range held {
		g.answered(caller, g.now)
	}
	if !g.hold(last) || g.bytes != 0 {
		t.Errorf("after the answers, %d are held with %d bytes", g.held, g.bytes)
	}
}
