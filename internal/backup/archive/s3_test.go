package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

func s3Config(config desired.S3) desired.Storage {
	config.Region = "us-east-1"
	config.AccessKey = "tester"
	config.SecretKey = "secret"
	return desired.Storage{S3: &config}
}

// scripted gives the answers of S3 that the server in test/support/s3test cannot be made to give.
func scripted(t *testing.T, answer http.HandlerFunc) *Storage {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	s, err := Open(s3Config(desired.S3{Endpoint: server.URL, Bucket: "backups"}))
	if err != nil {
		t.Fatal(err)
	}
	s.pauses = retry.Every(time.Millisecond)
	return s
}

func TestAWriteOutlastsAConflictAndAStorageWithoutConditions(t *testing.T) {
	for _, c := range []struct {
		statuses []int
		// conditions has the If-None-Match of each request, in brackets.
		conditions, want string
	}{
		{[]int{409, 200}, "[*][*]", "written"},
		{[]int{409, 412}, "[*][*]", "there"},
		{[]int{409, 409, 409}, "[*][*][*]", "failed"},
		{[]int{503, 200}, "[*][*]", "written"},
		{[]int{501, 200}, "[*][]", "written"},
		{[]int{501, 501}, "[*][][]", "failed"},
		{[]int{403}, "[*]", "failed"},
	} {
		seen := make(chan string, 10)
		b := scripted(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != "data" {
				t.Errorf("%v: got %q", c.statuses, body)
			}
			seen <- "[" + r.Header.Get("If-None-Match") + "]"
			w.WriteHeader(c.statuses[min(len(seen), len(c.statuses))-1])
		})
		got, conditions := "written", ""
		if err := b.put(t.Context(), "file", []byte("data")); errors.Is(err, fs.ErrExist) {
			got = "there"
		} else if err != nil {
			got = "failed"
		}
		for len(seen) > 0 {
			conditions += <-seen
		}
		if got != c.want || conditions != c.conditions {
			t.Errorf("%v: %s after %s, want %s after %s", c.statuses, got, conditions, c.want, c.conditions)
		}
	}
}

func TestAListingTakesEveryPageAndLeavesOutTheFolder(t *testing.T) {
	pages := map[string]string{
		"": `<IsTruncated>true</IsTruncated><NextContinuationToken>second</NextContinuationToken>` +
			`<Contents><Key>a/</Key></Contents><Contents><Key>a/1</Key></Contents>`,
		"second": `<IsTruncated>true</IsTruncated><NextContinuationToken>third</NextContinuationToken>`,
		"third":  `<Contents><Key>a/2</Key></Contents><CommonPrefixes><Prefix>a/b/</Prefix></CommonPrefixes>`,
	}
	b := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", pages[r.URL.Query().Get("continuation-token")])
	})
	if names, err := b.names(t.Context(), "a"); err != nil || !slices.Equal(names, []string{"1", "2", "b/"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestTheBucketIsInTheHostNameUnlessPathStyleIsAskedForOrNeeded(t *testing.T) {
	for config, want := range map[desired.S3]string{
		{Endpoint: "https://s3.example", Bucket: "backups"}:                  "https://backups.s3.example/file?",
		{Endpoint: "https://s3.example", Bucket: "backups", PathStyle: true}: "https://s3.example/backups/file?",
		{Endpoint: "https://s3.example", Bucket: "my.backups"}:               "https://s3.example/my.backups/file?",
		{Endpoint: "http://127.0.0.1:9000", Bucket: "backups"}:               "http://127.0.0.1:9000/backups/file?",
		{Endpoint: "http://[::1]:9000", Bucket: "backups"}:                   "http://[::1]:9000/backups/file?",
	} {
		// With the region known, this sends nothing.
		b, _ := openS3(s3Config(config).S3)
		url, err := b.client.PresignedGetObject(t.Context(), config.Bucket, "file", time.Minute, nil)
		if err != nil || !strings.HasPrefix(url.String(), want) {
			t.Errorf("%+v: got %v, %v", config, url, err)
		}
	}
}

func TestAStorageWithoutKeysTakesThemFromTheEnvironment(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "from-the-environment")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	signatures := make(chan string, attempts)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		signatures <- r.Header.Get("Authorization")
	}))
	defer server.Close()
	b, err := Open(desired.Storage{S3: &desired.S3{Endpoint: server.URL, Bucket: "backups", Region: "us-east-1"}})
	if err != nil {
		t.Fatal(err)
	}
	if err := b.put(t.Context(), "file", []byte("data")); err != nil {
		t.Fatal(err)
	}
	if signature := <-signatures; !strings.Contains(signature, "Credential=from-the-environment/") {
		t.Errorf("the request is signed with %q", signature)
	}
}

func TestAListingThatBreaksOffGoesOnWhereItWas(t *testing.T) {
	s := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("start-after") == "a/1":
			fmt.Fprint(w, "<ListBucketResult><Contents><Key>a/2</Key></Contents></ListBucketResult>")
		case query.Get("continuation-token") == "":
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated>"+
				"<NextContinuationToken>next</NextContinuationToken>"+
				"<Contents><Key>a/1</Key></Contents></ListBucketResult>")
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	if names, err := s.names(t.Context(), "a"); err != nil || !slices.Equal(names, []string{"1", "2"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestPatienceWaitsForAnOutageButNotForAMistake(t *testing.T) {
	var status, failures atomic.Int32
	s := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
		if failures.Add(-1) >= 0 {
			w.WriteHeader(int(status.Load()))
		}
	})
	var told []bool
	s.BePatient(Patience{
		Waiting: func(why error) { told = append(told, why != nil) },
		Renew:   func(string) desired.Storage { return s.config },
	})
	// A refusal is waited out only once the storage has worked.
	for i, c := range []struct {
		status int32
		waits  bool
	}{{403, false}, {503, true}, {403, true}, {429, true}} {
		status.Store(c.status)
		failures.Store(50)
		told = nil
		err := s.put(t.Context(), "file", nil)
		if (err == nil) != c.waits || slices.Equal(told, []bool{true, false}) != c.waits {
			t.Errorf("case %d gave %v, and told %v", i, err, told)
		}
	}
}

func TestOnlyARequestThatMovesNoDataIsEnded(t *testing.T) {
	s := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", epoch.Format(http.TimeFormat))
		// Together the pauses are far longer than the limit.
		for range 200 {
			fmt.Fprint(w, ".")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(15 * time.Millisecond)
		}
		if strings.HasSuffix(r.URL.Path, "stuck") {
			<-r.Context().Done()
		}
	})
	s.stall = 2 * time.Second
	var data bytes.Buffer
	if err := s.get(t.Context(), "slow", &data); err != nil || data.Len() != 200 {
		t.Errorf("got %d bytes, %v", data.Len(), err)
	}
	if err := s.get(t.Context(), "stuck", &data); !errors.Is(err, errStalled) {
		t.Errorf("got %v", err)
	}
}

func TestEachWriteNamesTheKMSKey(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header }))
	defer server.Close()
	config := desired.S3{Endpoint: server.URL, Bucket: "backups", Encryption: desired.EncryptionKMS, KMSKeyID: "mine"}
	s, _ := Open(s3Config(config))
	if err := s.put(t.Context(), "file", nil); err != nil {
		t.Fatal(err)
	}
	const name = "X-Amz-Server-Side-Encryption"
	if h := <-headers; h.Get(name) != "aws:kms" || h.Get(name+"-Aws-Kms-Key-Id") != "mine" {
		t.Errorf("the headers are %v", h)
	}
}
