package backup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/test/support/cloudtest"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func backUpAndRestore(t *testing.T, storage desired.Storage) *origin {
	o := newOrigin(t, pgtest.Newest(t), storage)
	o.job.Backup.KeepCount = 2
	o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	o.backUpOn(o.backUpAs(operation.FullBackup))
	o.sql("INSERT INTO t VALUES (2)", "SELECT pg_create_restore_point('it''s / 象')", "INSERT INTO t VALUES (3)")
	account := o.archiveAll()
	if catalog := o.catalog(); account.Untidy != "" || len(catalog.Backups) != 2 || len(catalog.Unfinished) > 0 {
		t.Errorf("retention says %q, and has left %+v", account.Untidy, catalog)
	}
	o.expect(desired.Target{Name: "it's / 象"}, "12")
	o.expect(desired.Target{}, "123")

	whole := o.job.Backup.Storages[0]
	whole.Root = ""
	held, err := archive.List(t.Context(), whole)
	if err != nil || len(held) != 1 || len(held[0].Archives[0].Backups) != 2 {
		t.Errorf("the bucket holds %+v, %v", held, err)
	}

	opened, _ := archive.Open(o.job.Backup.Storages[0])
	in := opened.Archive(o.job.Archive)
	if err := in.Write(t.Context(), "file", []byte("first"), nil); err != nil {
		t.Error(err)
	}
	refusal := in.Write(t.Context(), "file", []byte("second"), nil)
	if !strings.Contains(fmt.Sprint(refusal), "other content") {
		t.Errorf("replacing a file gave %v", refusal)
	}
	return o
}

func TestAzureTakesBackups(t *testing.T) {
	t.Parallel()
	azure, token := cloudtest.Azure(t, "127.0.0.1")
	o := backUpAndRestore(t, desired.Storage{Azure: &azure})
	azure.Key, azure.SASToken = "", "?"+token
	o.backUp()
	o.expect(desired.Target{}, "123")

	signature := token[strings.Index(token, "sig=")+4:][:8]
	for why, spoil := range map[string]func(*desired.Azure){
		"403":                func(a *desired.Azure) { a.Container = "other" },
		"connection refused": func(a *desired.Azure) { a.Endpoint = "http://127.0.0.1:1/tester" },
	} {
		wrong := azure
		spoil(&wrong)
		site, _ := newSite(t, o.BinDir)
		said := fmt.Sprint(seed(t, site, desired.Source{Storage: &desired.Storage{Azure: &wrong, Root: "a"}}))
		if !strings.Contains(said, why) || strings.Contains(said, signature) || strings.Contains(said, "\n") {
			t.Errorf("got %q, want one line with %q and without the token", said, why)
		}
	}
}

func TestGCSTakesBackups(t *testing.T) {
	t.Parallel()
	gcs := cloudtest.GCS(t, "127.0.0.1")
	o := backUpAndRestore(t, desired.Storage{GCS: &gcs})
	gcs.Bucket = "absent"
	if _, err := run(t.Context(), job.Backup, o.job); !strings.Contains(fmt.Sprint(err), "bucket doesn't exist") {
		t.Errorf("a bucket that is not there gave %v", err)
	}
}

// The test has a metadata server of its own, as a pod with a workload identity has.
func TestGCSTakesAWorkloadIdentity(t *testing.T) {
	gcs := cloudtest.GCS(t, "127.0.0.1")
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/token") {
			http.NotFound(w, r)
			return
		}
		cloudtest.GiveToken(w, r)
	}))
	defer metadata.Close()
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
	t.Setenv("HOME", t.TempDir())
	behind, _ := url.Parse(gcs.Endpoint)
	guard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+cloudtest.Token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	defer guard.Close()
	storage, err := archive.Open(desired.Storage{GCS: &desired.GCS{Endpoint: guard.URL, Bucket: gcs.Bucket}})
	if err == nil {
		err = storage.Archive("a-0").Probe(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}
