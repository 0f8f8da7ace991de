package etcdstore

import (
	"context"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestOnlyATokenThatEtcdRefusesIsForgotten(t *testing.T) {
	for answer, refused := range map[error]bool{
		rpctypes.ErrGRPCInvalidAuthToken: true,
		rpctypes.ErrGRPCAuthOldRevision:  true,
		// As etcd 3.4.16 gives it.
		status.Error(codes.Unknown, "auth: revision in header is old"): true,
		rpctypes.ErrGRPCNoSpace: false,
	} {
		var e endpoint
		e.token.Store(new("token"))
		err := e.call(t.Context(), func(context.Context) error { return answer })
		if err == nil || (e.token.Load() == nil) != refused {
			t.Errorf("after %v: got %v, and the token %v", answer, err, e.token.Load())
		}
	}
}
