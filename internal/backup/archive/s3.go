package archive

import (
	"context"
	"crypto/md5"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

type s3Bucket struct {
	client minio.Core
	name   string
	// encryption is nil if the bucket's own default is to apply.
	encryption encrypt.ServerSide
	// unconditional is set once the storage has said that it knows no If-None-Match.
	unconditional atomic.Bool
}

func openS3(s *desired.S3) (*s3Bucket, error) {
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("the endpoint: %w", err)
	}
	options := &minio.Options{
		Secure:     endpoint.Scheme == "https",
		Region:     s.Region,
		MaxRetries: 1,
		Creds:      credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken),
	}
	if s.AccessKey == "" {
		options.Creds = credentials.NewChainCredentials([]credentials.Provider{
			&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{},
		})
	}
	// Left to itself, the client puts the bucket in the host name for only a few services.
	// That cannot work for an address, and no wildcard certificate covers a bucket with dots.
	options.BucketLookup = minio.BucketLookupDNS
	if s.PathStyle || net.ParseIP(endpoint.Hostname()) != nil || options.Secure && strings.Contains(s.Bucket, ".") {
		options.BucketLookup = minio.BucketLookupPath
	}
	transport, err := minio.DefaultTransport(options.Secure)
	if err != nil {
		return nil, err
	}
	options.Transport = transport
	if s.CA != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(s.CA))
	}
	// Each worker keeps its connection.
	transport.MaxIdleConnsPerHost = desired.MostWorkers
	client, err := minio.New(endpoint.Host, options)
	if err != nil {
		return nil, err
	}
	b := &s3Bucket{client: minio.Core{Client: client}, name: s.Bucket}
	switch s.Encryption {
	case desired.EncryptionAES256:
		b.encryption = encrypt.NewSSE()
	case desired.EncryptionKMS:
		b.encryption, err = encrypt.NewSSEKMS(s.KMSKeyID, nil)
	}
	return b, err
}

// s3Error takes nothing but the storage's own word for a file's absence.
func s3Error(err error) error {
	response := minio.ToErrorResponse(err)
	switch {
	case response.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case response.StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	case response.Code == "RequestTimeout":
		return err
	}
	return byStatus(response.StatusCode, err)
}

func (b *s3Bucket) put(ctx context.Context, path string, body *upload) error {
	// A bucket with Object Lock takes no file without a checksum.
	sum := md5.Sum(body.data)
	checksum := base64.StdEncoding.EncodeToString(sum[:])
	options := minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: b.encryption}
	conditional := !b.unconditional.Load()
	if conditional {
		options.SetMatchETagExcept("*")
	}
	_, err := b.client.PutObject(ctx, b.name, path, body, int64(len(body.data)), checksum, "", options)
	switch status := minio.ToErrorResponse(err).StatusCode; {
	case status == http.StatusNotImplemented && conditional:
		b.unconditional.Store(true)
	case status == http.StatusConflict:
		// Another write of the file was under way, which may or may not have succeeded.
		return err
	}
	return s3Error(err)
}

func (b *s3Bucket) get(ctx context.Context, path string, into io.Writer) error {
	body, _, _, err := b.client.GetObject(ctx, b.name, path, minio.GetObjectOptions{})
	if err != nil {
		return s3Error(err)
	}
	return copyAndClose(into, body)
}

func (b *s3Bucket) stat(ctx context.Context, path string) error {
	_, err := b.client.StatObject(ctx, b.name, path, minio.StatObjectOptions{})
	return s3Error(err)
}

func (b *s3Bucket) list(ctx context.Context, folder, cursor string, each func(entry) bool) error {
	options := minio.ListObjectsOptions{Prefix: prefixOf(folder), StartAfter: cursor, FetchOwner: new(false)}
	for object := range b.client.ListObjectsIter(ctx, b.name, options) {
		if object.Err != nil {
			return byStatus(minio.ToErrorResponse(object.Err).StatusCode, object.Err)
		}
		name := strings.TrimPrefix(object.Key, prefixOf(folder))
		// Consoles and copying tools make an empty object for the folder itself.
		if name == "" {
			continue
		}
		if !strings.HasSuffix(name, "/") {
			cursor = object.Key
		}
		if !each(entry{name, cursor}) {
			return nil
		}
	}
	// A listing that is cut short ends without a word.
	return ctx.Err()
}

func (b *s3Bucket) remove(ctx context.Context, path string) error {
	return s3Error(b.client.RemoveObject(ctx, b.name, path, minio.RemoveObjectOptions{}))
}
