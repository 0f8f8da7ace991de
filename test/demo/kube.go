package main

import (
	"context"
	"fmt"
	"os"
)

// kube is the rig, which scripts/on-rig starts and takes down.
type kube struct{}

func (kube) create(ctx context.Context) (string, error) {
	for _, args := range [][]string{
		{"apply", "-f", example},
		{"wait", "postgresql/shop", "--for=condition=Ready", "--timeout=3m"},
		{"wait", "postgresql/shop", "--for=condition=ReplicasReady", "--timeout=3m"},
		{"get", "postgresql/shop"},
	} {
		out, err := run(ctx, "kubectl", args...)
		if err != nil {
			return "", err
		}
		fmt.Println(out)
	}
	return run(ctx, "kubectl", "get", "secret/shop.app", "-o", "go-template={{.data.uri | base64decode}}")
}

func (kube) killPrimary(ctx context.Context) (string, error) {
	node, err := run(ctx, "kubectl", "get", "postgresql/shop", "-o",
		`jsonpath={.status.members[?(@.role=="primary")].node}`)
	if err == nil {
		_, err = run(ctx, os.Getenv("KUBE_RIG"), "kill-node", node)
	}
	return "Cut the power of " + node + ", the primary's node", err
}

func (kube) cleanUp() {}
