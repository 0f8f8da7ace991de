package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

func openBucket(t *testing.T, config desired.S3) *s3Bucket {
	config.Region = "us-east-1"
	config.AccessKey = "tester"
	config.SecretKey = "secret"
	b, err := openS3(&config)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// scripted gives the answers of S3 that the server in test/support/s3test cannot be made to give.
func scripted(t *testing.T, answer http.HandlerFunc) *s3Bucket {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return openBucket(t, desired.S3{Endpoint: server.URL, Bucket: "backups"})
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
		{[]int{501, 501}, "[*][]", "failed"},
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
		if err := b.put(t.Context(), "file", []byte("data"), false); errors.Is(err, fs.ErrExist) {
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
	if names, err := b.list(t.Context(), "a"); err != nil || !slices.Equal(names, []string{"1", "2", "b/"}) {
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
		client := openBucket(t, config).client
		url, err := client.PresignedGetObject(t.Context(), config.Bucket, "file", time.Minute, nil)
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
	b, err := openS3(&desired.S3{Endpoint: server.URL, Bucket: "backups", Region: "us-east-1"})
	if err != nil {
		t.Fatal(err)
	}
	if err := b.put(t.Context(), "file", []byte("data"), true); err != nil {
		t.Fatal(err)
	}
	if signature := <-signatures; !strings.Contains(signature, "Credential=from-the-environment/") {
		t.Errorf("the request is signed with %q", signature)
	}
}
