package cli

import (
	"context"
	"encoding/json"

	"k8s.io/client-go/rest"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// A kind is the path of an API group, and a resource in it.
type kind struct{ api, resource string }

var (
	postgresqls = kind{"/apis/" + v1.GroupVersion.String(), "postgresqls"}
	backups     = kind{postgresqls.api, "postgresqlbackups"}
	secrets     = kind{"/api/v1", "secrets"}
)

// to begins a request for the objects of a kind in the namespace.
func (k *Kubernetes) to(method string, of kind) *rest.Request {
	return k.core.RESTClient().Verb(method).AbsPath(of.api).Namespace(k.namespace).Resource(of.resource)
}

func raw(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	data, _ := result.Raw()
	return data, result.Error()
}

func fetch[T any](ctx context.Context, request *rest.Request) (*T, error) {
	data, err := raw(ctx, request)
	if err != nil {
		return nil, err
	}
	object := new(T)
	return object, json.Unmarshal(data, object)
}
