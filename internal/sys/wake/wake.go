// Package wake tells a loop that it has work.
package wake

// Up never waits. With a buffer of one in the channel, the loop wakes once more
// after the last call, however many came while it was busy.
func Up(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}
