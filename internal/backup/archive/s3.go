package archive

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

type s3Bucket struct {
	client minio.Core
	name   string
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
		MaxRetries: attempts,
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
	client, err := minio.New(endpoint.Host, options)
	return &s3Bucket{client: minio.Core{Client: client}, name: s.Bucket}, err
}

// classify takes nothing but the storage's own word for a file's absence.
func classify(err error) error {
	switch response := minio.ToErrorResponse(err); {
	case response.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case response.StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	}
	return err
}

func (b *s3Bucket) put(ctx context.Context, path string, data []byte, replace bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	sum := md5.Sum(data)
	checksum := base64.StdEncoding.EncodeToString(sum[:])
	for attempt := 1; ; attempt++ {
		options := minio.PutObjectOptions{DisableContentSha256: true}
		conditional := !replace && !b.unconditional.Load()
		if conditional {
			options.SetMatchETagExcept("*")
		}
		_, err := b.client.PutObject(ctx, b.name, path, bytes.NewReader(data), int64(len(data)), checksum, "", options)
		// The client tries neither of these again.
		switch status := minio.ToErrorResponse(err).StatusCode; {
		case status == http.StatusNotImplemented && conditional:
			b.unconditional.Store(true)
		case status == http.StatusConflict && attempt < attempts:
			// Another write of the file was under way, which may or may not have succeeded.
			if err := retry.Sleep(ctx, minio.DefaultRetryUnit); err != nil {
				return err
			}
		default:
			return classify(err)
		}
	}
}

func (b *s3Bucket) get(ctx context.Context, path string, into *bytes.Buffer) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	body, info, _, err := b.client.GetObject(ctx, b.name, path, minio.GetObjectOptions{})
	if err != nil {
		return classify(err)
	}
	defer body.Close()
	into.Grow(int(max(info.Size, 0)) + bytes.MinRead)
	_, err = into.ReadFrom(body)
	return err
}

func (b *s3Bucket) stat(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	_, err := b.client.StatObject(ctx, b.name, path, minio.StatObjectOptions{})
	return classify(err)
}

func (b *s3Bucket) list(ctx context.Context, folder string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*requestLimit)
	defer cancel()
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: folder + "/"}) {
		if object.Err != nil {
			return nil, object.Err
		}
		// Consoles and copying tools make an empty object for the folder itself.
		if name := strings.TrimPrefix(object.Key, folder+"/"); name != "" {
			names = append(names, name)
		}
	}
	// A listing that is cut short ends without a word.
	return names, ctx.Err()
}

func (b *s3Bucket) remove(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	return b.client.RemoveObject(ctx, b.name, path, minio.RemoveObjectOptions{})
}
