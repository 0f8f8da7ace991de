// Package s3test gives tests a real S3 server.
package s3test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const program = "/opt/howdah/seaweedfs/bin/weed"

// Server is SeaweedFS with one bucket, behind TLS.
type Server struct {
	desired.S3
	// SecondAccessKey has the same secret and the same rights.
	SecondAccessKey string
	Client          *minio.Client
	// Process can be stopped and continued, to make the storage hang.
	Process *os.Process

	transport   *http.Transport
	certificate tls.Certificate
}

// Start makes a server on one of this host's addresses, which lasts as long as the test.
func Start(t testing.TB, host string) *Server {
	t.Helper()
	needs.Program(t, program, "backup")
	dir := pgtest.TempDir(t)
	authority, _ := pki.NewCA("storage", time.Now(), 24*time.Hour)
	pair, _ := pki.Issue(authority, pki.Subject{Hosts: []string{host, "localhost"}}, time.Now(), 24*time.Hour)
	s := &Server{
		S3: desired.S3{
			Bucket:    "backups",
			Region:    "us-east-1",
			PathStyle: true,
			CA:        authority.Cert,
			AccessKey: "tester",
			SecretKey: "not much of a secret",
		},
		SecondAccessKey: "renewed",
	}
	users := fmt.Sprintf(`{"identities": [{"name": "tester", "actions": ["Admin"], "credentials": [`+
		`{"accessKey": %q, "secretKey": %[3]q}, {"accessKey": %[2]q, "secretKey": %[3]q}]}]}`,
		s.AccessKey, s.SecondAccessKey, s.SecretKey)
	for name, content := range map[string]string{"cert": pair.Cert, "key": pair.Key, "users": users} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{
		"server",
		"-s3",
		"-dir=.",
		"-ip=" + host,
		"-master.telemetry=false",
		"-master.raftHashicorp",
		"-master.electionTimeout=500ms",
		"-volume.minFreeSpace=1MiB",
		"-s3.port.iceberg=0",
		"-s3.config=users",
		"-s3.cert.file=cert",
		"-s3.key.file=key",
		"-s3.localSocket=s3.sock",
		"-filer.localSocket=filer.sock",
	}
	for _, part := range []string{
		"master.port",
		"master.port.grpc",
		"volume.port",
		"volume.port.grpc",
		"filer.port",
		"filer.port.grpc",
		"s3.port.grpc",
		"s3.port",
	} {
		port := porttest.Free(t, host)
		t.Cleanup(func() {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", strings.Split(part, ".")[0], port))
		})
		args, s.Endpoint = append(args, fmt.Sprintf("-%s=%d", part, port)), "https://"+net.JoinHostPort(host,
			fmt.Sprint(port))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	weed := exec.Command(program, args...)
	weed.Dir = dir
	weed.Stderr = log
	weed.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := weed.Start(); err != nil {
		t.Fatal(err)
	}
	s.Process = weed.Process
	t.Cleanup(func() { _ = weed.Process.Kill(); _ = weed.Wait() })

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.CA))
	s.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	s.certificate, _ = tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	s.Client, _ = minio.New(strings.TrimPrefix(s.Endpoint, "https://"), &minio.Options{
		Secure:     true,
		Region:     s.Region,
		MaxRetries: 1,
		Creds:      credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""),
		Transport:  s.transport,
	})
	wait.For(t, "the S3 server", func() error {
		_ = s.Client.MakeBucket(t.Context(), s.Bucket, minio.MakeBucketOptions{})
		_, err := s.Client.PutObject(t.Context(), s.Bucket, "probe", strings.NewReader("."), 1,
			minio.PutObjectOptions{})
		if err != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%w\n%s", err, said[max(0, len(said)-2000):])
		}
		return nil
	})
	return s
}

// Find lists the keys that hold some text, in order.
func (s *Server) Find(t testing.TB, text string) (keys []string) {
	t.Helper()
	for object := range s.Client.ListObjectsIter(t.Context(), s.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			t.Fatal(object.Err)
		} else if strings.Contains(object.Key, text) {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// Damage changes one bit of the checksum that ends a packed file: elsewhere, zstd may
// give the same content for both values. Doing it again mends the file.
func (s *Server) Damage(t testing.TB, key string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	err := s.Client.FGetObject(t.Context(), s.Bucket, key, path, minio.GetObjectOptions{})
	if data, _ := os.ReadFile(path); err == nil {
		data[len(data)-1] ^= 1
		_, err = s.Client.PutObject(t.Context(), s.Bucket, key, strings.NewReader(string(data)), int64(len(data)),
			minio.PutObjectOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
}
