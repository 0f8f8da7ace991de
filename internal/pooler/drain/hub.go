package drain

import (
	"bufio"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// replyLimit is how long a pooler has to say that it has heard. One that is
// silent for longer is taken for dead, and is not waited for.
const replyLimit = 500 * time.Millisecond

// Hub is a member's end of its poolers' connections. No method blocks.
type Hub struct {
	// Changed is called when Drained may have become true.
	Changed func()

	mutex  sync.Mutex
	token  string
	signal Signal
	// late is set once replyLimit has passed since the signal.
	late  bool
	lines map[*line]bool
}

type line struct {
	due   chan struct{}
	reply Reply
}

// Tell sends a signal if it differs from the last, and sets the token of new connections.
func (h *Hub) Tell(token string, signal Signal) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.token, signal.Round = token, h.signal.Round
	if signal == h.signal {
		return
	}
	signal.Round++
	h.signal, h.late = signal, false
	for l := range h.lines {
		wake.Up(l.due)
	}
	if signal.State == Draining {
		go h.Changed()
		time.AfterFunc(replyLimit, func() {
			h.update(func() {
				if h.signal == signal {
					h.late = true
				}
			})
		})
	}
}

// Drained reports whether every live pooler has answered a signal of Draining to the end.
func (h *Hub) Drained() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for l := range h.lines {
		heard := l.reply.Round == h.signal.Round
		stillDraining := heard && !l.reply.Drained
		mayYetAnswer := !heard && !h.late
		if stillDraining || mayYetAnswer {
			return false
		}
	}
	return h.signal.State == Draining
}

func (h *Hub) update(change func()) {
	h.mutex.Lock()
	change()
	h.mutex.Unlock()
	h.Changed()
}

func (h *Hub) current() (string, Signal) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.token, h.signal
}

// ServeHTTP serves one pooler until it hangs up.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, _ := h.current()
	authorized := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
	if token == "" || !authorized || r.Header.Get("Upgrade") != protocol {
		http.Error(w, "this is for the cluster's poolers", http.StatusForbidden)
		return
	}
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", protocol)
	w.WriteHeader(http.StatusSwitchingProtocols)
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	l, gone := &line{due: make(chan struct{}, 1)}, make(chan struct{})
	h.update(func() {
		if h.lines == nil {
			h.lines = map[*line]bool{}
		}
		h.lines[l] = true
	})
	defer h.update(func() { delete(h.lines, l) })
	go func() {
		defer close(gone)
		for replies := bufio.NewScanner(buffer); replies.Scan(); {
			var reply Reply
			if json.Unmarshal(replies.Bytes(), &reply) != nil {
				return
			}
			h.update(func() { l.reply = reply })
		}
	}()
	for {
		_, signal := h.current()
		if json.NewEncoder(conn).Encode(signal) != nil {
			return
		}
		select {
		case <-l.due:
		case <-gone:
			return
		}
	}
}
