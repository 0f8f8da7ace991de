package etcdstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/metadata"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// endpoint is the connection to one etcd member.
//
// It calls etcd's gRPC services on the client's connection. The client's own
// wrappers log in before they return, hide why a connection failed, and resume
// a watch at a revision that a restored etcd has not reached.
type endpoint struct {
	address string
	client  *clientv3.Client
	kv      pb.KVClient
	login   desired.Login
	tls     *tls.Config
	token   atomic.Pointer[string]
}

func newEndpoint(address string, cfg desired.Etcd, log *logrus.Entry) (*endpoint, error) {
	secure, err := tlsConfig(cfg.TLS)
	if err != nil {
		return nil, err
	}
	if secure != nil && strings.HasPrefix(address, "http://") {
		return nil, errors.New("certificates are given, but the endpoint is plain http")
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{address},
		TLS:       secure,
		Logger:    Logger(log, logrus.DebugLevel),
		// This counts attempts. A second one could find the first one's write
		// and report the swap as refused.
		MaxUnaryRetries:      1,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  50 * time.Millisecond,
				Multiplier: 1.6,
				Jitter:     0.2,
				MaxDelay:   500 * time.Millisecond,
			},
			MinConnectTimeout: 3 * time.Second,
		})},
	})
	if err != nil {
		return nil, err
	}
	return &endpoint{
		address: address,
		client:  client,
		kv:      pb.NewKVClient(client.ActiveConnection()),
		login:   cfg.Login,
		tls:     secure,
	}, nil
}

func tlsConfig(pair desired.KeyPair) (*tls.Config, error) {
	if pair == (desired.KeyPair{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if pair.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(pair.CA)) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if pair.Cert != "" || pair.Key != "" {
		certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// authorize marks a call as needing a leader and adds a token, logging in if there is none.
func (e *endpoint) authorize(ctx context.Context) (context.Context, error) {
	ctx = clientv3.WithRequireLeader(ctx)
	if e.login.Name == "" {
		return ctx, nil
	}
	token := e.token.Load()
	if token == nil {
		response, err := pb.NewAuthClient(e.client.ActiveConnection()).
			Authenticate(ctx, &pb.AuthenticateRequest{Name: e.login.Name, Password: e.login.Password})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
			return ctx, nil
		}
		if err != nil {
			return nil, err
		}
		token = &response.Token
		e.token.Store(token)
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token), nil
}

// call makes one attempt, and forgets a token that etcd no longer takes.
func (e *endpoint) call(ctx context.Context, attempt func(context.Context) error) error {
	authorized, err := e.authorize(ctx)
	if err == nil {
		err = attempt(authorized)
	}
	if err == nil {
		return nil
	}
	err = clientv3.ContextError(ctx, err)
	if tokenExpired(err) {
		e.token.Store(nil)
	}
	return fmt.Errorf("etcd %s: %w", e.address, err)
}

func tokenExpired(err error) bool {
	// Early releases of 3.4 and 3.5 have only these words for a JWT from before a change of users.
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		err != nil && strings.HasSuffix(err.Error(), "auth: revision in header is old")
}

func (e *endpoint) read(ctx context.Context, key, end string) (response *pb.RangeResponse, err error) {
	attempt := func(ctx context.Context) (err error) {
		response, err = e.kv.Range(ctx, &pb.RangeRequest{Key: []byte(key), RangeEnd: []byte(end)})
		return err
	}
	err = e.call(ctx, attempt)
	if tokenExpired(err) {
		err = e.call(ctx, attempt)
	}
	return response, err
}

// put is sent once, whatever becomes of it.
func (e *endpoint) put(
	ctx context.Context,
	key string,
	value []byte,
	conditions []*pb.Compare,
) (response *pb.TxnResponse, err error) {
	err = e.call(ctx, func(ctx context.Context) (err error) {
		response, err = e.kv.Txn(ctx, &pb.TxnRequest{
			Compare: conditions,
			Success: []*pb.RequestOp{
				{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: value}}},
			},
		})
		return err
	})
	return response, err
}

func (e *endpoint) watch(ctx context.Context, prefix string, signal func()) error {
	// The end of a watch is how a restart is noticed. A restored etcd does not refuse a
	// token from after its snapshot, but holds each call until its log is that long again.
	defer e.token.Store(nil)
	// A watch reports an expired token only as text, so let a read renew it.
	if _, err := e.read(ctx, prefix, ""); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return e.call(ctx, func(ctx context.Context) error {
		stream, err := pb.NewWatchClient(e.client.ActiveConnection()).Watch(ctx)
		if err != nil {
			return err
		}
		err = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
			CreateRequest: &pb.WatchCreateRequest{
				Key:      []byte(prefix),
				RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)),
			},
		}})
		if err != nil {
			return err
		}
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			if response.Canceled {
				return fmt.Errorf("the watch was cancelled: %s", response.CancelReason)
			}
			signal()
		}
	})
}
