package etcdstore

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/howdah-pg/howdah/internal/store"
)

// These methods reach keys outside the prefix, which other programs use.

// Keys lists those below a path, without the path.
func (s *Store) Keys(ctx context.Context, dir string) (keys []string, err error) {
	response, _, err := s.read(ctx, dir, clientv3.GetPrefixRangeEnd(dir))
	if err != nil {
		return nil, err
	}
	for _, kv := range response.Kvs {
		keys = append(keys, strings.TrimPrefix(string(kv.Key), dir))
	}
	return keys, nil
}

// Exists also looks in the separate v2 store, if etcd has one that answers.
func (s *Store) Exists(ctx context.Context, path string) (bool, error) {
	response, e, err := s.read(ctx, path, "")
	if err != nil || len(response.Kvs) > 0 {
		return err == nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	key := url.URL{Path: "/v2/keys" + path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.address+key.EscapedPath(), nil)
	if err != nil {
		return false, err
	}
	if e.login.Name != "" {
		request.SetBasicAuth(e.login.Name, e.login.Password)
	}
	answer, err := (&http.Transport{TLSClientConfig: e.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false, nil
	}
	defer answer.Body.Close()
	return answer.StatusCode == http.StatusOK, nil
}

// Derive gives a key the value that choose derives from the record and from the
// key's present value, or deletes it for none. If either has changed meanwhile,
// it fails with store.ErrRefused. A value that is written has no lease.
func (s *Store) Derive(
	ctx context.Context,
	path string,
	choose func(record, present []byte) (value []byte, mine bool),
) error {
	var unchanged []*pb.Compare
	var values [2][]byte
	var leased bool
	var e *endpoint
	for i, key := range []string{s.prefix + string(store.Record), path} {
		response, answered, err := s.read(ctx, key, "")
		if err != nil {
			return err
		}
		revision, value := found(response)
		e = answered
		values[i] = value
		leased = revision != 0 && response.Kvs[0].Lease != 0
		unchanged = append(unchanged, &pb.Compare{
			Key:         []byte(key),
			Target:      pb.Compare_MOD,
			TargetUnion: &pb.Compare_ModRevision{ModRevision: revision},
		})
	}
	value, mine := choose(values[0], values[1])
	// A key with a lease is another program's, and goes by itself.
	leftToExpire := value == nil && leased
	upToDate := bytes.Equal(value, values[1]) && !leased
	if !mine || leftToExpire || upToDate {
		return nil
	}
	change := &pb.RequestOp{
		Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(path), Value: value}},
	}
	if value == nil {
		change.Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(path)}}
	}
	return e.call(ctx, func(ctx context.Context) error {
		response, err := e.kv.Txn(ctx, &pb.TxnRequest{Compare: unchanged, Success: []*pb.RequestOp{change}})
		if err == nil && !response.Succeeded {
			return store.ErrRefused
		}
		return err
	})
}
