package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Rotate replaces the generated password of a user, or of v1.AllUsers.
func Rotate(ctx context.Context, target Target, t *Terminal, name string) error {
	k, isOperated := target.(*Kubernetes)
	if !isOperated {
		return refuse("rotations are the operator's work, and exist only on Kubernetes")
	}
	p, err := k.resource(ctx)
	if err != nil {
		return err
	}
	var users, losses []string
	for _, user := range compile.Logins(p) {
		if user.PasswordSecret == nil && (name == user.Name || name == v1.AllUsers) {
			users = append(users, user.Name)
			loss := fmt.Sprintf("The present login of %q stops working after %s.", user.Name, overlapOf(user))
			losses = append(losses, loss)
		}
	}
	if len(users) == 0 {
		return refuse("%s has no user %q with a generated password", k.Name, name)
	}
	losses = append(losses, "By then clients must have reread both the name and the password.")
	if err := t.confirm(ctx, strings.Join(losses, "\n")); err != nil {
		return err
	}
	return t.work(ctx, func(ctx context.Context) error {
		value, err := k.annotate(ctx, v1.AnnotationRotate, name, "")
		if err != nil {
			return err
		}
		for _, user := range users {
			if err := k.awaitRotation(ctx, t, user, value); err != nil {
				return err
			}
		}
		return nil
	})
}

// overlapOf asks the operator's own rule when an overlap that began now would end.
func overlapOf(user v1.User) time.Duration {
	now := time.Now()
	c := compile.Credentials{Other: "old", Rotation: compile.Rotation{Format: 1, Since: now}}
	return max(0, c.Advance(user.Rotation, "", now.Add(-1)).Sub(now))
}

// awaitRotation reads only the Secret's metadata.
func (k *Kubernetes) awaitRotation(ctx context.Context, t *Terminal, user, value string) error {
	name := compile.SecretName(k.Name, user)
	t.progress(fmt.Sprintf("waiting for the server to have the new password of %q", user))
	err := poll(ctx, func() (bool, error) {
		secret, err := k.secretMetadata(ctx, name)
		if apierrors.IsForbidden(err) {
			return false, unfinished("the operator has taken the request, "+
				"which cannot be followed without the right to get the Secret %s", name)
		}
		if err != nil {
			t.progress(err.Error())
			return false, nil
		}
		// The operator writes the Secrets before the status that has the request.
		var rotation compile.Rotation
		if err := json.Unmarshal([]byte(secret.Annotations[layout.RotationAnnotation]), &rotation); err != nil {
			return false, err
		}
		if rotation.Request != value {
			return false, unfinished("the request stands, and %q waits for the end of the overlap that began at %s",
				user, rotation.Since.Format(time.RFC3339))
		}
		return !rotation.Staged, nil
	})
	if err != nil {
		return err
	}
	return t.sayf("The Secret %s has a new login.", name)
}
