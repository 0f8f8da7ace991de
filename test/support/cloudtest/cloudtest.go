// Package cloudtest gives tests the emulators of Azure Blob Storage and of Google Cloud Storage.
// Each comes with credentials of its own, so that no client looks for a cloud's metadata service.
package cloudtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	azurite = "/opt/howdah/azurite/node_modules/.bin/azurite-blob"
	fakeGCS = "/opt/howdah/fake-gcs/fake-gcs-server"
)

// start runs a server for as long as the test, and waits until ready succeeds.
func start(t testing.TB, server *exec.Cmd, ready func() error) {
	t.Helper()
	server.Dir = pgtest.TempDir(t)
	log, err := os.Create(filepath.Join(server.Dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	server.Stdout, server.Stderr = log, log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	wait.For(t, server.Path, func() error {
		if err := ready(); err != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%w\n%s", err, said[max(0, len(said)-2000):])
		}
		return nil
	})
}

// Azure starts Azurite with one container. It gives that with the account's key, and a SAS token for it.
func Azure(t testing.TB, host string) (config desired.Azure, sasToken string) {
	t.Helper()
	needs.Program(t, azurite, "clouds")
	port := strconv.Itoa(porttest.Free(t, host))
	config = desired.Azure{
		Endpoint:  "http://" + net.JoinHostPort(host, port) + "/tester",
		Account:   "tester",
		Container: "backups",
		Key:       base64.StdEncoding.EncodeToString([]byte(rand.Text())),
	}
	key, _ := container.NewSharedKeyCredential(config.Account, config.Key)
	options := &container.ClientOptions{}
	options.Retry.MaxRetries = -1
	client, _ := container.NewClientWithSharedKeyCredential(config.Endpoint+"/"+config.Container, key, options)
	server := exec.Command(azurite, "--blobHost", host, "--blobPort", port,
		"--silent", "--disableTelemetry", "--skipApiVersionCheck")
	server.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+config.Account+":"+config.Key)
	start(t, server, func() error {
		_, err := client.Create(t.Context(), nil)
		return err
	})
	rights := sas.ContainerPermissions{Read: true, Create: true, Write: true, Delete: true, List: true}
	address, err := client.GetSASURL(rights, time.Now().Add(time.Hour), nil)
	if err != nil {
		t.Fatal(err)
	}
	_, sasToken, _ = strings.Cut(address, "?")
	return config, sasToken
}

// GCS starts fake-gcs-server with one bucket. The key's tokens come from a server of the test's own.
func GCS(t testing.TB, host string) desired.GCS {
	t.Helper()
	needs.Program(t, fakeGCS, "clouds")
	port := strconv.Itoa(porttest.Free(t, host))
	address := net.JoinHostPort(host, port)
	config := desired.GCS{Endpoint: "http://" + address, Bucket: "backups", Key: serviceAccount(t, host)}
	server := exec.Command(fakeGCS, "-scheme=http", "-backend=memory", "-log-level=error",
		"-host="+host, "-port="+port, "-public-host="+address, "-external-url="+config.Endpoint)
	start(t, server, func() error {
		bucket := strings.NewReader(`{"name": "` + config.Bucket + `"}`)
		response, err := http.Post(config.Endpoint+"/storage/v1/b", "application/json", bucket)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return config
}

func serviceAccount(t testing.TB, host string) string {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Fatal(err)
	}
	tokens := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(GiveToken)}
	go func() { _ = tokens.Serve(listener) }()
	t.Cleanup(func() { _ = tokens.Close() })

	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	encoded, _ := x509.MarshalPKCS8PrivateKey(key)
	account, _ := json.Marshal(map[string]string{
		"type":         "service_account",
		"project_id":   "test",
		"client_email": "tester@test.invalid",
		"private_key":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})),
		"token_uri":    "http://" + listener.Addr().String(),
	})
	return string(account)
}

// Token is the one that GiveToken gives.
const Token = "token-of-the-test"

// GiveToken answers any request as an OAuth server does.
func GiveToken(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, Token)
}
