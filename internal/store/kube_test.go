package store_test

import (
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/kubestore"
	"github.com/howdah-pg/howdah/test/support/apiserver"
)

func TestKubernetesContract(t *testing.T) {
	server := apiserver.Start(t)
	host, _ := url.Parse(server.Config.Host)
	contract(t, func(t *testing.T) backend {
		cluster := strings.ToLower(rand.Text())
		for _, name := range []string{layout.Record(cluster), layout.Members(cluster)} {
			err := server.Client.Create(t.Context(),
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
			if err != nil {
				t.Fatal(err)
			}
		}
		return backend{address: host.Host, connect: func(address string) store.Store {
			config := rest.CopyConfig(server.Config)
			config.Host = "https://" + address
			s, err := kubestore.New(config, "default", cluster, log)
			if err != nil {
				t.Fatal(err)
			}
			return s
		}}
	})
}
