package callers

import (
	"context"
	"net"
	"net/http"
	"time"
)

const (
	// requestLimit is how long a request, with its body, may take to arrive.
	requestLimit = 10 * time.Second
	// idleLimit is none of the usual intervals of scrapes and checks, which would race with it.
	idleLimit = 20 * time.Second
	// headerLimit bounds a request's head to 8 KiB, since package http allows 4 KiB more.
	// Many short headers take thirty times their size in memory.
	headerLimit = 4 << 10
)

type connKey struct{}

// NewServer gives a server for connections that come from Limit. A handler that
// takes a connection over must have checked its caller, who is trusted from then on.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:        handler,
		ReadTimeout:    requestLimit,
		IdleTimeout:    idleLimit,
		MaxHeaderBytes: headerLimit,
		ConnContext: func(ctx context.Context, wrapped net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, unwrap(wrapped))
		},
		ConnState: noteState,
	}
}

func noteState(wrapped net.Conn, state http.ConnState) {
	switch state {
	case http.StateHijacked:
		Trust(wrapped)
	case http.StateIdle:
		if caller := unwrap(wrapped); caller != nil {
			caller.crowd.answered(caller, time.Now())
		}
	}
}

// Hold keeps a request's connection from being closed for others until it has been
// answered. It is for a request that was authorized and has been read to its end.
// It returns false if too many are held already.
func Hold(r *http.Request) bool {
	caller, _ := r.Context().Value(connKey{}).(*conn)
	return caller == nil || caller.crowd.hold(caller)
}
