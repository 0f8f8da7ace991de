package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// secrets reads what storages refer to. Kubernetes is asked only if there is any such thing.
type secrets struct {
	ctx  context.Context
	open func() (*Kubernetes, error)
	// namespace is the kubeconfig's if it is empty.
	namespace string
	err       error
}

func (k *Kubernetes) references(ctx context.Context) *secrets {
	return &secrets{ctx: ctx, open: func() (*Kubernetes, error) { return k, nil }}
}

// Err gathers what was missing or unfit.
func (s *secrets) Err() error { return s.err }

// Secret implements compile.References.
func (s *secrets) Secret(field, name string, check compile.Check) (map[string][]byte, bool) {
	data, err := s.secret(name)
	if err == nil {
		err = check(data)
	}
	if err != nil {
		s.err = errors.Join(s.err, fmt.Errorf("%s: the Secret %s: %w", field, name, err))
	}
	return data, err == nil
}

func (s *secrets) secret(name string) (map[string][]byte, error) {
	k, err := s.open()
	if err != nil {
		return nil, err
	}
	secret, err := k.core.Secrets(cmp.Or(s.namespace, k.namespace)).Get(s.ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

// CA implements compile.References.
func (s *secrets) CA(field string, source v1.ValueSource) string {
	if from := source.SecretKeyRef; from != nil {
		key := cmp.Or(from.Key, "ca.crt")
		data, _ := s.Secret(field, from.Name, compile.HasKeys(key))
		return string(data[key])
	}
	from := source.ConfigMapKeyRef
	data, err := s.configMap(from.Name)
	if err != nil {
		s.err = errors.Join(s.err, fmt.Errorf("%s: the ConfigMap %s: %w", field, from.Name, err))
	}
	return data[cmp.Or(from.Key, "ca.crt")]
}

func (s *secrets) configMap(name string) (map[string]string, error) {
	k, err := s.open()
	if err != nil {
		return nil, err
	}
	holder, err := k.core.ConfigMaps(cmp.Or(s.namespace, k.namespace)).Get(s.ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return holder.Data, nil
}
